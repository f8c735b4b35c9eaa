package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/cluster"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

func TestPromiseSaysWhyABlockedDrainNamesPodAndBudgetEverywhereOnce(t *testing.T) {
	port, err := cluster.ReservePort()
	kt.Must(t, err)
	t.Cleanup(port.Release)
	f := newFleet(t)
	m, db := f.stuckInDrain(fmt.Sprintf("metrics.listen = %q", port.Addr()))
	why := fmt.Sprintf("pod %s/%s is blocked by PodDisruptionBudget %[2]s-budget", f.namespace, db.name)
	mentions(t, m.Status().Message, why, "yielding in")
	mentions(t, m.StatusLine(), why)
	m.until("the Node and the Lease say so", func() bool {
		return strings.Contains(fmt.Sprint(f.leases()[0].Annotations), why) && slices.ContainsFunc(m.object().Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == "SriovConfigured" && c.Status == corev1.ConditionFalse && strings.Contains(c.Message, why)
		})
	})
	for range 3 {
		m.passes(5 * time.Minute)
	}
	equal(t, "lines in the log", strings.Count(m.log.String(), why), 1)

	response, err := http.Get("http://" + port.Addr() + "/metrics")
	kt.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	kt.Must(t, err)
	mentions(t, string(metrics), `sriovd_phase{phase="Draining"} 1`, "sriovd_slot_held 1", "sriovd_reboots_total 0", "sriovd_config_errors 0",
		`sriovd_vfs_wanted{pci="0000:01:00.0",pf="enp1s0"} 3`, `sriovd_vfs_present{pci="0000:01:00.0",pf="enp1s0"} 2`)
	_, after, _ := strings.Cut(string(metrics), "\nsriovd_phase_duration_seconds ")
	var seconds float64
	if _, err := fmt.Sscan(after, &seconds); err != nil || seconds < 15*60 {
		t.Errorf("after 15 minutes, the time in the phase is %v s: %v", seconds, err)
	}

	db.unguard()
	m.settles()
	mentions(t, m.log.String(), "enp1s0 (0000:01:00.0): num_vfs 2 -> 3")
	events, err := rig.Kubectl.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=SriovDraining,involvedObject.name=" + m.Name})
	kt.Must(t, err)
	equal(t, "Draining events", len(events.Items), 1)
}

func TestPromiseSaysWhyMissingRBACNamesTheManifest(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.configure(`kubernetes.lease_user = "nobody"`, vfs(3))
	mentions(t, m.reaches(status.Waiting, status.AccessDenied), "rbac.yaml")
	m.until("the Node says so", func() bool { return m.published().Reason == status.AccessDenied })
}

func TestPromiseSaysWhyWaitersDoNotWriteWhileTheyWait(t *testing.T) {
	f := newFleet(t)
	f.stuckInDrain(waitForever)
	m := f.queues()
	m.until("the Node says so", func() bool { return m.published().Reason == status.NoSlot })
	wrote := m.once("api PATCH", func(do func() error) error { return do() })
	m.passes(10 * time.Minute)
	m.passes(10 * time.Minute)
	equal(t, "it wrote to its Node", wrote(), false)
}

func TestPromiseSaysWhyAChangeThatKeepsComingUndoneFails(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.Machine.Install("/opt/rival", func(context.Context, ...string) ([]byte, error) {
		m.Machine.CreateVFs("enp1s0", 5)
		return nil, errors.New("exit status 1")
	})
	m.configure(`rollout.health_check = ["/opt/rival"]`, vfs(3))
	m.says("keeps coming undone")
	equal(t, "reason", m.stored().Operation.Failure.Reason, status.StepRefused)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func (m *member) registersAsFast() {
	m.t.Helper()
	rig.AddNode(m.t, m.Name, map[string]string{"fast": "yes"})
	m.RestartKubelet()
	m.until("kubelet has filled in the Node", func() bool { return m.object().Status.NodeInfo.BootID != "" })
}

func TestANodeThatRegistersDuringAJobIsNotCalledConfiguredBeforeItsLabelsAreRead(t *testing.T) {
	const unit = `kubernetes.kubelet_units = ["other.service"]`
	selected := vfs(2, `node_selector = "fast"`)
	m := newFleet(t).boot(selected)
	rig.DeleteNode(t, m.Name)
	m.passes(time.Second)
	var writing atomic.Bool
	held, release := context.WithCancel(t.Context())
	defer release()
	m.once("kubelet-units.conf", func(do func() error) error { writing.Store(true); <-held.Done(); return do() })
	m.configure(unit, selected)
	m.until("it writes the drop-in", writing.Load)
	m.registersAsFast()
	// The second edit is seen only once the turn that saw the first has published.
	for _, edit := range []string{`stale_after = "1h"`, `stale_after = "2h"`} {
		m.configure(edit, unit, selected)
		m.until("it has seen the edit", func() bool { return m.Status().ConfigHash == m.hash })
	}
	equal(t, "called configured without its VFs", m.published().Reason == status.Configured, false)
	release()
	m.settles()
	equal(t, "VFs", m.vfCount(), 2)
}

func TestANodeThatRegistersInMidTurnIsNotCalledConfiguredBeforeItsLabelsAreRead(t *testing.T) {
	selected := vfs(2, `node_selector = "fast"`)
	m := newFleet(t).boot(selected)
	rig.DeleteNode(t, m.Name)
	m.passes(time.Second)
	var registered, premature atomic.Bool
	m.SetHook(func(effect string, do func() error) error {
		err := do()
		switch {
		case strings.Contains(effect, "status.json") && m.Status().AppliedHash == m.Status().ConfigHash && !registered.Swap(true):
			m.registersAsFast()
		case strings.HasPrefix(effect, "api PATCH") && m.vfCount() == 0 && m.published().Reason == status.Configured:
			premature.Store(true)
		}
		return err
	})
	m.configure(`stale_after = "1h"`, selected)
	m.until("the label has selected the block", func() bool { return m.vfCount() == 2 })
	m.settles()
	equal(t, "called configured without its VFs", premature.Load(), false)
}
