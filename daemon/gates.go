package daemon

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sriovd/sriovd/daemon/gate"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/openshift"
)

const (
	// holderRecheck is how often to look for what sends no event, such as a process closing a VF.
	holderRecheck = 3 * time.Second
	// firstBootMarker exists until OpenShift's machine-config daemon has finished a node's first boot.
	firstBootMarker = "/etc/ignition-machine-config-encapsulated.json"
)

// rebootsItself is false where the reboot, and the drain for it, are someone else's.
func (t *turn) rebootsItself() bool { return !t.settings.Reboot.Manual && !t.alone() }

func (t *turn) willReboot(steps plan.Steps) bool { return steps.Has(plan.Restart) && t.rebootsItself() }

// scope is the drain that the steps need on this host.
func (t *turn) scope(steps plan.Steps) plan.Scope {
	if steps.Impact() == plan.Reboot && !t.rebootsItself() {
		steps = steps.Of(plan.Program, plan.Reoffer)
	}
	return steps.Scope()
}

// blind returns why the gates cannot be judged now, or nil if they can.
func (t *turn) blind(steps plan.Steps) *outcome {
	if o := t.offline(); o != nil {
		return o
	}
	if t.scope(steps) > plan.Nobody {
		if _, err := t.pods(); err != nil {
			return new(t.unreachable(err))
		}
	}
	return t.holdersUnknown(steps)
}

// closedGate returns what keeps the steps from going ahead, short of a slot, or nil.
func (t *turn) closedGate(steps plan.Steps, exempt bool) *outcome {
	if t.alone() {
		if held := inUse(steps); len(held) > 0 {
			return new(t.waitFor(status.VFHeld, plan.WhoHolds(held[0])+"; stop it or take the VF from it").after(holderRecheck))
		}
		return nil
	}
	if t.willReboot(steps) && !t.Machine.Persistent(journal.Path) {
		return new(t.waitFor(status.JournalUnwritable, journal.Path+" would not outlast the reboot that this change needs, "+
			`so nothing could stop a loop; put it on a disk, or set reboot.mode = "manual"`))
	}
	if o := t.blind(steps); o != nil {
		return o
	}
	node := t.view.Node
	facts := gate.Facts{
		Settings: t.settings, Now: t.now, Impact: steps.Impact(), Scope: t.scope(steps), Exempt: exempt,
		Node: node.Name, Pool: t.pool(), Holds: t.holdsNow(),
		Maintenance: t.maintenance(node), Approved: node.Annotations[kube.AnnotationApprove],
	}
	if op := t.op(); op != nil {
		facts.Admitted = op.Admitted
	}
	pods, _ := t.pods() // blind has checked, where they matter
	facts.Immovable = t.immovable(steps, pods)
	for _, pod := range pods {
		if selector := t.settings.Rollout.BlockingPods; selector != nil && !pod.Finished && selector.Matches(labels.Set(pod.Labels)) {
			facts.BlockingPod = pod.String()
			break
		}
	}
	closed := gate.Check(facts)
	if closed == nil {
		return nil
	}
	o := t.waitFor(closed.Reason, closed.Message)
	if closed.Reason == status.VFHeld {
		o.again = holderRecheck
	} else if !closed.Opens.IsZero() {
		o.again = closed.Opens.Sub(t.now)
	}
	return &o
}

// stillAdmitted asks the gates again for the operation under way.
func (t *turn) stillAdmitted() *outcome {
	op := t.op()
	return t.closedGate(t.plan.Steps, op.GoingBack() || (op.Touched && t.scope(t.plan.Steps) <= op.Admitted))
}

func (t *turn) maintenance(node *kube.Node) string {
	if why, busy := openshift.Busy(node.Annotations); busy {
		return why
	}
	if t.Machine.Exists(firstBootMarker) {
		return "the machine-config daemon has not finished this node's first boot"
	}
	if next := t.inventory.NextBoot; next != nil {
		return next.Busy
	}
	return ""
}

func (t *turn) foreignCordon() bool {
	return t.view.Node != nil && t.view.Node.Cordon == kube.CordonForeign
}
