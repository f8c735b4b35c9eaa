package daemon

import (
	"cmp"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

// The state machine. Each phase works out afresh, from what it sees, whether its
// work is done, so a restart needs no recovery code: it is only another turn.
//
//	Phase      Work                                      Goes to    When
//	Idle,      repair drift; pass the gates and take     Draining   it has a slot, and pods must go
//	Waiting    a slot, or give back what is not needed   Applying   it has a slot, and none must
//	Draining   stage boot settings, cordon, evict        Applying   the pods are gone
//	                                                     Waiting    a gate closes, or the drain yields (standDown)
//	Applying   confirm slot, cordon and free VFs;        Rebooting  boot settings are staged
//	           program the host                          Verifying  nothing is left to do
//	                                                     Draining   the confirmation fails (stepBack)
//	                                                     Failed     this was the rollback
//	Rebooting  read the next boot entry; ask logind      Applying   the boot ID is new (rebooted)
//	Verifying  wait for a healthy node                   Idle       it has uncordoned and released (finish)
//	                                                     Applying   a step has come undone (setBack)
//	Failed     uncordon once the rollback verifies;      Waiting    the config changes, or a retry is asked for
//	           keep the slot
//
// Each phase has a file of its name. From any of them, fail starts a rollback: the same phases
// again, with the applied state as the target. followConfig acts on a config that has changed.
// Before kubelet starts there is no cluster to ask, and boot.go runs instead.

// maxSetbacks is how often an operation does again what was in place already.
const maxSetbacks = 5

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

// phaseMemory is what a phase keeps between turns and can do without after a restart.
type phaseMemory struct {
	// elapsed is the time counted since the journal's Elapsed, and counting since when it runs.
	elapsed  time.Duration
	counting time.Time
	// cutOffAt is since when a half-made change has been without the API or kubelet.
	cutOffAt time.Time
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
	if t.booting && op.Local && !t.state().Established && reason != status.HostCrashed {
		// A first boot has nothing to go back to, so what works stays. Only what crashes the host must go.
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
