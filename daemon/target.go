package daemon

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube"
)

// How a changed config or a retry moves the target of an operation, in any phase.

// aim points an operation at the goal.
func (t *turn) aim(op *journal.Operation, p plan.Plan) {
	op.Absent = t.doneWithout(op, p)
	t.expectPFs(op, p)
	// A PF that appears late in each boot moves the target too, and must not wipe out the crashes that it causes.
	if op.Hash != t.settings.Hash || op.Failure != nil {
		op.Crashes = 0
	}
	op.Retarget(t.goal.State)
	op.Intent, op.Hash, op.Programmed, op.Failure = t.goal.Intent, t.settings.Hash, false, nil
	op.Reverting, op.Setbacks = false, 0
}

// doneWithout returns the PFs whose lack the operation will not wait out. An edit excuses none that the operation may have caused.
func (t *turn) doneWithout(op *journal.Operation, p plan.Plan) []inventory.PFAddress {
	missing := slices.Sorted(maps.Keys(p.Missing))
	if !op.Touched || op.Failure != nil || op.Local {
		return missing
	}
	return slices.DeleteFunc(missing, func(a inventory.PFAddress) bool {
		_, expected := op.Undo.Expected.PFs[a]
		return expected && t.plan.Missing[a] != "" && !slices.Contains(op.Absent, a)
	})
}

// expectPFs notes the PFs that the plan may harm, ahead of time, since a boot changes them even if a full disk takes no record.
// One that goes is waited for whatever the config says next, until a person moves the node on from a failure.
func (t *turn) expectPFs(op *journal.Operation, p plan.Plan) {
	atRisk := t.goal.State.Differing(t.state().Applied)
	switch {
	case !op.Touched:
		op.Undo.Expected = plan.State{}
	case op.Failure != nil || op.Local:
		atRisk, op.Undo.Expected = append(atRisk, op.Undo.Expected.Addresses()...), plan.State{}
	}
	if p.Steps.Has(plan.Restart) {
		// A card whose block is dropped may be what the new boot settings are meant to take away.
		atRisk = t.goal.Claimed()
	}
	op.Undo.Expect(t.inventory, atRisk)
}

// followConfig acts on a config that has changed under an operation, and reports whether it did.
func (t *turn) followConfig() bool {
	op := t.op()
	sameTarget := op.Failure == nil && op.Target.Equal(t.goal.State)
	recovered := op.Failure != nil && op.Failure.Recovered
	switch {
	case sameTarget && op.Intent != t.goal.Intent:
		t.note("", func(op *journal.Operation) { op.Intent, op.Hash = t.goal.Intent, t.settings.Hash })
		return false
	case !op.Touched && op.Failure == nil:
		if !sameTarget {
			t.standDown("what is asked of this node has changed")
		}
		return !sameTarget
	case op.Intent == t.goal.Intent && (!recovered || !op.Reverting || len(t.plan.Lost) > 0):
		// Once the host has been changed, only a person moves the target: no flickering label or device does.
		// A revert that took a rollback to get there is done, unless a PF is still gone.
		return false
	case recovered:
		t.enter(status.Waiting, "leaving the failure behind", func(op *journal.Operation) {
			op.Failure, op.Touched, op.Programmed, op.HostUse, op.Reverting = nil, false, false, false, false
			op.Admitted, op.Drained, op.Crashes, op.Undo = plan.Nobody, plan.Nobody, 0, plan.Undo{Cmdline: t.inventory.Cmdline}
		})
		return true
	}
	p := t.planTo(t.goal.State, false)
	revert := t.goal.State.Equal(t.state().Applied)
	if !revert {
		if t.heldBack = t.closedGate(p.Steps, false); t.heldBack == nil {
			t.heldBack = t.undrainable(p.Steps)
		}
		if t.heldBack != nil {
			t.lookAgainIn(t.heldBack.again)
			return false // the present target is finished first
		}
	}
	why := fmt.Sprintf("following config %s: %s", t.settings.Hash, p.Steps.Summary())
	t.log().Info(why)
	t.enter(status.Applying, why, func(op *journal.Operation) { t.aim(op, p); op.Reverting = revert })
	return true
}

// undrainable holds a new config back while its drain would wait on a kubelet that the present target may have stopped.
// That target then fails in its own name, and the new one is followed after the rollback.
func (t *turn) undrainable(steps plan.Steps) *outcome {
	if op := t.op(); t.alone() || op.Phase == status.Failed || (op.Failure == nil && t.settings.Rollout.WaitOnVerifyTimeout) {
		return nil // no rollback is coming, so the new config is the only way out
	}
	if o := t.kubeletSilent(steps); o != nil {
		return o // only a rollback may reboot past it
	}
	if pods, _ := t.pods(); len(t.victims(steps, pods)) == 0 {
		return nil
	}
	return t.notReady()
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
	t.liftOrphanedHolds()
	// An annotation may have been meant for another node, so it takes no config past the gates.
	if op := t.op(); (local && t.boot.held) || (op != nil && op.Local) {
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
