package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube"
)

// The state machine. Each phase works out afresh, from what it sees, whether its
// work is done, so a restart needs no recovery code: it is only another turn.
//
//	Idle, Waiting  pass the gates and take a slot, or give back what is not needed   waiting.go
//	Draining       stage boot settings, cordon, evict                                draining.go
//	Applying       confirm slot, cordon and free VFs; program the host               applying.go
//	Rebooting      read the next boot entry again; ask logind                        rebooting.go
//	Verifying      wait for a healthy node; uncordon; release                        verifying.go
//	Failed         uncordon once the rollback verifies; keep the slot                verifying.go
//
// A rollback is the same phases again, with the applied state as the target.
// Before kubelet starts there is no cluster to ask, and boot.go runs instead.

const (
	// maxCrashes is how many reboots that nobody asked for an operation may see before it is blamed for them.
	maxCrashes = 3
	// maxSetbacks is how often an operation does again what was in place already.
	maxSetbacks = 5
)

func (t *turn) decide() outcome {
	if !t.config.valid {
		t.boot.over = true // there is nothing to hold kubelet for
		return t.resting()
	}
	if err := t.observeHost(); err != nil {
		return t.waitFor(status.HostUnreadable, "cannot read this host's devices: "+err.Error()).after(holderRecheck)
	}
	if op := t.op(); op != nil && op.BootID != t.inventory.BootID {
		return t.rebooted()
	}
	if t.retryAsked() {
		return proceed()
	}
	if t.booting {
		return t.bootStep()
	}
	t.observeHolders()
	t.watchPods()
	if !t.op().UnderWay() {
		return t.waiting()
	}
	if o := t.goingDown(); o != nil {
		return *o
	}
	if t.followConfig() {
		return proceed()
	}
	if o := cmp.Or(t.bootloaderUnreadable(), t.cutOff()); o != nil {
		return *o
	}
	switch t.op().Phase {
	case status.Draining:
		return t.draining()
	case status.Applying:
		return t.applying()
	case status.Rebooting:
		return t.rebooting()
	case status.Verifying:
		return t.verifying()
	default:
		return t.failed()
	}
}

// bootloaderUnreadable holds up an operation that rests on the next boot entry. Without that, its plan would look done.
func (t *turn) bootloaderUnreadable() *outcome {
	op := t.op()
	inPlay := op.Staged != nil || op.Undo.TriedIn != "" || op.Phase == status.Rebooting
	if t.nextBootErr == nil || !inPlay || op.Phase == status.Failed {
		return nil
	}
	return new(t.waitFor(status.HostUnreadable, "cannot read the next boot entry: "+t.nextBootErr.Error()).after(holderRecheck))
}

// cutOff runs verify_timeout for a change that is only half made, and may be why the API is gone.
// The rest of it cannot be confirmed without the API, so it would never reach Verifying.
func (t *turn) cutOff() *outcome {
	op, rules := t.op(), t.settings.Rollout
	if !op.Touched || op.Programmed || op.GoingBack() || rules.WaitOnVerifyTimeout || t.offline() == nil || t.alone() || !t.verifyClockRuns() {
		return nil
	}
	left := t.timeLeft(rules.VerifyTimeout, true)
	if t.lookAgainIn(left); left > 0 {
		return nil
	}
	return new(t.fail(status.VerifyTimeout, fmt.Sprintf("after %s, %s", roughly(rules.VerifyTimeout), t.offline().message)))
}

// phaseMemory is what a phase keeps between turns and can do without after a restart.
type phaseMemory struct {
	// elapsed is the time counted since the journal's Elapsed, and counting since when it runs.
	elapsed  time.Duration
	counting time.Time
	// notBefore holds back the next try at something that failed.
	notBefore time.Time
	refusals  int
	refusal   error
	rebootAt  time.Time
	poolHeld  bool
	// done is the steps that have succeeded. Only their coming back makes a success count as an attempt.
	done plan.Steps
	// health is the result of the last health check, and lastVerdict why verifying last fell short.
	health      *error
	lastVerdict string
}

