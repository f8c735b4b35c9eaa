package daemon_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

// apply is `sriovd apply`.
func (m *member) apply() error {
	sources, err := config.Read(m.ConfigPath(), config.ReadOptions{})
	kt.Must(m.t, err)
	settings, err := config.Parse(sources)
	kt.Must(m.t, err)
	_, err = daemon.Apply(m.t.Context(), m.Options(), settings, sources)
	return err
}

func TestApplySelectsByTheNodesPresentLabels(t *testing.T) {
	m := newFleet(t).boot(vfs(2, `node_selector = "role=du"`))
	m.StopDaemon()
	m.setMeta("labels", "role", "du")
	kt.Must(t, m.apply())
	equal(t, "VFs", m.vfCount(), 2)
}

func TestResetSaysWhatItCouldNotDoAndForgetsNothing(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.run("db").guard()
	m.configure(vfs(2), argument("iommu=pt"))
	m.reaches(status.Draining, blockedByPDB)
	m.StopDaemon()
	reset := func(keepHost bool) string {
		_, err := daemon.Reset(t.Context(), m.Options(), keepHost)
		return fmt.Sprint(err)
	}

	m.Machine.SetDisk(sim.DiskReadOnly)
	for _, keepHost := range []bool{true, false} {
		mentions(t, reset(keepHost), "the slot is kept", "sriovd fleet release --force "+m.Name)
	}
	m.Machine.SetDisk(sim.DiskHealthy)
	kt.Must(t, os.Remove(m.KubeconfigPath()))
	mentions(t, reset(true), "sriovd fleet release --force", "-n "+m.namespace, "sriovd.io/cordoned-")
	equal(t, "holds its slot", m.holdsSlot(), true)

	kt.Must(t, m.WriteKubeconfig(cluster.KubeconfigOptions{}))
	m.Machine.UnloadDriver("igb")
	mentions(t, reset(false), "not everything could be undone")
	equal(t, "there is a journal", m.Machine.Exists(journal.Path), true)
	equal(t, "staged, cordoned or holding", m.willBootWith("iommu=pt") || m.cordoned() || m.holdsSlot(), false)
}

func TestResetGivesEverythingBack(t *testing.T) {
	m := newFleet(t).boot(vfs(2, offered))
	db := m.run("db", m.withVF("enp1s0", 0)).guard()
	m.configure(vfs(3, offered), argument("iommu=pt"))
	m.reaches(status.Draining, blockedByPDB)
	m.StopDaemon()
	_, err := daemon.Reset(t.Context(), m.Options(), true)
	kt.Must(t, err)
	equal(t, "staged, cordoned or holding", m.willBootWith("iommu=pt") || m.cordoned() || m.holdsSlot(), false)
	equal(t, "the status on the Node", m.published().Phase, "")

	if _, err = daemon.Reset(t.Context(), m.Options(), false); err == nil || m.vfCount() != 2 {
		t.Errorf("with a VF in use, reset gave %v and left %d VFs", err, m.vfCount())
	}
	db.remove()
	m.until("the VF is free", func() bool { _, err := daemon.Reset(t.Context(), m.Options(), false); return err == nil })
	equal(t, "VFs", m.vfCount(), 0)
	equal(t, "there is a journal", m.Machine.Exists(journal.Path), false)
}
