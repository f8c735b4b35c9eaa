package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

const (
	// maxBootRefusals is how often logind is asked during boot, before the node comes up without its reboot.
	maxBootRefusals = 5
	// maxDoubts is how often systemd is asked in vain whether this is a boot, before it is taken for a live node.
	maxDoubts = 5
)

// bootProgress is the daemon's side of holding kubelet back.
type bootProgress struct {
	status.Boot
	// over is set once this is a live node.
	over  bool
	moved time.Time
	// doubts counts the questions in a row that systemd has not answered.
	doubts int
	// attempts, done and err are those of restoring the applied state.
	attempts  int
	done      plan.Steps
	err       error
	notBefore time.Time
	// held is set once on_failure = "hold" has taken effect.
	held bool
	// begun is the intent that this boot has started an operation for.
	begun string
}

func (b *bootProgress) advance(beats int, now time.Time) {
	if beats > 0 && !b.Released {
		b.Progress, b.moved = b.Progress+beats, now
	}
}

// resume picks up where an earlier daemon of this boot, if any, left off.
func (d *daemon) resume() {
	earlier, _ := status.Read(d.Machine)
	d.report.status.Summary = earlier.Summary
	d.boot = bootProgress{Boot: earlier.Boot, over: earlier.Boot.Released, moved: d.Clock.Now()}
	d.loadConfig()
}

// stillBooting asks systemd on every turn, since the wait unit may give up and let kubelet start.
func (d *daemon) stillBooting() (booting, known bool) {
	if d.boot.over {
		return false, true
	}
	ctx, done := context.WithTimeout(d.life, observeBudget)
	defer done()
	booting, err := d.System.Booting(ctx, d.config.settings.Kubernetes.KubeletUnits)
	if err != nil {
		if d.boot.doubts++; d.boot.doubts < maxDoubts {
			return false, false
		}
		d.Log.Warn("cannot tell whether this is a boot, so taking it for a live node: " + err.Error())
	}
	d.boot.over, d.boot.doubts = !booting, 0
	return booting, true
}

// bootStep is a turn before kubelet has started. No pod runs, so no step needs a drain, and none waits for the API.
func (t *turn) bootStep() outcome {
	if o := t.goingDown(); o != nil {
		return *o
	}
	if o := t.awaitNamesAtBoot(); o != nil {
		return *o
	}
	if t.takesWholeConfig() {
		return t.beginAtBoot()
	}
	op := t.op()
	if !op.UnderWay() || op.Phase == status.Failed {
		return t.restore()
	}
	steps := t.plan.Steps
	if t.mayRebootAtBoot() {
		if stage := steps.Of(plan.Stage); len(stage) > 0 {
			return t.carryOut(stage)
		}
		return t.reboot()
	}
	if work := steps.Of(plan.Program); len(work) > 0 {
		return t.carryOut(work)
	}
	if t.rebootSpent() {
		return t.failReboot()
	}
	if t.firstBootFailed() && len(steps) == 0 {
		return t.enter(status.Failed, "rolled back at boot", func(op *journal.Operation) { op.Programmed = true })
	}
	var trouble string
	if op.Local {
		if problems := t.problems(); len(problems) > 0 {
			trouble = firstOf(problems)
		} else {
			trouble = rebootCause(steps)
		}
	}
	if o := t.holdKubelet(t.plan, trouble); o != nil {
		return *o
	}
	if !op.Local || op.Failure != nil {
		return t.enter(status.Applying, "programmed at boot", func(op *journal.Operation) { op.Programmed = true })
	}
	t.journal.Note("applied at boot", func(s *journal.State) {
		s.Applied, s.Established = t.plan.Adopted(s.Applied, steps.Of(plan.Stage, plan.Restart, plan.AfterRestart)), true
		s.Operation.Phase, s.Operation.Touched, s.Operation.Undo.PFs = status.Waiting, false, nil
	})
	return proceed()
}

// firstBootFailed is true for a failure that leaves the host with no config to fall back on.
func (t *turn) firstBootFailed() bool {
	op := t.op()
	return op.UnderWay() && op.Failure != nil && (op.Failure.Kept || (op.Local && op.Failure.Reason == status.HostCrashed && !t.state().Established))
}

// takesWholeConfig is true where boot applies the newest config with no slot. Elsewhere it restores
// what was applied, so that an unrelated reboot cannot spread a bad config.
func (t *turn) takesWholeConfig() bool {
	op := t.op()
	if op.UnderWay() && op.Local && op.Failure == nil {
		return !op.Target.Equal(t.goal.State) // a PF has appeared, or the config has changed
	}
	if t.boot.begun == t.goal.Intent || (op.UnderWay() && op.Intent == t.goal.Intent) {
		return false
	}
	if t.boot.held {
		return op.UnderWay() || !t.goal.State.Equal(t.state().Applied)
	}
	if op.UnderWay() && !op.Local {
		return false
	}
	return !t.state().Established || t.settings.Boot.ApplyLatest || t.alone()
}

