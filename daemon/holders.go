package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube/deviceplugin"
	"github.com/sriovd/sriovd/kube/drain"
)

// observeHolders adds kubelet's allocations to the inventory, and plans again.
// They matter only where a VF is to be disturbed, so an idle node does not ask.
func (t *turn) observeHolders() {
	moved := t.op().UnderWay() && t.op().Intent != t.goal.Intent
	if t.booting || (!moved && len(t.plan.Steps.Disturbed())+len(t.kept.Steps.Disturbed()) == 0) {
		return
	}
	ctx, done := context.WithTimeout(t.life, systemBudget)
	defer done()
	recent := t.plugin.recent()
	t.holdings, t.holdersErr = deviceplugin.Holdings(ctx, t.Root, t.settings.Kubernetes.KubeletRoot)
	if t.holdersErr != nil {
		// A kubelet that is not running gives nothing out, and the host shows what its pods still hold.
		if kubelet, err := t.kubelet(); err == nil && !kubelet.Running {
			t.holdersErr = nil
		}
	}
	holders := map[deviceplugin.ID]string{}
	for _, id := range recent {
		holders[id] = "a pod that is starting"
	}
	pods, podsErr := t.pods()
	for _, holding := range t.holdings {
		pod := podOf(holding, pods)
		switch {
		case pod != nil && !pod.Finished:
			holders[holding.ID] = "pod " + pod.String()
		case pod == nil && (podsErr != nil || !holding.Unconfirmed):
			holders[holding.ID] = fmt.Sprintf("pod %s/%s", holding.Namespace, holding.Pod)
		}
	}
	for i := range t.inventory.PFs {
		for j := range t.inventory.PFs[i].VFs {
			vf := &t.inventory.PFs[i].VFs[j]
			if holder, held := holders[deviceplugin.ID(vf.PCI)]; held && !vf.HeldByHost {
				vf.InUse, vf.Holder = true, holder
			}
		}
	}
	if len(holders) > 0 {
		t.compare()
	}
}

// watchPods keeps the watch of this node's pods on only while a pod may have to go.
func (t *turn) watchPods() {
	t.cluster.pods.Watch(t.plan.Steps.Scope() > plan.Nobody || len(t.holdings) > 0 || t.state().PluginRestartDue ||
		(t.op().UnderWay() && t.op().Intent != t.goal.Intent))
}

func (t *turn) pods() ([]drain.Pod, error) {
	if t.cluster == nil {
		return nil, errors.New("not connected")
	}
	return t.cluster.pods.Snapshot()
}

func podOf(holding deviceplugin.Holding, pods []drain.Pod) *drain.Pod {
	for i := range pods {
		pod := &pods[i]
		named := pod.Namespace == holding.Namespace && pod.Name == holding.Pod
		if string(pod.UID) == holding.UID || (named && (holding.UID == "" || pod.Static)) {
			return pod
		}
	}
	return nil
}

// holds reports whether a pod has a VF: by kubelet's word, or by the host's for a VF that kubelet did not give out.
func (t *turn) holds(pod drain.Pod, vf *inventory.VF) bool {
	return vf.HolderPod == string(pod.UID) || slices.ContainsFunc(t.holdings, func(holding deviceplugin.Holding) bool {
		return holding.ID == deviceplugin.ID(vf.PCI) && podOf(holding, []drain.Pod{pod}) != nil
	})
}

// victims returns the pods that must go before the steps.
func (t *turn) victims(steps plan.Steps, pods []drain.Pod) []drain.Pod {
	wholeNode, held := t.scope(steps) == plan.WholeNode, inUse(steps)
	return slices.DeleteFunc(slices.Clone(pods), func(pod drain.Pod) bool {
		holder := slices.ContainsFunc(held, func(vf *inventory.VF) bool { return t.holds(pod, vf) })
		return pod.Finished || pod.Static || (!holder && (!wholeNode || pod.DaemonSet))
	})
}

// inUse lists the disturbed VFs that somebody holds.
func inUse(steps plan.Steps) []*inventory.VF {
	return slices.DeleteFunc(steps.Disturbed(), func(vf *inventory.VF) bool { return !vf.InUse })
}

// immovable names a holder of a disturbed VF that a drain would leave in place.
func (t *turn) immovable(steps plan.Steps, pods []drain.Pod) string {
	victims := t.victims(steps, pods)
	for _, vf := range inUse(steps) {
		if vf.HeldByHost || !slices.ContainsFunc(victims, func(pod drain.Pod) bool { return t.holds(pod, vf) }) {
			return plan.WhoHolds(vf)
		}
	}
	return ""
}

// holdersUnknown returns why the steps must wait for kubelet, if they must. No answer does not mean free.
func (t *turn) holdersUnknown(steps plan.Steps) *outcome {
	if t.op().UnderWay() && t.op().Failure != nil && t.willReboot(steps) && t.offline() == nil && !t.readyInThisBoot() {
		return nil // the failed change may be what hung kubelet, and no VF changes before the reboot
	}
	return t.kubeletSilent(steps)
}

func (t *turn) kubeletSilent(steps plan.Steps) *outcome {
	if t.holdersErr == nil || len(steps.Disturbed()) == 0 {
		return nil
	}
	o := t.waitFor(status.KubeletSilent, "kubelet does not say which VFs its pods hold; check kubelet, and kubernetes.kubelet_root")
	o.detail = t.holdersErr.Error()
	return new(o.after(holderRecheck))
}
