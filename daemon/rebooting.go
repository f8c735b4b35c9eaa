package daemon

import (
	"context"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

const (
	// rebootPatience is how long after logind's yes a host that is still up, and not shutting down, is asked again.
	rebootPatience = 10 * time.Minute
	// rebootRequiredPath is where tools such as kured look for a reboot that is due.
	rebootRequiredPath = "/run/reboot-required"
	rebootRequiredText = "*** sriovd has staged new boot settings ***\n"
)

func rebootMessage(steps plan.Steps) string {
	for _, step := range steps.Of(plan.Restart) {
		return "rebooting, because " + step.Reason
	}
	return "rebooting"
}

func (t *turn) rebooting() outcome {
	steps := t.plan.Steps
	if !steps.Has(plan.Restart) || steps.Has(plan.Stage) {
		return t.setBack(steps)
	}
	if !t.rebootsItself() {
		return t.awaitReboot()
	}
	if o := t.confirm(); o != nil {
		return *o
	}
	return t.reboot()
}

// reboot asks logind. A refusal, such as an inhibitor's, spends nothing.
func (t *turn) reboot() outcome {
	if t.phase.refusal == nil || !t.now.Before(t.phase.notBefore) {
		message := rebootMessage(t.plan.Steps)
		if o := t.announce(message, func(op *journal.Operation) { op.Phase, op.RebootAsked = status.Rebooting, true }); o != nil {
			return *o
		}
		ctx, done := context.WithTimeout(t.life, requestBudget)
		defer done()
		if t.phase.refusal = t.System.Reboot(ctx); t.phase.refusal == nil {
			t.phase.rebootAt = t.now
			return t.waitFor(status.RebootRequested, message)
		}
		t.phase.notBefore = t.now.Add(backoff(firstRetry, t.phase.refusals, resync))
		t.phase.refusals++
	}
	return t.waitFor(status.RebootRefused, t.phase.refusal.Error()).after(t.phase.notBefore.Sub(t.now))
}

// goingDown holds everything still once a reboot may be on its way: a slot given back now would not cover it.
func (t *turn) goingDown() *outcome {
	if !t.op().UnderWay() || !t.op().RebootAsked {
		return nil
	}
	if t.phase.rebootAt.IsZero() || t.now.Sub(t.phase.rebootAt) > rebootPatience {
		ctx, done := context.WithTimeout(t.life, systemBudget)
		defer done()
		if down, _ := t.System.ShuttingDown(ctx); !down {
			return nil
		}
	}
	t.withdraw(t.plan.Steps)
	return new(t.waitFor(status.RebootRequested, rebootMessage(t.plan.Steps)))
}

// awaitReboot leaves the reboot to someone else. The node works meanwhile, and keeps its slot.
func (t *turn) awaitReboot() outcome {
	if !t.op().Programmed || t.plan.Steps.Of(plan.Program).Impact() > plan.Live {
		return t.enter(status.Applying, "")
	}
	if o := t.announce("a reboot is due", func(op *journal.Operation) { op.RebootAsked = true }); o != nil {
		return *o
	}
	sure, _ := t.sightDrift()
	if o := t.repair(sure); o != nil {
		return *o
	}
	if o := t.uncordon(); o != nil {
		return *o
	}
	if !t.op().Touched && t.op().Failure == nil && !t.alone() && t.state().HandsOff != "" && !t.foreignCordon() {
		return t.standDown(t.state().HandsOff)
	}
	return t.waitFor(status.RebootDue, "reboot this host when it suits: "+t.plan.Steps.Of(plan.Restart)[0].Reason)
}

// flagReboot keeps /run/reboot-required in step, and leaves one that is not ours.
func (t *turn) flagReboot(due bool) error {
	text, err := t.Machine.ReadFile(rebootRequiredPath)
	switch {
	case due && err != nil:
		return t.Machine.ReplaceFile(rebootRequiredPath, []byte(rebootRequiredText), 0o644)
	case !due && string(text) == rebootRequiredText:
		return t.Machine.Remove(rebootRequiredPath)
	}
	return nil
}
