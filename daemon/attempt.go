package daemon

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host"
)

const (
	// maxAttempts is how often steps are tried before the operation fails.
	maxAttempts = 3
	// firstRetry is the pause after a failed attempt. It doubles.
	firstRetry = time.Second
)

// carryOut announces some of the operation's steps and starts them, or fails the operation if they have been tried enough.
func (t *turn) carryOut(steps plan.Steps) outcome {
	if why := t.renamePending(steps.PFs()...); why != "" && !t.booting {
		return t.waitFor(status.Programming, "waiting, because "+why)
	}
	if t.op().LastError == "" && allNew(steps, t.phase.done) {
		t.note("", func(op *journal.Operation) { op.Attempts = 0 })
	}
	op := t.op()
	switch {
	case op.Attempts >= maxAttempts && op.LastError != "":
		return t.fail(status.StepRefused, op.LastError)
	case op.Attempts >= maxAttempts:
		return t.fail(status.StepRefused, doesNotHold(steps, op.Attempts))
	case op.LastError != "" && t.now.Before(t.phase.notBefore):
		return t.waitFor(status.Retrying, op.LastError).after(t.phase.notBefore.Sub(t.now))
	}
	staging := steps.Has(plan.Stage)
	intent := func(s *journal.State) {
		op := s.Operation
		if staging {
			if op.Target.Kernel.Key() != s.Applied.Kernel.Key() {
				op.Staged = &op.Target.Kernel.BootSettings
			}
			return
		}
		s.Originals, op.Touched = t.plan.Originals, true
		for _, address := range steps.PFs() {
			if !slices.Contains(op.Undo.PFs, address) {
				op.Undo.PFs = append(slices.Clone(op.Undo.PFs), address)
			}
		}
		op.Undo.Expect(t.inventory, steps.PFs())
		op.HostUse = op.HostUse || slices.ContainsFunc(steps, func(step plan.Step) bool { return step.HostUse })
		s.PluginRestartDue = s.PluginRestartDue || t.changesOtherPluginsVFs(steps)
	}
	message := "changing " + steps.Summary()
	if !staging && (t.booting || op.GoingBack()) {
		// A disk that is full must not keep a node from its VFs, or from its way back.
		t.journal.Note(message, intent)
	} else if err := t.journal.Commit(message, intent); err != nil {
		if !op.Touched && op.Failure == nil && !t.booting {
			return t.standDown(err.Error())
		}
		return t.unwritable(err)
	}
	reason := status.Programming
	if staging {
		reason = status.Staging
	}
	return t.attempt(t.waitFor(reason, steps.Summary()), steps, t.plan)
}

func doesNotHold(steps plan.Steps, tries int) string {
	return fmt.Sprintf("%s does not hold after %d tries; something else may be setting it", steps.Summary(), tries)
}

// allNew is true for work that has only turned up since, such as for a PF that came late.
func allNew(steps, done plan.Steps) bool {
	return len(done) > 0 && len(steps.Without(done)) == len(steps)
}

// attempt runs steps of the operation, and keeps count.
func (t *turn) attempt(showing outcome, steps plan.Steps, of plan.Plan) outcome {
	d, whole := t.daemon, len(steps) == len(of.Steps.Of(plan.Program, plan.AfterRestart)) && !steps.Has(plan.Stage)
	return t.startSteps(showing, steps, t.op().Target, func(err error) {
		if errors.Is(err, host.ErrInUse) {
			d.phase.notBefore = d.Clock.Now().Add(firstRetry)
			d.note("", func(op *journal.Operation) { op.LastError = oneLine(err) })
			return // a holder is to be waited for, and is no refusal
		}
		if err == nil {
			d.phase.done = append(d.phase.done, steps...)
		}
		d.phase.notBefore = d.Clock.Now().Add(backoff(firstRetry, d.op().Attempts, resync))
		d.journal.Note("", func(s *journal.State) {
			s.Operation.Attempts++
			s.Operation.LastError = oneLine(err)
			if err == nil && whole {
				s.Originals = of.Remaining
			}
		})
	})
}
