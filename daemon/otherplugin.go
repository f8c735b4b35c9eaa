package daemon

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/kube/drain"
)

// changesOtherPluginsVFs reports whether a plugin that scans once would miss these steps. At boot it has yet to start.
func (t *turn) changesOtherPluginsVFs(steps plan.Steps) bool {
	return t.settings.DevicePlugin.RestartPods != nil && !t.booting && steps.Work().RemakesVFs()
}

// restartOtherPlugin deletes the other plugin's pod on this node, once the VFs have come to rest.
func (t *turn) restartOtherPlugin() error {
	selector, op := t.settings.DevicePlugin.RestartPods, t.op()
	if !t.state().PluginRestartDue || t.job != nil || (op.UnderWay() && !op.Programmed) {
		return nil
	}
	pods, err := t.cluster.pods.List(t.requests())
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if selector == nil || pod.Terminating || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		switch result := t.cluster.pods.Delete(t.requests(), pod); result.Verdict {
		case drain.Unanswered, drain.Refused:
			return fmt.Errorf("cannot restart the device plugin: %s", result.Message)
		default:
			t.log().Info(fmt.Sprintf("restarting pod %s, so that it sees the new VFs", pod))
		}
	}
	t.journal.Note("restarted the other device plugin", func(s *journal.State) { s.PluginRestartDue = false })
	t.wake()
	return nil
}
