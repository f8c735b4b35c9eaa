package daemon_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/internal/dra"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/claimmanager"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

func TestSlicesAreSplitRestoredAndLeftAlone(t *testing.T) {
	cards := sim.Cards(sim.ICE, 2)
	cards[0].TotalVFs, cards[0].NUMANode = 256, new(1)
	m := newFleet(t).bootWith(node.Options{Machine: sim.Config{Cards: cards}}, vfs(130, "mtu = 9000", claimable, "vlan = 7")).withClaims()
	m.lists(130)
	first := m.slices()
	equal(t, "the slices, and the count that they give", fmt.Sprint(len(first), first[1].Spec.Pool.ResourceSliceCount), "2 2")
	attributes, err := json.Marshal(first[0].Spec.Devices[0].Attributes)
	kt.Must(t, err)
	mentions(t, string(attributes), `"resource.kubernetes.io/pciBusID":{"string":"`+m.address("enp1s0", 0), `"resource.kubernetes.io/pcieRoot":{"string":"pci0000:00"}`,
		`"dra.net/numaNode":{"int":1}`, `"k8s.cni.cncf.io/resourceName":{"string":"example.com/net"}`, `"vlan":{"int":7}`, `"mtu":{"int":9000}`,
		`"device":{"string":"1889"}`, `"driver":{"string":"iavf"}`, `"pf":{"string":"enp1s0"}`, `"rdma":{"bool":false}`)

	m.register()
	_, claims := m.claim("user", resource, m.address("enp1s0", 0))
	m.prepare(claims[0])
	kt.Must(t, m.Machine.HoldVF("enp1s0", 0, sim.Holder{Pod: "user"}))
	m.passes(time.Hour)
	m.StopDaemon()
	m.StartDaemon()
	m.register()
	m.passes(time.Hour)
	equal(t, "the version after a pod and a restart", m.slices()[0].ResourceVersion, first[0].ResourceVersion)

	kt.Must(t, rig.Kubectl.ResourceV1().ResourceSlices().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.Name}))
	m.lists(130)
	kt.Must(t, m.Machine.HoldVF("enp1s0", 1, sim.Holder{Namespace: "blue"}))
	kt.Must(t, m.Machine.HoldVF("enp1s0", 2, sim.Holder{Namespace: "blue"}))
	m.Reload()
	m.lists(128)
	equal(t, "the slices without the VFs that something else uses", len(m.slices()), 1)
}

func TestPrepareGivesWhatThePluginGivesOrSaysWhyNot(t *testing.T) {
	m := newFleet(t).boot(vfs(3, claimable, "range = '0-1'", "driver = 'vfio-pci'", offered, "range = 2")).withClaims()
	m.register()
	a, b := m.address("enp1s0", 0), m.address("enp1s0", 1)
	_, claims := m.claim("two", resource, a, b)
	equal(t, "the first CDI name", m.prepare(claims[0]), "sriovd.io/vf="+a)
	equal(t, "the second", m.prepare(claims[1]), "sriovd.io/vf="+b)
	specs, _ := filepath.Glob(m.Root + "/var/run/cdi/*.json")
	equal(t, "the specs", len(specs), 2)
	for _, path := range specs {
		text, err := os.ReadFile(path)
		kt.Must(t, err)
		mentions(t, string(text), `"PCIDEVICE_EXAMPLE_COM_NET=`+a+","+b+`"`, `"path":"/dev/vfio/vfio"`)
	}
	m.until("the status names the claim", func() bool { all := m.Status().Claims; return len(all) == 2 && all[0].Claim == m.namespace+"/two-0" })

	for i, c := range [][3]string{
		{resource, m.address("enp1s0", 2), "no longer offered through DRA"},
		{resource, "0000:99:00.1", "is gone"},
		{"example.com/old", a, "is now one of example.com/net, and was claimed as one of example.com/old"},
	} {
		_, refused := m.claim(fmt.Sprint("refused-", i), c[0], c[1])
		mentions(t, m.prepare(refused[0]), c[2])
	}

	// With no offer left and after a restart, kubelet must still be able to end the pod.
	m.configure("stale_after = '0s'", vfs(3))
	m.lists(0)
	m.StopDaemon()
	m.StartDaemon()
	m.register()
	kt.Must(t, errors.Join(m.manager.Unprepare(t.Context(), dra.DriverName, claims[0]), m.manager.Unprepare(t.Context(), dra.DriverName, claims[1])))
	specs, _ = filepath.Glob(m.Root + "/var/run/cdi/*")
	equal(t, "the specs that are left", len(specs), 0)
}