// enter moves the operation to a phase, with a fresh clock and fresh attempts.
func (t *turn) enter(phase status.Phase, why string, edits ...func(*journal.Operation)) outcome {
	t.phase = phaseMemory{}
	t.note(why, func(op *journal.Operation) {
		op.Phase, op.Elapsed, op.Attempts, op.LastError, op.RebootAsked = phase, 0, 0, "", false
		for _, edit := range edits {
			edit(op)
		}
	})
	return proceed()
}

// stepBack returns to Draining, which puts right whatever was found wanting.
func (t *turn) stepBack(why string) *outcome {
	t.enter(status.Draining, why)
	o := t.waitFor(status.Retrying, why).after(time.Second)
	o.passing = true
	return &o
}

// setBack returns to Applying for something that has come undone, a bounded number of times.
func (t *turn) setBack(steps plan.Steps) outcome {
	if t.op().Setbacks >= maxSetbacks {
		return t.fail(status.StepRefused, steps.Summary()+" keeps coming undone; something else may be setting it")
	}
	return t.enter(status.Applying, "planning again: "+steps.Summary(), func(op *journal.Operation) { op.Setbacks++ })
}

// standDown ends an operation that has not changed the running host. Waiting gives back what it took.
func (t *turn) standDown(why string) outcome {
	t.log().Info("standing down: " + why)
	return t.enter(status.Waiting, "standing down: "+why)
}

// aim points an operation at the goal.
func (t *turn) aim(op *journal.Operation, p plan.Plan) {
	// A PF that went after the operation changed it is waited for, until a person moves the node on from a failure.
	var awaited []inventory.PFAddress
	if op.Failure == nil && !op.Local {
		awaited = op.Undo.PFs
	}
	op.Retarget(t.goal.State)
	op.Intent, op.Hash, op.Programmed, op.Failure = t.goal.Intent, t.settings.Hash, false, nil
	op.Absent, op.Reverting, op.Crashes, op.Setbacks = nil, false, 0, 0
	for _, address := range t.goal.State.Addresses() {
		if _, missing := p.Missing[address]; missing && !slices.Contains(awaited, address) {
			op.Absent = append(op.Absent, address)
		}
	}
}

// followConfig acts on a config that has changed under an operation, and reports whether it did.
func (t *turn) followConfig() bool {
	op := t.op()
	sameTarget := op.Failure == nil && op.Target.Equal(t.goal.State)
	switch {
	case sameTarget && op.Intent != t.goal.Intent:
		t.note("", func(op *journal.Operation) { op.Intent, op.Hash = t.goal.Intent, t.settings.Hash })
		return false
	case !op.Touched && op.Failure == nil:
		if !sameTarget {
			t.standDown("what is asked of this node has changed")
		}
		return !sameTarget
	case op.Intent == t.goal.Intent:
		// Once the host has been changed, only a person moves the target: no flickering label or device does.
		return false
	case op.Failure != nil && op.Failure.Recovered:
		t.enter(status.Waiting, "leaving the failure behind", func(op *journal.Operation) {
			op.Failure, op.Touched, op.Programmed, op.HostUse = nil, false, false, false
			op.Admitted, op.Undo = plan.Nobody, plan.Undo{Cmdline: t.inventory.Cmdline}
		})
		return true
	}
	p := t.planTo(t.goal.State, false)
	revert := t.goal.State.Equal(t.state().Applied)
	if !revert {
		if t.heldBack = t.closedGate(p.Steps, false); t.heldBack != nil {
			t.lookAgainIn(t.heldBack.again)
			return false // the present target is finished first
		}
	}
	why := fmt.Sprintf("following config %s: %s", t.settings.Hash, p.Steps.Summary())
	t.log().Info(why)
	t.enter(status.Applying, why, func(op *journal.Operation) { t.aim(op, p); op.Reverting = revert })
	return true
}

