package daemon_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/devicemanager"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

const onVFIO = offered + "\ndriver = \"vfio-pci\""

// ofDaemonSet makes a pod look like a DaemonSet's. No controller knows the group, so none orphans or deletes the pod.
func ofDaemonSet(p *corev1.Pod) {
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "DaemonSet", Name: "agent", UID: "agent", Controller: new(true)}}
}

func TestPromiseLeastDisruptionADrainEvictsOnlyTheHolders(t *testing.T) {
	m := newFleet(t).boot(vfs(3, offered), vfsOn("enp2s0", 2, offered))
	holder, neighbour, plain := m.run("holder", m.withVF("enp1s0", 0)), m.run("neighbour", m.withVF("enp2s0", 0)), m.run("plain")
	initial := m.run("initial", m.withVF("enp1s0", 1), func(p *corev1.Pod) {
		p.Spec.InitContainers, p.Spec.Containers = p.Spec.Containers, []corev1.Container{{Name: "later", Image: "none"}}
	})
	agent := m.run("agent", m.withVF("enp1s0", 2), ofDaemonSet).guard()
	m.configure(vfs(4, offered), vfsOn("enp2s0", 2, offered))
	m.settles()
	equal(t, "a holder runs", holder.running() || initial.running() || agent.running(), false)
	equal(t, "the others run", neighbour.running() && plain.running(), true)
	equal(t, "allocatable", m.object().Status.Allocatable.Name(resource, "").Value(), 6)
}

func TestPromiseLeastDisruptionALiveChangeTakesNoCordon(t *testing.T) {
	split := func(vlan int) string {
		return vfs(2, offered, `range = "0"`, offered, `range = "1"`, fmt.Sprint("vlan = ", vlan))
	}
	m := newFleet(t).boot(split(1))
	db := m.run("db", m.withVF("enp1s0", 0))
	m.once("vlan", func(do func() error) error {
		if m.cordoned() || !m.holdsSlot() {
			t.Error("a live change takes a slot and no cordon")
		}
		m.until("the VF is withdrawn", func() bool { return m.Devices().Allocatable()[resource] == 1 })
		return do()
	})
	m.configure(split(2))
	m.settles()
	equal(t, "VLAN", m.Machine.PF("enp1s0").VFs[1].VLAN.ID, 2)
	equal(t, "the pod runs", db.running(), true)
}

func TestAWholeNodeDrainLeavesDaemonSetsThatHoldNoVF(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.Machine.AddHostAddress("enp1s0", "192.0.2.7/24", sim.Bond)
	web, agent := m.run("web"), m.run("agent", ofDaemonSet)
	m.configure(vfs(3))
	m.settles()
	equal(t, "web runs", web.running(), false)
	equal(t, "the agent runs", agent.running(), true)
}

func TestPromiseInUseAHostProcessIsAGateThatNamesIt(t *testing.T) {
	m := newFleet(t).boot(vfs(2, onVFIO))
	kt.Must(t, m.Machine.HoldVF("enp1s0", 1, sim.Holder{Process: "testpmd"}))
	m.configure(vfs(3, onVFIO))
	mentions(t, m.reaches(status.Waiting, status.VFHeld), "testpmd")
	equal(t, "cordoned or holding", m.cordoned() || m.holdsSlot(), false)
	m.Machine.ReleaseVF("enp1s0", 1)
	m.settles()
}

func TestPromiseInUseAVFThatKubeletHasGivenOutIsNotFreeThoughNobodyHasOpenedIt(t *testing.T) {
	m := newFleet(t).boot(vfs(2, onVFIO))
	m.until("the VFs are on offer", func() bool { return m.Devices().Allocatable()[resource] == 2 })
	static, generation := devicemanager.Pod{Namespace: "kube-system", Name: "static", UID: "u"}, m.generation()
	_, _, err := m.Devices().Allocate(static, "main", resource, 1, false)
	kt.Must(t, err)
	m.configure(vfs(3, onVFIO))
	m.says("in use by pod kube-system/static")
	m.reaches(status.Waiting, status.VFHeld)

	m.Devices().Stop()
	m.reaches(status.Waiting, status.KubeletSilent)
	m.passes(time.Hour)
	equal(t, "generation", m.generation(), generation)
	m.Devices().Free(static)
	kt.Must(t, m.Devices().Start())
	m.settles()
}

