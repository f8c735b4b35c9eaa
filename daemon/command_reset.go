package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/change"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube"
)

// Reset gives back the slot, the cordon and the marks on the Node, and undoes sriovd's changes
// to the host unless keepHost is set. What it cannot undo stays in the journal, for another try.
func Reset(ctx context.Context, o Options, keepHost bool) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d, err := open(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer d.journal.Close()
	settings, sources, err := readConfig(o.ConfigPath, config.ReadOptions{})
	if err != nil || d.keepsMainFile(sources) != nil {
		var configured bool
		if settings, configured = lastValid(*d.state()); !configured && errors.Is(err, config.ErrNoConfig) && d.journal.Damage == nil {
			return Result{}, d.journal.Refusal // sriovd has never done anything here
		}
	}
	d.config.settings, d.config.valid = settings, true
	t, done := d.newTurn()
	done()
	t.awaitCluster(false)

	result, err := d.unstageOnce()
	if err != nil {
		return result, fmt.Errorf("the slot is kept, since the staged boot settings cannot be taken back: %w\n"+
			"put that right and run `sriovd reset` again; or correct the next boot entry by hand, and then, %s", err, t.adminRemedy())
	}
	var hostErr error
	if !keepHost {
		unstaged := result.Done
		result, hostErr = d.undoHost()
		result.Done = append(unstaged, result.Done...)
	}
	err = errors.Join(hostErr, d.leaveCluster(), t.flagReboot(false), o.Machine.Remove(status.Path))
	if err == nil && !keepHost {
		err = d.journal.Erase()
	}
	return result, err
}

// unstageOnce takes back boot settings that no slot will cover any more.
func (d *daemon) unstageOnce() (Result, error) {
	if op := d.op(); op == nil || op.Staged == nil {
		return Result{}, nil
	}
	d.note("", func(op *journal.Operation) { op.Programmed = false })
	result, t, err := d.converge(func(t *turn) (plan.Steps, []string) { return t.kept.Steps.Of(plan.Stage), nil })
	if err != nil {
		return result, err
	}
	return result, t.nextBootErr
}

func (d *daemon) undoHost() (Result, error) {
	if err := d.journal.Refusal; err != nil {
		return Result{}, err
	}
	nothing := *d.config.settings
	nothing.PFs, nothing.Kernels, nothing.StaleAfter = nil, nil, 0
	d.config.settings = &nothing
	d.journal.Note("", func(s *journal.State) {
		if op := s.Operation; op != nil {
			op.Phase, op.Undo = status.Waiting, plan.Undo{}
		}
	})
	result, t, err := d.converge(func(t *turn) (plan.Steps, []string) {
		if t.holdersUnknown(t.plan.Steps) != nil {
			return t.plan.Steps.Of(plan.Stage), []string{"kubelet does not say which VFs its pods hold: " + t.holdersErr.Error()}
		}
		return t.plan.Steps.Of(plan.Program, plan.Stage), nil
	})
	if err != nil {
		return result, err
	}
	t.adopt(t.plan.Steps)
	for i := range t.inventory.PFs {
		pf := &t.inventory.PFs[i]
		if _, changed := t.plan.Remaining.PFs[pf.PCI]; changed && !pf.Usable() {
			result.Refused = append(result.Refused, pf.String()+" cannot be read just now")
		}
	}
	if len(result.Refused)+len(t.plan.Problems)+len(t.plan.Warnings) > 0 || t.nextBootErr != nil {
		return result, errors.Join(t.nextBootErr, errors.New("not everything could be undone; run `sriovd reset` again once it can"))
	}
	noRules := change.Set{Unmanaged: map[inventory.PFAddress][]int{}}
	return result, errors.Join(d.host.Apply(d.life, noRules, func(string) {}), d.orderBefore(nil))
}

func (d *daemon) leaveCluster() error {
	t, done := d.newTurn()
	defer done()
	t.observeCluster()
	if op := t.op(); t.view.HasKubeconfig || (op != nil && !op.Local) {
		if err := t.unmark(); err != nil {
			return fmt.Errorf("cannot clean up in the cluster: %w\n%s", err, t.adminRemedy())
		}
	}
	d.journal.Note("reset", func(s *journal.State) { s.Operation, s.RebootsSpent, s.Yield = nil, nil, journal.Yield{} })
	return nil
}

// adminRemedy says how to give back the slot and the cordon without sriovd.
func (t *turn) adminRemedy() string {
	return fmt.Sprintf("with an admin's kubeconfig, run `sriovd fleet release --force %s -n %s`; "+
		"if the Node has the annotation %s, also run `kubectl uncordon %[1]s && kubectl annotate node %[1]s %[3]s-`",
		cmp.Or(t.view.Name, "NODE"), t.cluster.namespace, kube.AnnotationCordoned)
}

func (t *turn) unmark() error {
	if err := t.liftCordon(); err != nil {
		return err
	}
	if op := t.op(); op != nil && op.PoolPaused {
		if err := t.liftPoolPause(); err != nil {
			return err
		}
	}
	return errors.Join(t.cluster.slots.Release(t.requests()), t.cluster.client.Unpublish(t.requests()))
}
