package daemon

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
)

// leftMarks reports whether an operation may have left anything but its slot.
func leftMarks(op *journal.Operation) bool { return op.Cordoned || op.PoolPaused || op.Staged != nil }

// giveBack returns whatever this node holds and does not need, in the journal or not. It returns nil once there is nothing.
func (t *turn) giveBack() *outcome {
	marked := t.view.Node != nil && t.view.Node.Marked
	held := marked || len(t.leases.Own) > 0
	switch op := t.op(); {
	case op == nil && (!held || t.journal.Refusal != nil):
		// A journal that cannot be read may have good reasons for a slot.
		return nil
	case t.journal.Refusal != nil:
		t.journal.Note("", func(s *journal.State) { s.Operation = nil })
		return nil
	case op == nil:
		// Nothing says what was done under it, so the node has to prove its health.
		t.journal.Note("found a slot or cordon that no operation accounts for", func(s *journal.State) {
			s.Operation = t.newOperation()
			s.Operation.Namespace, s.Operation.Cordoned, s.Operation.Touched = t.cluster.namespace, marked, true
		})
	case !held && !leftMarks(op) && (op.Local || !t.mayHaveLeftALease()):
		if op.Namespace != t.settings.Kubernetes.Namespace && apierrors.IsForbidden(t.leases.Err) {
			t.log().Warn(fmt.Sprintf("cannot look for a slot of this node's in namespace %s; `sriovd fleet -n %[1]s` shows any that is left", op.Namespace))
		}
		t.journal.Note("", func(s *journal.State) { s.Operation = nil })
		return nil
	}
	applied := t.state().Applied
	t.note("", func(op *journal.Operation) { op.Target, op.Intent, op.Admitted = applied, "", plan.Nobody })
	if o := t.unstage(); o != nil {
		return o
	}
	if o := t.unhealthy(); o != nil {
		o.phase = status.Verifying
		return o
	}
	return new(t.finish("gave back the slot", func(*journal.State) {}))
}

// mayHaveLeftALease is true while a namespace that the config has moved on from has yet to answer. A refusal is an answer.
func (t *turn) mayHaveLeftALease() bool {
	return t.op().Namespace != t.settings.Kubernetes.Namespace && t.leases.Err != nil && !apierrors.IsForbidden(t.leases.Err)
}

// unstage takes back boot settings that were staged and never booted.
func (t *turn) unstage() *outcome {
	steps := t.kept.Steps.Of(plan.Stage)
	switch {
	case t.nextBootErr != nil && t.op().Staged != nil:
		return t.bootloaderUnreadable()
	case len(steps) == 0 || (t.op().Staged == nil && !t.op().Touched):
		t.note("", func(op *journal.Operation) { op.Staged = nil })
		return nil
	case t.now.Before(t.phase.notBefore):
		return new(t.waitFor(status.Retrying, "cannot take back the staged boot settings: "+t.op().LastError).after(t.phase.notBefore.Sub(t.now)))
	}
	return new(t.attempt(t.waitFor(status.Staging, "taking back the staged boot settings"), steps, t.kept))
}

// uncordon lifts our cordon and our pause of the MachineConfigPool. It returns nil once neither can be there or land later.
func (t *turn) uncordon() *outcome {
	op := t.op()
	if op.Cordoned || (t.view.Node != nil && t.view.Node.Marked) {
		if o := t.offline(); o != nil {
			return o
		}
		if err := t.liftCordon(); err != nil {
			return new(t.requestFailed(err))
		}
		t.note("uncordoned", func(op *journal.Operation) { op.Cordoned = false })
	}
	return t.resumePool()
}

func (t *turn) liftCordon() error {
	client := t.cluster.client
	node, err := client.GetNode(t.requests())
	if err == nil && node != nil && !node.Marked {
		// A cordon whose reply was lost may be on its way still. A newer resourceVersion stops it.
		if err = client.Fence(t.requests()); err == nil {
			node, err = client.GetNode(t.requests())
		}
	}
	if err != nil || node == nil || !node.Marked {
		return err
	}
	keep := node.Annotations[kube.AnnotationKeepCordoned] == "true"
	if err := client.Uncordon(t.requests(), node, keep); err != nil {
		return err
	}
	if node.Cordon == kube.CordonOurs && !keep {
		t.log().Info("uncordoned the node")
	}
	return nil
}

func (t *turn) resumePool() *outcome {
	if !t.op().PoolPaused {
		return nil
	}
	if err := t.liftPoolPause(); err != nil {
		return new(t.requestFailed(err))
	}
	t.phase.poolHeld = false
	t.note("resumed the MachineConfigPool", func(op *journal.Operation) { op.PoolPaused = false })
	return nil
}

// liftPoolPause gives up on pools that are out of bounds once the option is off, or missing RBAC would keep the slot for good.
func (t *turn) liftPoolPause() error {
	err := t.cluster.pools.Resume(t.requests())
	if !t.settings.Kubernetes.PauseMachineConfigPool && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
		t.log().Warn("check that no MachineConfigPool is left paused: " + err.Error())
		return nil
	}
	return err
}

// finish uncordons, records the result, and releases the slot, in that order.
func (t *turn) finish(message string, record func(*journal.State)) outcome {
	if o := t.uncordon(); o != nil {
		return *o
	}
	// From here on the operation is only a slot to give back.
	t.journal.Note("", func(s *journal.State) {
		record(s)
		*s.Operation = journal.Operation{
			ID: s.Operation.ID, Phase: status.Waiting, BootID: s.Operation.BootID, Local: s.Operation.Local,
			Namespace: s.Operation.Namespace, Undo: plan.Undo{Cmdline: t.inventory.Cmdline},
		}
	})
	t.phase = phaseMemory{}
	if err := t.journal.Err(); err != nil && t.resumable && !t.alone() {
		// The next boot would go on with the operation, so it must still have its slot.
		return t.unwritable(err)
	}
	if !t.alone() {
		if err := t.cluster.slots.Release(t.requests()); err != nil {
			return t.requestFailed(err)
		}
	}
	t.log().Info(message)
	t.journal.Note(message, func(s *journal.State) { s.Operation = nil })
	return proceed()
}
