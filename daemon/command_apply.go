package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
)

// Apply makes one pass without the daemon. On a cluster member it does only what needs no drain.
func Apply(ctx context.Context, o Options, settings *config.Settings, sources []config.Source) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d, err := open(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer d.journal.Close()
	if op := d.op(); op.UnderWay() && !op.Local {
		return Result{}, fmt.Errorf("an operation is under way (%s); start sriovd.service to go on with it, or end it with `sriovd reset --keep-host`", op.Phase)
	}
	if err := d.keepsMainFile(sources); err != nil {
		return Result{}, err
	}
	d.config.settings, d.config.valid = settings, true
	d.journal.Note("", func(s *journal.State) {
		if s.Config = sources; s.Operation != nil && s.Operation.Local {
			s.Operation = nil
		}
	})
	if selectsByLabel(settings) {
		first, done := d.newTurn()
		defer done()
		first.awaitCluster(false)
	}
	result, t, err := d.converge((*turn).mayApply)
	if t != nil {
		// No device plugin runs now, so an idle VF's new resource name only needs recording.
		undone := t.plan.Steps.Where(func(step *plan.Step) bool {
			return step.Kind != plan.Reoffer || step.Impact > plan.Live || t.holdersErr != nil
		})
		if result.RebootDue = undone.Has(plan.Restart) && !undone.Has(plan.Stage) && t.alone(); result.RebootDue {
			// With no cluster the next boot takes the whole config, so nothing is lost by calling it applied.
			undone = undone.Of(plan.Program, plan.Reoffer)
			err = errors.Join(err, t.flagReboot(true))
		}
		t.adopt(undone)
	}
	return result, err
}

func selectsByLabel(settings *config.Settings) bool {
	return slices.ContainsFunc(settings.PFs, func(block config.PF) bool { return !block.NodeSelector.Empty() }) ||
		slices.ContainsFunc(settings.Kernels, func(block config.Kernel) bool { return !block.NodeSelector.Empty() })
}

// mayApply returns the steps that a command may carry out, and why not the others.
func (t *turn) mayApply() (allowed plan.Steps, refused []string) {
	steps := t.plan.Steps
	if steps.Impact() > plan.Live {
		t.view = t.connect().client.Snapshot()
	}
	member := steps.Impact() > plan.Live && !t.alone()
	refuse := func(why string, test func(*plan.Step) bool) {
		// A PF's steps go together, so one that must wait holds back the rest.
		failing := steps.Where(test)
		for _, line := range failing.Lines() {
			refused = append(refused, fmt.Sprintf("%s: %s (%s)", line, why, line.Reason))
		}
		pfs := failing.PFs()
		steps = steps.Where(func(step *plan.Step) bool { return !test(step) && !slices.Contains(pfs, step.PF) })
	}
	refuse("this takes a drain, so it is the daemon's to do", func(step *plan.Step) bool { return member && step.Impact > plan.Live })
	refuse("a VF is in use", func(step *plan.Step) bool { return len(inUse(plan.Steps{*step})) > 0 })
	refuse("kubelet does not say which VFs its pods hold", func(step *plan.Step) bool { return t.holdersErr != nil && len(step.Disturbs) > 0 })
	return steps.Of(plan.Program, plan.Stage), refused
}