func TestPromiseInUseARollbackWithoutARebootWaitsForAHungKubelet(t *testing.T) {
	const allowed = "allow_host_disruption = true"
	m := newFleet(t).boot(vfs(2, allowed, onVFIO))
	m.Machine.AddHostAddress("enp1s0", "192.0.2.7/24")
	m.configure(`rollout.health_check = ["/opt/absent"]`, vfs(3, allowed, onVFIO))
	m.reaches(status.Verifying, status.HealthCheck)
	m.setCordon(false)
	m.until("it has seen that", func() bool { return m.stored().Operation.Drained == plan.Nobody })
	web := m.run("web")
	static := devicemanager.Pod{Namespace: "kube-system", Name: "static", UID: "u"}
	_, _, err := m.Devices().Allocate(static, "main", resource, 1, false)
	kt.Must(t, err)

	m.goNotReady()
	m.Kubelet().Stop()
	m.Devices().Stop()
	web.remove()
	m.timesOut()
	m.passes(time.Hour)
	equal(t, "VFs", m.vfCount(), 3)
	m.reaches(status.Applying, status.KubeletSilent)
}

func TestAPodThatGotItsVFWithoutKubeletIsEvictedToo(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	direct, other := m.run("direct"), m.run("other")
	p, err := rig.Kubectl.CoreV1().Pods(m.namespace).Get(t.Context(), "direct", metav1.GetOptions{})
	kt.Must(t, err)
	kt.Must(t, m.Machine.HoldVF("enp1s0", 0, sim.Holder{Pod: string(p.UID)}))
	m.configure(vfs(3))
	m.settles()
	equal(t, "the holder runs", direct.running(), false)
	equal(t, "the other runs", other.running(), true)
}

func TestARevertReachesAVFThatAPodHasTakenMeanwhile(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered, "vlan = 10"))
	m.changesWhileNotReady(vfs(2, offered, "vlan = 30"))
	late := m.run("late", m.withVF("enp1s0", 0))
	m.revertTo(vfs(2, offered, "vlan = 10"))
	m.Kubelet().SetReady(true)
	m.settles()
	equal(t, "VLAN", m.Machine.PF("enp1s0").VFs[0].VLAN.ID, 10)
	equal(t, "the pod runs", late.running(), false)
}

func TestARevertEvictsAPodThatGotItsVFUnderTheAbandonedName(t *testing.T) {
	const renamed = "example.com/renamed"
	m := newFleet(t).boot(vfs(2, offered))
	m.changesWhileNotReady(vfs(2, "[[pf.vfs]]", "resource = '"+renamed+"'"))
	late := m.run("late", m.withVF("enp1s0", 0), func(p *corev1.Pod) {
		asks := &p.Spec.Containers[0].Resources
		asks.Limits = corev1.ResourceList{renamed: asks.Limits[resource]}
	})
	m.revertTo(vfs(2, offered))
	m.Kubelet().SetReady(true)
	m.settles()
	equal(t, "the pod runs", late.running(), false)
}

func TestAStaticPodIsNeverEvictedAndIsAGateIfItHoldsAVF(t *testing.T) {
	static := func(p *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, corev1.MirrorPodAnnotationKey, "hash")
	}
	m := newFleet(t).boot(vfs(2, offered))
	m.Machine.AddHostAddress("enp1s0", "192.0.2.7/24")
	holder, proxy, web := m.run("holder", m.withVF("enp1s0", 0), static), m.run("proxy", static), m.run("web")
	m.configure(vfs(3, offered))
	m.says("in use by pod " + m.namespace + "/holder")
	m.reaches(status.Waiting, status.VFHeld)
	equal(t, "cordoned", m.cordoned(), false)
	holder.remove()
	m.settles()
	equal(t, "the static pod runs", proxy.running(), true)
	equal(t, "web runs", web.running(), false)
}
