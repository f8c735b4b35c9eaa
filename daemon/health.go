package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube/deviceplugin"
)

const (
	// healthBudget is how long one run of the health check may take.
	healthBudget = time.Minute
	// healthInterval is the pause between runs that fail.
	healthInterval = 10 * time.Second
)

// unhealthy returns why the node is not fit to give its slot to another, or nil.
func (t *turn) unhealthy() *outcome {
	if !t.alone() {
		if o := t.offline(); o != nil {
			return o
		}
		if o := t.notReady(); o != nil {
			return o
		}
		if lack := t.notAllocatable(); lack != "" && t.op().Touched {
			return new(t.waitFor(status.NotAllocatable, lack))
		}
	}
	if !t.op().Touched {
		return nil
	}
	return t.checkHealth()
}

func (t *turn) notReady() *outcome {
	if t.readyInThisBoot() {
		return nil
	}
	return new(t.waitFor(status.NodeNotReady, "the Node is not Ready in this boot; see kubelet's log"))
}

// readyInThisBoot asks for more than Ready, which stays true for most of a minute after a node goes down.
func (t *turn) readyInThisBoot() bool {
	return t.view.Node.Ready && t.view.Node.BootID == t.inventory.BootID
}

// notAllocatable names a resource of which the Node shows less than the state in force offers.
func (t *turn) notAllocatable() string {
	settings := t.settings.DevicePlugin
	if !settings.Builtin && settings.RestartPods == nil {
		return ""
	}
	if t.state().PluginRestartDue {
		return "the other device plugin has yet to be restarted"
	}
	changed := map[deviceplugin.ID]bool{}
	for _, address := range t.op().Undo.PFs {
		if pf := t.inventory.PF(address); pf != nil {
			for i := range pf.VFs {
				changed[deviceplugin.ID(pf.VFs[i].PCI)] = !pf.VFs[i].HeldByHost
			}
		}
	}
	// A resource that this operation has worked on needs one VF at least. Trouble elsewhere is not its fault.
	want := map[string]int64{}
	for _, d := range t.devices() {
		if d.Healthy && settings.Builtin {
			want[d.Resource]++
		} else if d.Healthy || changed[d.ID] {
			want[d.Resource] += 0 // which VFs another plugin offers is up to its own config
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(want)) {
		if have := t.view.Node.Allocatable[resource]; have < max(want[resource], 1) {
			return fmt.Sprintf("the Node has %d of %d %s allocatable; `sriovd status` shows the device plugin's side", have, max(want[resource], 1), resource)
		}
	}
	return ""
}

func (t *turn) checkHealth() *outcome {
	command, result := t.settings.Rollout.HealthCheck, t.phase.health
	if len(command) == 0 || (result != nil && *result == nil) {
		return nil
	}
	o := t.waitFor(status.HealthCheck, "running the health check")
	if result != nil {
		o.message, o.detail = "the health check "+command[0]+" does not pass", oneLine(*result)
		if t.now.Before(t.phase.notBefore) {
			return new(o.after(t.phase.notBefore.Sub(t.now)))
		}
	}
	d := t.daemon
	return new(t.startJob(o, func(ctx context.Context, _ func(string)) error {
		ctx, done := context.WithTimeout(ctx, healthBudget)
		defer done()
		_, err := d.Machine.Run(ctx, command[0], command[1:]...)
		return err
	}, func(err error) {
		d.phase.health, d.phase.notBefore = &err, d.Clock.Now().Add(healthInterval)
		if err == nil {
			d.phase.lastVerdict = ""
		}
	}))
}