func TestPromiseInUseCoversAClaimWhosePodHasNotStarted(t *testing.T) {
	second := vfsOn("enp2s0", 2, claimable)
	m := newFleet(t).boot(vfs(2, claimable), second).withClaims()
	m.register()
	holder, claims := m.claim("holder", resource, m.address("enp1s0", 0))
	m.prepare(claims[0])
	held := claims[0]
	other, claims := m.claim("other", resource, m.address("enp2s0", 0))
	m.prepare(claims[0])
	m.passes(time.Minute)
	holder.guard()
	made := m.generation()

	m.configure(vfs(3, claimable), second)
	mentions(t, m.reaches(status.Draining, blockedByPDB), "holder")
	m.lists(2)
	late, claims := m.claim("late", resource, m.address("enp1s0", 1))
	mentions(t, m.prepare(claims[0]), "about to change")
	equal(t, "the VFs under the claim", m.generation(), made)
	holder.unguard()
	m.until("the holder is gone", holder.gone)
	kt.Must(t, m.manager.Unprepare(t.Context(), dra.DriverName, held))
	m.settles()
	equal(t, "which of holder, late and other are left", fmt.Sprint(!holder.gone(), !late.gone(), other.running()), "false false true")
	m.lists(5)
}

// A forced delete, or a watch that lags, shows no pod. A slow GPU driver keeps the devices out of kubelet's checkpoint.
func TestPromiseInUseCoversAPreparedClaimThatNothingElseShows(t *testing.T) {
	m := newFleet(t).boot(vfs(2, claimable)).withClaims()
	m.register()
	vf := m.address("enp1s0", 0)
	_, first := m.claim("first", resource, vf)
	m.prepare(first[0])
	first[0].DriverState = map[string]claimmanager.Devices{dra.DriverName: {}, "gpu.example.com": {}}
	kt.Must(t, m.manager.Record(first[0]))
	kt.Must(t, rig.Kubectl.CoreV1().Pods(m.namespace).Delete(t.Context(), "first", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	m.StopDaemon()
	m.StartDaemon()
	m.register()

	_, second := m.claim("second", resource, vf)
	mentions(t, m.prepare(second[0]), "first-0 still has VF "+vf)
	made := m.generation()
	m.configure(vfs(3, claimable))
	m.until("the drain waits for the claim", func() bool {
		s := m.Status()
		return s.Phase == status.Draining && strings.Contains(s.Message, "first")
	})
	equal(t, "the VFs under the claim", m.generation(), made)
	kt.Must(t, m.manager.Unprepare(t.Context(), dra.DriverName, first[0]))
	m.settles()
}

func TestADrainFindsTheClaimsOfAnotherDriver(t *testing.T) {
	m := newFleet(t).boot(vfs(2)).withClaims()
	kt.Must(t, rig.Apply(t.Context(), fmt.Appendf(nil, `---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s}, spec: {driver: other.example.com, nodeName: %[1]s, pool: {name: p, generation: 1, resourceSliceCount: 1},
 devices: [{name: nic-a, attributes: {resource.kubernetes.io/pciBusID: {string: %q}}}, {name: gpu-0}]}}`, m.Name, m.address("enp1s0", 0))))
	pods := map[string]pod{}
	for _, device := range []string{"nic-a", "gpu-0", strings.NewReplacer(":", "-", ".", "-").Replace(m.address("enp1s0", 1))} {
		started, claims := m.claim("with-"+device, resource, "unused")
		claims[0].DriverState = map[string]claimmanager.Devices{"other.example.com": {Devices: []claimmanager.Device{{PoolName: "p", DeviceName: device}}}}
		kt.Must(t, m.manager.Record(claims[0]))
		pods[device] = started
	}
	m.configure(vfs(3))
	m.settles()
	for device, p := range pods {
		equal(t, "the pod with "+device+" is gone", p.gone(), device != "gpu-0")
	}
}

func TestAMoveBetweenAllocatorsDrainsAndOffersEachVFOnce(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered)).withClaims()
	old := m.run("old", m.withVF("enp1s0", 0))
	m.configure(vfs(2, claimable))
	mentions(t, m.reaches(status.Verifying, status.NotAllocatable), "kubelet and the ResourceSlices have 0 of 2")
	m.register()
	m.settles()
	equal(t, "the plugin's pod is gone", old.gone(), true)
	m.until("the extended resource is gone", func() bool {
		m.passes(time.Minute)
		_, has := m.object().Status.Allocatable[resource]
		return !has && m.Devices().Allocatable()[resource] == 0
	})

	user, claims := m.claim("user", resource, m.address("enp1s0", 0))
	m.prepare(claims[0])
	m.configure(vfs(2, offered))
	m.until("the claim's pod is gone", user.gone)
	equal(t, "the plugin's VFs before kubelet has released the claim", m.Devices().Allocatable()[resource], 0)
	kt.Must(t, m.manager.Unprepare(t.Context(), dra.DriverName, claims[0]))
	m.until("both are the plugin's", func() bool { m.clock.Step(time.Second); return m.Devices().Allocatable()[resource] == 2 })
	equal(t, "the slices", len(m.slices()), 0)
	m.settles()
}

