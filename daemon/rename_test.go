package daemon_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

// reloadUnderBusyUdev brings the first PF back as eth0, with udev yet to get to it.
func (m *member) reloadUnderBusyUdev() error {
	m.Machine.UnloadDriver("igb")
	m.Machine.RenamePF("0000:01:00.0", "eth0")
	defer m.Machine.LoadDriver("igb")
	return m.Machine.ReplaceFile("/run/udev/queue", nil, 0o644)
}

// leavesEth0Down goes by the daemon's clock, so that a slow test is not taken for a hasty daemon.
func (m *member) leavesEth0Down(start func()) {
	m.t.Helper()
	since := m.clock.Now()
	start()
	up := func() bool {
		return slices.ContainsFunc(m.Machine.PFs(), func(pf sim.PFState) bool { return pf.Name == "eth0" && pf.Up })
	}
	m.until("it waits for udev", func() bool { return strings.Contains(m.Status().Message, "udev may yet rename eth0") || up() })
	if up() && m.clock.Since(since) < 30*time.Second {
		m.t.Fatal("eth0 was raised while udev was busy")
	}
}

func TestABootLeavesAPFDownUntilUdevHasNamedIt(t *testing.T) {
	m := newFleet(t).boot(`boot.timeout = "1h"`, vfs(2))
	m.once("lock", func(do func() error) error { return errors.Join(m.reloadUnderBusyUdev(), do()) })
	start := m.nextKubeletStart(func() {
		m.leavesEth0Down(m.Reboot)
		m.Machine.RenamePF("eth0", "enp1s0")
	})
	equal(t, "VFs", len(start.PFs[0].VFs), 2)
}

func TestARepairWaitsForUdevButNotForEver(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.leavesEth0Down(func() { kt.Must(t, m.reloadUnderBusyUdev()) })
	m.clock.Step(time.Minute)
	m.until("it has its VFs", func() bool { return len(m.Machine.PF("eth0").VFs) == 2 })
}

func TestAnOperationLeavesAPFDownUntilUdevHasNamedIt(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.goNotReady()
	m.configure(vfs(3))
	m.reaches(status.Verifying, status.NodeNotReady)
	m.StopDaemon()
	kt.Must(t, m.reloadUnderBusyUdev())
	m.configure(vfs(2))
	m.leavesEth0Down(m.StartDaemon)
	m.Machine.RenamePF("eth0", "enp1s0")
	m.Kubelet().SetReady(true)
	m.settles()
	equal(t, "VFs", m.vfCount(), 2)
}