func (t *turn) beginAtBoot() outcome {
	t.boot.begun, t.boot.attempts, t.boot.err = t.goal.Intent, 0, nil
	t.boot.advance(1, t.now)
	t.journal.Note(fmt.Sprintf("applying config %s at boot", t.settings.Hash), func(s *journal.State) {
		if s.Operation == nil {
			s.Operation = t.newOperation()
		}
		op := s.Operation
		t.aim(op, t.plan)
		// One that holds a slot keeps it, and is verified as usual.
		op.Local = op.Local || !op.UnderWay()
		op.Namespace = t.cluster.namespace
	})
	return t.enter(status.Applying, "")
}

// mayRebootAtBoot holds the conditions under which a reboot from boot cannot become a loop.
func (t *turn) mayRebootAtBoot() bool {
	op, steps := t.op(), t.plan.Steps
	ours := op.Staged != nil || steps.Has(plan.Stage) || op.GoingBack()
	remembered := t.journal.Damage == nil && t.journal.Err() == nil && t.Machine.Persistent(journal.Path)
	busy := t.inventory.NextBoot != nil && t.inventory.NextBoot.Busy != ""
	return steps.Has(plan.Restart) && (op.Local || op.GoingBack()) && ours && remembered &&
		!t.settings.Reboot.Manual && !t.rebootSpent() && t.phase.refusals < maxBootRefusals && !busy
}

// restore brings back the state in force.
func (t *turn) restore() outcome {
	d, steps := t.daemon, t.kept.Steps.Of(plan.Program)
	if t.boot.err == nil && allNew(steps, t.boot.done) {
		t.boot.attempts = 0
	}
	if len(steps) > 0 && t.boot.attempts < maxAttempts {
		showing := outcome{phase: status.Applying, reason: status.Programming, message: "restoring " + steps.Summary()}
		if t.boot.err != nil && t.now.Before(t.boot.notBefore) {
			return showing.after(t.boot.notBefore.Sub(t.now))
		}
		return t.startSteps(showing, steps, t.inForce(), func(err error) {
			d.boot.notBefore = d.Clock.Now().Add(backoff(firstRetry, d.boot.attempts, resync))
			d.boot.attempts, d.boot.err = d.boot.attempts+1, err
			if err == nil {
				d.boot.done = append(d.boot.done, steps...)
			}
		})
	}
	trouble := rebootCause(t.kept.Steps)
	switch op := t.op(); {
	case len(steps) > 0 && t.boot.err != nil:
		trouble = oneLine(t.boot.err)
	case len(steps) > 0:
		trouble = "not in place: " + steps.Summary()
	case len(t.kept.Problems) > 0:
		trouble = firstOf(t.kept.Problems)
	case t.firstBootFailed():
		trouble = op.Failure.Message
	default:
		t.boot.attempts = 0 // for a PF that comes later
	}
	if o := t.holdKubelet(t.kept, trouble); o != nil {
		return *o
	}
	return proceed()
}

// holdKubelet waits for what is missing, and then does as on_failure says. It returns nil once boot is over.
func (t *turn) holdKubelet(p plan.Plan, trouble string) *outcome {
	missing := firstMissing(p.Missing, nil)
	if op := t.op(); missing == "" && op.UnderWay() && op.Local && len(t.goal.Awaited) > 0 {
		missing = t.goal.Awaited[0]
	}
	if left := t.settings.Boot.Timeout - t.now.Sub(t.boot.moved); missing != "" && left > 0 {
		return &outcome{phase: status.Waiting, reason: status.PFMissing, message: "kubelet waits, because " + missing, again: min(left, time.Second)}
	}
	if missing != "" {
		trouble = missing
	}
	if trouble != "" && t.settings.Boot.HoldOnFailure {
		// Only an edit made during the hold is meant for it. An earlier one has yet to pass its gates.
		if !t.boot.held {
			t.boot.held, t.boot.begun = true, t.goal.Intent
		}
		return &outcome{phase: status.Failed, reason: status.BootHeld, message: "kubelet is held: " + trouble + "; " + t.holdRemedy()}
	}
	if trouble != "" {
		t.log().Error("letting kubelet start, although " + trouble)
	}
	t.boot.over = true
	return nil
}

func (t *turn) holdRemedy() string {
	const usual = `fix the cause or the config, or set boot.on_failure = "continue"`
	switch op := t.op(); {
	case t.firstBootFailed() && op.Failure.Reason == status.HostCrashed:
		// Any edit, also of on_failure alone, runs the steps again.
		return "take out of the config what crashes the host, or fix the cause and run `sriovd retry`"
	case !op.UnderWay() && t.settings.Hash != t.state().AppliedHash:
		return fmt.Sprintf("config %s has not passed its gates, and `sriovd retry` applies it without them; or %s", t.settings.Hash, usual)
	}
	return usual
}
