package rollout

import (
	"cmp"
	"fmt"

	"github.com/sriovd/sriovd/daemon/gate"
	"github.com/sriovd/sriovd/daemon/internal/admission"
	"github.com/sriovd/sriovd/daemon/internal/effect"
	"github.com/sriovd/sriovd/daemon/internal/operation"
	"github.com/sriovd/sriovd/daemon/internal/tries"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
)

// How a changed config or a retry moves the target of an operation, in any state.

// setTarget points the operation at the goal, to which p leads.
func (s *step) setTarget(p plan.Plan) {
	op := &s.op
	op.RequireCards(s.goal, p, s.plan, s.stored.Applied, s.inventory)
	// A PF that appears late in each boot moves the target too, and must not wipe out the crashes that it causes.
	if op.Hash != s.settings.Hash || op.Direction == operation.Rollback {
		op.Crashes = 0
	}
	op.Retarget(s.goal.State)
	op.Intent, op.Hash, op.Programmed, op.Setbacks = s.goal.Intent, s.settings.Hash, false, 0
	op.Direction, op.Failure = operation.Forward, operation.Failure{}
}

// mayFollow lets only a person move the target once the host has been changed: no flickering label or device does.
// A revert that took a rollback to get there is done, unless a PF is still gone.
func (s *step) mayFollow() bool {
	return s.configMoved() || (s.op.State() == operation.RolledBack && s.op.Failure.OfRevert && len(s.plan.Lost) == 0)
}

// followConfig acts on a config that has changed under an operation. It returns nil to go on with the present target.
func (s *step) followConfig() *outcome {
	op := &s.op
	switch sameTarget := op.Direction != operation.Rollback && op.Target.Equal(s.goal.State); {
	case sameTarget:
		if s.configMoved() {
			op.Intent, op.Hash = s.goal.Intent, s.settings.Hash
		}
		return nil
	case op.MayAbort():
		return s.abort("what is asked of this node has changed")
	case !s.mayFollow():
		return nil
	}
	p, reverted := plan.Compare(s.comparison(s.goal.State, false)), s.goal.State.Equal(s.stored.Applied)
	gated := !reverted && (op.State() != operation.RolledBack || s.wantsFailedChange())
	if gated {
		admitted := op.Admitted
		if !op.Taken[operation.Cordon] {
			admitted = plan.Nobody // it is back at work, so a drain is a new one
		}
		o := cmp.Or(s.closedGate(p.Steps, admitted, false), s.undrainable(p.Steps))
		if o == nil {
			o = s.widenSlot(p)
		}
		if o != nil && o.effect != nil {
			s.phase.counting = s.counted // the present target's timeout runs on
			return o
		} else if o != nil {
			s.editBlocked = &o.Report
			s.wakeIn(o.wake)
			return nil // the present target is finished first, and a failure keeps its slot
		}
	}
	if op.State() == operation.RolledBack {
		op.Forget(s.inventory)
		op.FailedBefore = gated
		return s.release("leaving the failure behind")
	}
	if s.setTarget(p); reverted {
		op.Direction = operation.Revert
	}
	why := fmt.Sprintf("following config %s: %s", s.settings.Hash, p.Steps.Summary())
	s.log(effect.Info, why)
	return s.move(operation.Follow, why)
}

// wantsFailedChange is true if the config still asks for something of what failed. Otherwise the slot guards nothing.
func (s *step) wantsFailedChange() bool {
	failed, wanted := s.Cluster.Leases.Standing.Settings, admission.ChangeOf(s.stored.Applied, s.goal.State).Settings
	return len(wanted) > 0 && (len(failed) == 0 || failed.Overlap(wanted))
}

// undrainable blocks a new config while its drain would wait on a kubelet that the present target may have stopped.
// That target then fails in its own name, and the new one is followed after the rollback.
func (s *step) undrainable(steps plan.Steps) *outcome {
	if op := &s.op; s.offline() != nil || op.Failed() || (op.Direction != operation.Rollback && s.settings.Rollout.WaitOnVerifyTimeout) {
		return nil // no rollback is coming, so the new config is the only way out
	}
	if o := s.kubeletSilent(steps); o != nil || len(s.victims(steps)) == 0 {
		return o // only a rollback may reboot past a silent kubelet
	}
	return s.notReady()
}

// takeRetry takes in `sriovd retry` and the retry annotation, and reports whether there was one.
func (s *step) takeRetry() bool {
	op, stored, c, onHost := &s.op, &s.stored, &s.Cluster, s.retryAsked
	seen := stored.RetrySeen
	if c.NodeFault == nil && c.Node != nil {
		seen = cmp.Or(c.Node.Retry, seen)
	}
	if !onHost && seen == stored.RetrySeen {
		return false
	}
	s.note("a retry was asked for")
	s.mayGoBack = onHost
	s.retryAsked, s.drift, stored.RetrySeen, stored.Yield = false, driftMemory{}, seen, journal.Yield{}
	stored.Former, stored.Repaired, stored.GoAhead = nil, nil, s.goal.Intent
	s.tries.ForgetAllRepairs()
	s.tries.ForgetBoot()
	s.tries.Reset(tries.Restore)
	if onHost && s.pausedForGood() {
		stored.Holds = gate.Holds{} // a node that has cut itself off would never see them end
	} else if c.NodeFault == nil && c.Node == nil {
		// Only a person may lift what a deleted Node had: the host may be about to be retired.
		stored.Holds = gate.Holds{PoolPaused: stored.Holds.PoolPaused}
	}
	// An annotation may have been meant for another node, so it takes no config past the gates.
	if (onHost && s.boot.held) || op.Local() {
		s.boot.begun = ""
	}
	if op.Failed() {
		op.Intent = ""
	}
	if op.Failed() || !op.UnderWay() {
		stored.RebootsSpent = nil
	}
	return true
}
