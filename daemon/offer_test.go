package daemon_test

import (
	"net"
	"testing"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

func TestAnotherPluginIsRestartedOnlyAfterVFsChanged(t *testing.T) {
	settings := "device_plugin.builtin = false\ndevice_plugin.restart_pods = \"app=plugin\""
	m := newFleet(t).boot(settings, vfs(2))
	plugin := m.run("plugin", ofDaemonSet)
	m.configure(settings, vfs(2, "[[pf.vfs]]", "vlan = 3"))
	m.settles()
	equal(t, "it runs after a VLAN change", plugin.running(), true)
	m.configure(settings, vfs(3, "[[pf.vfs]]", "vlan = 3"))
	m.settles()
	equal(t, "it runs after a new count", plugin.running(), false)
}

func TestVFsThatAreGoneAreUnhealthyEvenWhilePaused(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered))
	m.annotate("sriovd.io/paused", "true")
	m.configure(vfs(3, offered))
	m.reaches(status.Waiting, status.Paused)
	m.RestartKubelet()
	m.until("it has registered again", func() bool { return m.Devices().Allocatable()[resource] == 2 })
	m.Machine.UnloadDriver("igb")
	m.until("they are unhealthy", func() bool { return m.Devices().Allocatable()[resource] == 0 })
	equal(t, "capacity", m.Devices().Capacity()[resource], 2)
}

func TestVerifyingWaitsUntilTheResourcesAreAllocatable(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered))
	m.once("sriov_numvfs", func(do func() error) error { m.Devices().Stop(); return do() })
	m.configure(vfs(3, offered))
	mentions(t, m.reaches(status.Verifying, status.NotAllocatable), "of 3 "+resource)
	equal(t, "cordoned and holding", m.cordoned() && m.holdsSlot(), true)
	kt.Must(t, m.Devices().Start())
	m.settles()
}

func TestKubeletLearnsTheNUMANodeUnlessThatIsExcluded(t *testing.T) {
	cards := []sim.Card{{NUMANode: new(1)}, {NUMANode: new(1)}}
	m := newFleet(t).bootWith(node.Options{Machine: sim.Config{Cards: cards}}, vfs(1, offered), vfsOn("enp2s0", 1, offered, "exclude_topology = true"))
	m.until("the VFs are on offer", func() bool { return m.Devices().Allocatable()[resource] == 2 })
	equal(t, "the first VF's", m.Devices().NUMANode(resource, m.Machine.PF("enp1s0").VFs[0].Address), 1)
	equal(t, "the excluded VF's", m.Devices().NUMANode(resource, m.Machine.PF("enp2s0").VFs[0].Address), -1)
}

func TestPromiseSaysWhyAnotherPluginOffersTheSameResource(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered))
	rival, err := net.Listen("unix", m.Root+"/var/lib/kubelet/device-plugins/example.com_net.sock")
	kt.Must(t, err)
	defer rival.Close()
	m.says(resource + " is also offered by another plugin")
}
