package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/internal/configmap"
	"github.com/sriovd/sriovd/internal/export"
	"github.com/sriovd/sriovd/internal/nodelabel"
	"github.com/sriovd/sriovd/kube/drain"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

func (m *member) record() *configmap.ConfigMap {
	object, err := configmap.Get(m.t.Context(), m.admin().API, export.RecordsNamespace(m.namespace), m.Name)
	kt.Must(m.t, err)
	return object
}

// stillHas checks that a record has not been written again, and shows what differs if it has.
func (m *member) stillHas(earlier *configmap.ConfigMap, after string) {
	m.t.Helper()
	if now := m.record(); now.Metadata.ResourceVersion != earlier.Metadata.ResourceVersion {
		m.t.Fatalf("the record was written again after %s; what has not changed back:\n%s", after, cmp.Diff(m.recordText(earlier), m.recordText(now)))
	}
}

func (m *member) recordText(object *configmap.ConfigMap) string {
	record, err := export.Decode(object.BinaryData[export.RecordKey])
	kt.Must(m.t, err)
	text, err := json.MarshalIndent(record, "", " ")
	kt.Must(m.t, err)
	return string(text)
}

func TestARecordIsWrittenOnlyWhenItChanges(t *testing.T) {
	f := newFleet(t)
	const check = `rollout.health_check = ["true", "hunter2"]`
	m := f.add(node.Options{}, check, vfs(2, offered, "vlan = 7"))
	m.Machine.Install("true", func(context.Context, ...string) ([]byte, error) { return nil, nil })
	m.PowerOn()
	m.settles()
	if text := m.log.String(); strings.Contains(text, "record") || strings.Contains(text, "forbidden") {
		t.Errorf("without the RBAC, it is not quiet:\n%s", text)
	}
	f.grantFleet()
	m.until("it has published", func() bool { m.passes(6 * time.Minute); return m.record().Exists() })
	first := m.record()
	record, err := export.Decode(first.BinaryData[export.RecordKey])
	kt.Must(t, err)
	mentions(t, record.Node.Local[0].Text, `"health_check"="hidden"`)

	user := m.run("user", m.withVF("enp1s0", 1))
	m.passes(2 * time.Hour)
	m.StopDaemon()
	m.StartDaemon()
	m.passes(2 * time.Hour)
	user.remove()
	m.until("the pod is gone", user.gone)
	m.setMeta("labels", "zone", "a")
	m.passes(2 * time.Hour)
	m.stillHas(first, "a pod, a restart and a label")

	m.configure(check, vfs(3, offered))
	m.settles()
	record, err = export.Decode(m.record().BinaryData[export.RecordKey])
	kt.Must(t, err)
	equal(t, "the VFs in the record", len(record.PFs[0].VFs), 3)
}

// listsLinks calls a function once the links have been listed, which is early in each look at the host.
type listsLinks struct {
	daemon.Machine
	then func()
}

func (m listsLinks) Links() ([]kernel.Link, error) {
	defer m.then()
	return m.Machine.Links()
}

func TestARecordIsNotWrittenForAVFThatMovesDuringTheLook(t *testing.T) {
	f := newFleet(t)
	f.grantFleet()
	// A node reads its record just before it looks at the host for a new one.
	var move, due atomic.Pointer[func()]
	m := f.bootWith(node.Options{
		WrapTransport: kt.Interceptor(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, export.RecordsNamespace(f.namespace)) {
				due.Store(move.Swap(nil))
			}
			return next.RoundTrip(r)
		}).Wrap,
		WrapMachine: func(machine daemon.Machine) daemon.Machine {
			return listsLinks{machine, func() {
				if do := due.Swap(nil); do != nil {
					(*do)()
				}
			}}
		},
	}, vfs(2, offered, "mtu = 1400"))
	first := m.record()
	during := func(do func()) {
		move.Store(&do)
		m.passes(2 * time.Hour)
		equal(t, "the VF has moved", move.Load() == nil && due.Load() == nil, true)
	}
	during(func() { equal(t, "taking the VF", m.Machine.HoldVF("enp1s0", 1, sim.Holder{Pod: "user"}), nil) })
	m.stillHas(first, "a pod took a VF")
	during(func() { m.Machine.ReleaseVF("enp1s0", 1) })
	m.stillHas(first, "a pod freed a VF")
}

