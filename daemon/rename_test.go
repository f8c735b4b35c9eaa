package daemon_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

// reloadUnderBusyUdev brings the first PF back as eth0, with udev yet to get to it.
func (m *member) reloadUnderBusyUdev() error {
	m.Machine.UnloadDriver("igb")
	m.Machine.RenamePF("0000:01:00.0", "eth0")
	defer m.Machine.LoadDriver("igb")
	return m.Machine.ReplaceFile("/run/udev/queue", nil, 0o644)
}

func (m *member) leavesEth0Down() {
	m.t.Helper()
	m.says("udev may yet rename eth0")
	equal(m.t, "up", m.Machine.PF("eth0").Up, false)
}

func TestABootLeavesAPFDownUntilUdevHasNamedIt(t *testing.T) {
	m := newFleet(t).boot(`boot.timeout = "1h"`, vfs(2))
	m.once("lock", func(do func() error) error { return errors.Join(m.reloadUnderBusyUdev(), do()) })
	start := m.nextKubeletStart(func() {
		m.Reboot()
		m.leavesEth0Down()
		m.Machine.RenamePF("eth0", "enp1s0")
	})
	equal(t, "VFs", len(start.PFs[0].VFs), 2)
}

func TestARepairWaitsForUdevButNotForEver(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	kt.Must(t, m.reloadUnderBusyUdev())
	m.leavesEth0Down()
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
	m.StartDaemon()
	m.leavesEth0Down()
	equal(t, "phase", m.Status().Phase, status.Applying)
	m.Machine.RenamePF("eth0", "enp1s0")
	m.Kubelet().SetReady(true)
	m.settles()
	equal(t, "VFs", m.vfCount(), 2)
}