// rebooted accounts for a new boot ID, which is the only proof of a reboot.
func (t *turn) rebooted() outcome {
	t.phase = phaseMemory{}
	t.journal.Note("the host has rebooted", func(s *journal.State) {
		op := s.Operation
		if op.Staged != nil {
			op.Undo.Tried, op.Undo.TriedIn = *op.Staged, t.inventory.BootID
			// The host has left the applied settings, so it is owed one reboot back.
			s.RebootsSpent = slices.DeleteFunc(slices.Clone(s.RebootsSpent), func(key string) bool { return key == s.Applied.Kernel.Key() })
		}
		switch {
		case op.RebootAsked:
			s.Reboots++
			s.RebootsSpent = append(slices.Clone(s.RebootsSpent), op.Target.Kernel.Key())
		case op.Touched && op.UnderWay():
			op.Crashes++
		}
		// What was staged has come up, wanted or not, so it must be verified or taken back.
		if op.Phase != status.Failed && (op.UnderWay() || op.Staged != nil) {
			op.Phase, op.Touched, op.Elapsed, op.Attempts, op.LastError = status.Applying, true, 0, 0, ""
		}
		op.BootID, op.RebootAsked, op.Staged = t.inventory.BootID, false, nil
	})
	if op := t.op(); op.Crashes >= maxCrashes && op.Failure == nil && op.UnderWay() {
		return t.fail(status.HostCrashed, fmt.Sprintf("the host went down %d times while this change was under way", op.Crashes))
	}
	return proceed()
}

// rebootSpent reports whether the target needs a reboot that has already been tried.
func (t *turn) rebootSpent() bool {
	return t.plan.Steps.Has(plan.Restart) && slices.Contains(t.state().RebootsSpent, t.op().Target.Kernel.Key())
}

func (t *turn) failReboot() outcome {
	return t.fail(status.RebootDidNotHelp, fmt.Sprintf(
		"after its one reboot, %s; see which entry the bootloader boots", t.plan.Steps.Of(plan.Restart)[0].Reason))
}

// fail turns the operation into a rollback. If it is one already, it stops there.
func (t *turn) fail(reason status.Reason, message string) outcome {
	op := t.op()
	if op.Failure != nil {
		t.log().Error("the rollback has failed too: " + message)
		return t.enter(status.Failed, "rollback failed: "+message, func(op *journal.Operation) {
			op.Failure.Rollback, op.Programmed = message, true
		})
	}
	failure := &journal.Failure{Reason: reason, Message: message}
	if t.booting && op.Local && !t.state().Established {
		// A first boot has nothing to go back to, so what works stays.
		failure.Kept = true
		t.journal.Note("", func(s *journal.State) {
			s.Applied, s.Originals = t.plan.Adopted(s.Applied, t.plan.Steps), t.plan.Originals
		})
		return t.enter(status.Failed, "failed: "+message, func(op *journal.Operation) { op.Failure, op.Programmed = failure, true })
	}
	t.log().Error("rolling back: " + message)
	applied := t.state().Applied
	return t.enter(status.Applying, "rolling back: "+message, func(op *journal.Operation) {
		op.Retarget(applied)
		op.Failure, op.Programmed, op.Setbacks = failure, false, 0
	})
}

// retryAsked takes in `sriovd retry` and the retry annotation, and reports whether there was one.
func (t *turn) retryAsked() bool {
	seen := t.state().RetrySeen
	if t.view.Err == nil && t.view.Node != nil && t.view.Node.Annotations[kube.AnnotationRetry] != "" {
		seen = t.view.Node.Annotations[kube.AnnotationRetry]
	}
	// The request goes first: one that cannot be removed would allow reboots without end.
	local := t.Machine.Exists(status.RetryPath) && t.Machine.Remove(status.RetryPath) == nil
	if !local && seen == t.state().RetrySeen {
		return false
	}
	t.drift, t.boot.attempts, t.boot.err = driftWatch{}, 0, nil
	if op := t.op(); op != nil && op.Local {
		t.boot.begun = ""
	}
	t.journal.Note("a retry was asked for", func(s *journal.State) {
		s.RetrySeen, s.Yield = seen, journal.Yield{}
		if op := s.Operation; op.UnderWay() && op.Phase != status.Failed {
			return
		} else if op.UnderWay() {
			op.Intent = ""
		}
		s.RebootsSpent = nil
	})
	return true
}