func TestAForecastSaysWhichEvictionsAreCertain(t *testing.T) {
	f := newFleet(t)
	f.grantFleet()
	m := f.boot(vfs(2, offered), vfsOn("enp2s0", 2, offered))
	noted := func(p *corev1.Pod) {
		p.Annotations["k8s.v1.cni.cncf.io/network-status"] = fmt.Sprintf(`[{}, {"device-info": {"pci": {"pci-address": %q}}}]`, p.Annotations[node.DevicesAnnotation])
	}
	m.run("first", m.withVF("enp1s0", 0), noted)
	m.run("second", m.withVF("enp2s0", 0), noted)
	m.run("unnoted", m.withVF("enp2s0", 1))
	pods, err := drain.PodsByNode(t.Context(), f.admin().API, func(name string) bool { return name == m.Name })
	kt.Must(t, err)
	record, err := export.Decode(m.record().BinaryData[export.RecordKey])
	kt.Must(t, err)
	settings, err := config.Parse([]config.Source{{Name: "new", Text: m.toml([]string{vfs(3, offered), vfsOn("enp2s0", 2, offered)})}})
	kt.Must(t, err)
	forecast := daemon.Foretell(record.Export, settings, nil, pods[m.Name], time.Now())
	equal(t, "the pods that go, and that may", fmt.Sprint(forecast.Evicts, forecast.MayEvict), fmt.Sprintf("[%s/first] [%[1]s/unnoted]", f.namespace))
}

func TestOnlyAResetRemovesTheLabelsAndNoneFeedsBack(t *testing.T) {
	f := newFleet(t)
	f.grantFleet()
	labels := func(m *member) string {
		return m.object().Labels[nodelabel.Capable] + "," + m.object().Labels[nodelabel.Configured]
	}
	m := f.boot(vfs(2), vfsOn("enp2s0", 2, "node_selector = 'sriovd.io/configured'"))
	equal(t, "the labels", labels(m), "true,true")
	m.passes(time.Minute)
	m.says("does not see its own label")
	equal(t, "the VFs of the block that selects on one", len(m.Machine.PF("enp2s0").VFs), 0)

	m.configure("rollout.require_approval = 'live'", vfs(3))
	m.says("needs approval")
	equal(t, "the labels under a config that is not applied", labels(m), "true,true")

	m.StopDaemon()
	_, err := daemon.Reset(t.Context(), m.Options(), true)
	kt.Must(t, err)
	equal(t, "the labels after a reset", labels(m), ",")
	equal(t, "a record is left", m.record().Exists(), false)

	theirs := f.bootWith(node.Options{Labels: map[string]string{nodelabel.Capable: "yes"}}, vfs(2, "node_selector = 'sriovd.io/capable=yes'"))
	theirs.until("an admin's own label of that name selects", func() bool { return theirs.vfCount() == 2 })
	equal(t, "its labels", labels(theirs), "yes,true")
}

func TestVFMetricsAreReadAtEachScrape(t *testing.T) {
	f := newFleet(t)
	port, err := cluster.ReservePort()
	kt.Must(t, err)
	defer port.Release()
	scrape := func() string {
		reply, err := http.Get("http://" + port.Addr() + "/metrics")
		kt.Must(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		kt.Must(t, err)
		return string(text)
	}
	listen := fmt.Sprintf("metrics.listen = %q", port.Addr())
	m := f.bootWith(onICE(), listen, vfs(2, offered))
	equal(t, "VFs without the switch", strings.Contains(scrape(), "sriovd_vf_"), false)
	m.configure(listen, "metrics.per_vf = true", vfs(2, offered))
	m.settles()
	m.run("radio", m.withVF("enp1s0", 1))
	equal(t, "counters that are all zero", strings.Contains(scrape(), "_bytes_total"), false)
	m.Machine.SetTraffic("enp1s0", 1, kernel.Traffic{RxBytes: 1500, TxDropped: 3})
	labels := fmt.Sprintf(`{namespace=%q,pci=%q,pf="enp1s0",pod="radio",resource=%q,vf="1"}`, f.namespace, m.Machine.PF("enp1s0").VFs[1].Address, resource)
	mentions(t, scrape(), "sriovd_vf_receive_bytes_total"+labels+" 1500", "sriovd_vf_transmit_drops_total"+labels+" 3")
}
