package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

const (
	// maxCrashes is how many reboots that nobody asked for an operation may see before it is blamed for them.
	maxCrashes = 3
	// rebootPatience is how long after logind's yes a host that is still up, and not shutting down, is asked again.
	rebootPatience = 10 * time.Minute
	// rebootRequiredPath is where tools such as kured look for a reboot that is due.
	rebootRequiredPath = "/run/reboot-required"
	rebootRequiredText = "*** sriovd has staged new boot settings ***\n"
)

// rebootCause says which boot setting is not in force, or is empty.
func rebootCause(steps plan.Steps) string {
	if restarts := steps.Of(plan.Restart); len(restarts) > 0 {
		return restarts[0].Reason
	}
	return ""
}

func rebootMessage(steps plan.Steps) string {
	if cause := rebootCause(steps); cause != "" {
		return "rebooting, because " + cause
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
	if o := t.repairDrift(); o != nil {
		return *o
	}
	if o := t.uncordon(); o != nil {
		return *o
	}
	if !t.op().Touched && t.op().Failure == nil && !t.alone() && t.handsOff() != "" && !t.foreignCordon() {
		return t.standDown(t.handsOff())
	}
	return t.waitFor(status.RebootDue, "reboot this host when it suits: "+rebootCause(t.plan.Steps))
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

// rebooted accounts for a new boot ID, which is the only proof of a reboot.
func (t *turn) rebooted() outcome {
	t.phase = phaseMemory{}
	unwanted := t.bootedUnwanted()
	t.journal.Note("the host has rebooted", func(s *journal.State) {
		op := s.Operation
		if op.Staged != nil {
			op.Undo.Tried, op.Undo.TriedIn = *op.Staged, t.inventory.BootID
			// The host has left the applied settings, so it is owed one reboot back.
			s.RebootsSpent = slices.DeleteFunc(slices.Clone(s.RebootsSpent), func(key string) bool { return key == s.Applied.Kernel.Key() })
		}
		op.RebootedFor = ""
		switch {
		case op.RebootAsked:
			op.RebootedFor = op.Target.Kernel.Key()
			s.Reboots++
			s.RebootsSpent = append(slices.Clone(s.RebootsSpent), op.RebootedFor)
		case op.Touched && op.UnderWay():
			op.Crashes++
		}
		// What was staged has come up, wanted or not, so it must be verified or taken back.
		if op.Phase != status.Failed && (op.UnderWay() || op.Staged != nil) {
			op.Phase, op.Touched, op.Elapsed, op.Attempts, op.LastError = status.Applying, true, 0, 0, ""
		}
		// Settings that nobody wants go before kubelet has to run under them.
		op.Reverting = op.Reverting || unwanted
		op.BootID, op.RebootAsked, op.Staged = t.inventory.BootID, false, nil
	})
	if op := t.op(); op.Crashes >= maxCrashes && op.Failure == nil && op.UnderWay() {
		return t.fail(status.HostCrashed, fmt.Sprintf("the host went down %d times while this change was under way", op.Crashes))
	}
	return proceed()
}

// bootedUnwanted reports whether the host came up with settings that were being taken back, and that the config does not ask for.
func (t *turn) bootedUnwanted() bool {
	op := t.op()
	if op.Staged == nil || op.Touched || op.RebootAsked || !op.Target.Equal(t.state().Applied) {
		return false
	}
	toGoal := t.comparison(t.goal.State, false)
	toGoal.Undo.Tried, toGoal.Undo.TriedIn = *op.Staged, t.inventory.BootID
	return plan.Compare(toGoal).Steps.Has(plan.Restart)
}

// rebootSpent reports whether the target needs a reboot that has already been tried.
func (t *turn) rebootSpent() bool {
	return t.plan.Steps.Has(plan.Restart) && slices.Contains(t.state().RebootsSpent, t.op().Target.Kernel.Key())
}

func (t *turn) failReboot() outcome {
	if op := t.op(); op.RebootedFor != op.Target.Kernel.Key() {
		// This boot was not the try at these settings, so it says nothing of the bootloader.
		return t.fail(status.RebootDidNotHelp, rebootCause(t.plan.Steps)+
			", but these boot settings have had their one reboot already, and only a retry allows another")
	}
	return t.fail(status.RebootDidNotHelp, fmt.Sprintf(
		"after its one reboot, %s; see which entry the bootloader boots", rebootCause(t.plan.Steps)))
}
