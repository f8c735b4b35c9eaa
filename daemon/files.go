package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/sriovd/sriovd/host/change"
	"github.com/sriovd/sriovd/systemd"
)

// ensureFiles writes what follows from the applied state and is no step of a plan: the udev
// rules for adopted VFs, and the ordering of extra kubelet units. It starts a job only if they may have changed.
func (t *turn) ensureFiles(showing outcome) {
	d, rules, units := t.daemon, t.state().Applied.Unmanaged(), t.settings.Kubernetes.KubeletUnits
	wanted := fmt.Sprint(rules, units)
	if wanted == t.filesWritten {
		return
	}
	t.filesWritten = wanted
	t.startJob(showing, func(ctx context.Context, _ func(string)) error {
		return errors.Join(d.host.Apply(ctx, change.Set{Unmanaged: rules}, func(string) {}), d.orderBefore(units))
	}, func(err error) {
		if err != nil {
			d.Log.Warn(oneLine(err))
		}
	})
}

// orderBefore makes the wait unit hold these units too, from the next boot on.
func (d *daemon) orderBefore(units []string) error {
	text, err := systemd.DropIn(units)
	if err != nil {
		return err
	}
	switch have, _ := d.Machine.ReadFile(systemd.DropInPath); {
	case string(have) == text:
		return nil
	case text == "":
		return d.Machine.Remove(systemd.DropInPath)
	}
	return d.Machine.ReplaceFile(systemd.DropInPath, []byte(text), 0o644)
}