func TestARevertOfAMoveEvictsThePodOfAClaimThatWasPreparedMeanwhile(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered)).withClaims()
	m.changesWhileNotReady(vfs(2, claimable))
	m.register()
	late, claims := m.claim("late", resource, m.address("enp1s0", 0))
	equal(t, "the CDI name", m.prepare(claims[0]), "sriovd.io/vf="+m.address("enp1s0", 0))
	m.revertTo(vfs(2, offered))
	m.Kubelet().SetReady(true)
	m.until("the claim's pod is gone", late.gone)
	kt.Must(t, m.manager.Unprepare(t.Context(), dra.DriverName, claims[0]))
	m.until("both are the plugin's", func() bool { m.clock.Step(time.Second); return m.Devices().Allocatable()[resource] == 2 })
	m.settles()
}

func TestWithoutTheAPIAllElseGoesOnButNoVFLeavesThePlugin(t *testing.T) {
	unserved := kt.Interceptor(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.Path = strings.Replace(r.URL.Path, "resource.k8s.io/v1", "resource.k8s.io/v9", 1)
		return next.RoundTrip(r)
	})
	m := newFleet(t).bootWith(node.Options{WrapTransport: unserved.Wrap}, vfs(2, offered))
	m.configure(vfs(2, offered), vfsOn("enp2s0", 2, claimable))
	m.settles()
	m.says("does not serve resource.k8s.io/v1")

	o := m.Options()
	o.WrapTransport = unserved.Wrap
	settings, err := config.Parse(m.stored().Config)
	kt.Must(t, err)
	preview, err := daemon.Plan(t.Context(), o, settings, nil)
	kt.Must(t, err)
	mentions(t, strings.Join(preview.Warnings, "\n"), "does not serve resource.k8s.io/v1")

	m.configure("rollout.verify_timeout = '20s'", vfs(2, claimable), vfsOn("enp2s0", 2, claimable))
	m.reaches(status.Failed, status.VerifyTimeout)
	m.until("the plugin has them back", func() bool { return m.Devices().Allocatable()[resource] == 2 })
}
