package daemon

import (
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/drain"
)

func (t *turn) applying() outcome {
	op, steps := t.op(), t.plan.Steps
	if t.rebootSpent() {
		return t.failReboot()
	}
	reboot := steps.Has(plan.Restart)
	work := steps.Of(plan.Stage)
	if len(work) == 0 && (!reboot || !t.rebootsItself()) {
		// Before sriovd's own reboot the VFs are left: the boot makes them, once.
		work = steps.Of(plan.Program)
	}
	if len(work) > 0 || steps.Has(plan.Reoffer) {
		if o := t.confirm(); o != nil {
			return *o
		}
	}
	if len(work) > 0 {
		return t.carryOut(work)
	}
	next := status.Verifying
	switch {
	case reboot:
		next = status.Rebooting
	case op.Failure != nil:
		next = status.Failed
	}
	programmed := !reboot || !t.rebootsItself()
	t.enter(next, "applied", func(op *journal.Operation) {
		op.Programmed, op.Touched = programmed, op.Touched || steps.Has(plan.Reoffer)
		if !reboot {
			op.Staged = nil
		}
	})
	if !programmed {
		// People are told now: once logind has been asked, there may be no time.
		t.withdraw(steps)
		return t.waitFor(status.RebootRequested, rebootMessage(steps)).after(time.Nanosecond)
	}
	return proceed()
}

// goesBackUnasked is true for a rollback that the cluster cannot take part in: the change may
// be what cut this node off or stopped its kubelet. It never goes beyond the drain already made.
func (t *turn) goesBackUnasked() bool {
	op, scope := t.op(), t.scope(t.plan.Steps)
	if !op.GoingBack() || op.Local || scope > op.Admitted || t.handsOff() != "" {
		return false
	}
	offline := t.offline()
	if scope > plan.Nobody && (!op.Cordoned || scope > op.Drained) {
		// The drain has not ended, so pods may still be at work, unless the change has stopped kubelet or cut them off.
		return t.kubeletCannotDrain() || (op.Cordoned && op.Failure != nil && offline != nil && t.verifyClockRuns())
	}
	if offline != nil {
		return !offline.passing
	}
	return !t.readyInThisBoot()
}

// kubeletCannotDrain is true where a drain would wait for ever on pods that kubelet does not run or does not stop.
func (t *turn) kubeletCannotDrain() bool {
	failed := t.op().Failure != nil
	if kubelet, err := t.kubelet(); err == nil && (kubelet.Failing || (failed && !kubelet.Started)) {
		return true
	}
	if !failed || !t.op().Cordoned || t.offline() != nil || t.readyInThisBoot() || t.holdersUnknown(t.plan.Steps) != nil {
		return false
	}
	pods, err := t.pods()
	victims := t.victims(t.plan.Steps, pods)
	return err == nil && len(victims) > 0 && !slices.ContainsFunc(victims, func(pod drain.Pod) bool { return !pod.Overdue(t.now) })
}

// confirm checks, past every cache, that the steps are safe at this moment. It returns nil if they are.
func (t *turn) confirm() *outcome {
	steps := t.plan.Steps
	if !t.withdraw(steps) {
		return new(proceed()) // to see who holds the VFs, now that nobody else can get them
	}
	switch {
	case t.alone():
		return t.closedGate(steps, true)
	case t.goesBackUnasked():
		if held := inUse(steps); len(held) > 0 && !t.willReboot(steps) {
			return new(t.waitFor(status.VFHeld, plan.WhoHolds(held[0])).after(holderRecheck))
		}
		return nil
	}
	if o := t.blind(steps); o != nil {
		return o
	}
	held, err := t.cluster.slots.Held(t.requests())
	var node *kube.Node
	if err == nil {
		node, err = t.cluster.client.GetNode(t.requests())
	}
	if err != nil {
		return new(t.requestFailed(err))
	}
	t.view.Node = node
	scope := t.scope(steps)
	switch closed := t.stillAdmitted(); {
	case closed != nil:
		return t.stepBack(closed.message)
	case !held:
		return t.stepBack("this node has no slot")
	case scope > t.op().Admitted:
		return t.stepBack("the change needs a wider drain")
	case scope == plan.Nobody:
		return nil
	case node.Cordon == kube.CordonNone:
		return t.stepBack("the node is not cordoned")
	case len(inUse(steps)) > 0:
		return t.stepBack(plan.WhoHolds(inUse(steps)[0]))
	}
	pods, err := t.cluster.pods.List(t.requests())
	if err != nil {
		return new(t.requestFailed(err))
	}
	if victims := t.victims(steps, pods); len(victims) > 0 {
		return t.stepBack(fmt.Sprintf("pod %s has come since the drain", victims[0]))
	}
	return nil
}
