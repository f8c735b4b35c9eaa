package rollout

import (
	"slices"

	"github.com/sriovd/sriovd/daemon/internal/effect"
	"github.com/sriovd/sriovd/daemon/internal/fact"
	"github.com/sriovd/sriovd/daemon/internal/operation"
	"github.com/sriovd/sriovd/daemon/internal/say"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

// fail turns the operation into a rollback: the same states again, with the applied state as the target.
// If it is one already, it stops there.
func (s *step) fail(reason status.Reason, message string) *outcome {
	op := &s.op
	if op.Direction == operation.Rollback {
		s.log(effect.Error, "the rollback has failed too: "+message)
		op.Failure.Rollback, op.Programmed = message, true
		return s.move(operation.Stop, "rollback failed: "+message)
	}
	op.Direction, op.Failure = operation.Rollback, operation.Failure{Reason: reason, Message: message, OfRevert: op.Direction == operation.Revert}
	if s.booting && op.Local() && !s.stored.Established && reason != status.HostCrashed {
		// A first boot has nothing to go back to, so what works stays. Only what crashes the host must go.
		s.stored.Applied, s.stored.Originals = s.plan.Adopted(s.stored.Applied, slices.Concat(s.plan.Steps, s.commit)), s.plan.Originals
		op.Programmed = true
		return s.move(operation.FailAtBoot, "failed: "+message)
	}
	s.log(effect.Error, "rolling back: "+message)
	s.tries.ForgetBoot()
	op.Retarget(s.stored.Applied)
	op.Programmed, op.Setbacks, op.RebootedFor = false, 0, "" // this boot has been judged, and is no try at a later target
	return s.move(operation.Fail, "rolling back: "+message)
}

// goesBackUnasked is true on a way back that the cluster cannot take part in: the change may
// be what cut this node off or stopped its kubelet. It never goes beyond the drain already made.
func (s *step) goesBackUnasked() bool {
	op, scope, offline := &s.op, s.scope(s.plan.Steps), s.offline()
	switch {
	case op.Direction == operation.Forward || op.Local() || scope > op.Admitted || s.handsOff() != "":
		return false
	case scope > plan.Nobody && (!op.Taken[operation.Cordon] || scope > op.Drained):
		// The drain has not ended, so pods may still be at work, unless the change has stopped kubelet or cut them off.
		cutOff := op.HostUse && s.apiLost() && !s.willReboot(s.plan.Steps)
		return s.kubeletCannotDrain() || (op.Taken[operation.Cordon] && op.Direction == operation.Rollback && cutOff)
	case offline != nil:
		return !offline.Passing
	}
	return !s.ready()
}

// kubeletCannotDrain is true where a drain would wait for ever on pods that kubelet does not run or does not stop.
func (s *step) kubeletCannotDrain() bool {
	failed, kubelet := s.op.Direction == operation.Rollback, s.kubelet()
	if kubelet.Failing || (failed && kubelet.Known && !kubelet.Started) {
		return true
	}
	if !failed || !s.op.Taken[operation.Cordon] || s.cannotJudge(s.plan.Steps) != nil || s.ready() {
		return false
	}
	victims := s.victims(s.plan.Steps)
	return len(victims) > 0 && !slices.ContainsFunc(victims, func(pod fact.Pod) bool { return !pod.Overdue })
}

// failed keeps the slot, so that a bad config goes no further, and puts the node back to work if it can.
func (s *step) failed() *outcome {
	if o := s.repairDrift(); o != nil {
		return o
	}
	var pending *outcome
	switch s.op.State() {
	case operation.Partial:
	case operation.RolledBack:
		pending = s.backToWork()
	default:
		// The machine-config operator may be what brings the fix, so its pool does not wait for a healthy node.
		if pending = first(s.resumePool, s.unverified, s.backToWork); pending == nil {
			s.stored.Originals = s.plan.Remaining
			s.move(operation.Recovered, "rolled back and verified")
		}
	}
	o := &outcome{Report: say.Failed(&s.op, s.editBlocked, s.stored.OutageRetry)}
	switch {
	case pending == nil:
	case pending.Phase == "":
		return pending
	case s.op.State() == operation.Recovering:
		o.Detail, o.effect, o.wake = pending.Message, pending.effect, pending.wake
	}
	return o
}
