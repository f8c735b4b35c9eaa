package daemon_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/node"
)

// stillWaitsAfterTheEdit checks that the operation, once aimed at the latest config, keeps its slot for a missing PF.
func (m *member) stillWaitsAfterTheEdit() {
	m.t.Helper()
	m.until("it has applied the edit", func() bool {
		op := m.stored().Operation
		return op == nil || (op.Hash == m.hash && op.Phase == status.Verifying)
	})
	m.passes(time.Minute)
	m.until("it names the PF", func() bool { return m.Status().Reason == status.PFMissing })
	equal(m.t, "phase", m.Status().Phase, status.Verifying)
	equal(m.t, "holds its slot", m.holdsSlot(), true)
}

func TestPromiseBudgetAnEditDoesNotExcuseAPFThatABootChangedOnAFullDisk(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.once("reboot", func(do func() error) error { m.Machine.SetDisk(sim.DiskFull); return do() })
	m.nextKubeletStart(func() { m.configure(noTrial, `rollout.health_check = ["/opt/absent"]`, vfs(3), argument("nosmt")) })
	m.StopDaemon()
	m.Machine.UnloadDriver("igb")
	m.Machine.SetDisk(sim.DiskHealthy)
	m.configure(vfs(4), argument("nosmt"))
	m.StartDaemon()
	m.stillWaitsAfterTheEdit()
	m.Machine.LoadDriver("igb")
	m.settles()
	equal(t, "VFs", m.vfCount(), 4)
}

func TestPromiseBudgetDroppingItsBlockExcusesAChangedPFThatWentOnlyAfterAFailure(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	for name, before := range map[string][]string{"applied before": {other, vfs(2)}, "new to sriovd": {other}} {
		t.Run(name, func(t *testing.T) {
			m := newFleet(t).boot(before...)
			m.configure(`rollout.health_check = ["/opt/absent"]`, other, vfs(3))
			m.reaches(status.Verifying, status.HealthCheck)
			m.Machine.Unplug("enp1s0")
			m.reaches(status.Verifying, status.PFMissing)
			m.configure(vfsOn("enp2s0", 2))
			m.says("enp1s0 (0000:01:00.0) has gone since this operation began")
			m.passes(time.Minute)
			if !m.holdsSlot() {
				t.Fatal("the slot was given back without the PF")
			}
			m.timesOut()
			m.reaches(status.Failed, status.VerifyTimeout)
			m.annotate("sriovd.io/retry", "now")
			m.until("it has given back the slot", func() bool { return !m.holdsSlot() })
		})
	}
}

func TestPromiseBudgetARevertDoesNotExcuseAPFThatWentAfterTheChange(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.changesWhileNotReady(vfs(3))
	m.Machine.UnloadDriver("igb")
	m.reaches(status.Verifying, status.PFMissing)
	m.Kubelet().SetReady(true)
	m.revertTo(vfs(2))
	m.passes(time.Minute)
	equal(t, "holds its slot", m.holdsSlot(), true)
	m.Machine.LoadDriver("igb")
	m.settles()
	equal(t, "VFs", m.vfCount(), 2)
}

func TestPromiseBudgetAnEditDoesNotExcuseAPFThatTheRebootLost(t *testing.T) {
	const brief = `boot.timeout = "5s"`
	other := vfsOn("enp2s0", 1)
	for name, before := range map[string][]string{"left as applied": {brief, other, vfs(3)}, "new to sriovd": {brief, other}} {
		t.Run(name, func(t *testing.T) {
			m := newFleet(t).boot(before...)
			m.once("reboot", func(do func() error) error { m.Machine.Unplug("enp1s0"); return do() })
			m.nextKubeletStart(func() { m.configure(brief, other, vfs(3), argument("nosmt")) })
			m.reaches(status.Verifying, status.PFMissing)
			m.configure(brief, vfsOn("enp2s0", 2), vfs(4), argument("nosmt"))
			m.stillWaitsAfterTheEdit()
			m.says("enp1s0 (0000:01:00.0)")
			m.Machine.Replug("enp1s0")
			m.settles()
			equal(t, "VFs", m.vfCount(), 4)
		})
	}
}

func TestPromiseBudgetAnEditDoesNotExcuseAnotherToolsVFsThatTheRebootLost(t *testing.T) {
	const brief = `boot.timeout = "5s"`
	const theirs = "[[pf]]\nname = \"theirs\"\nmatch.names = [\"enp1s0\"]\n[[pf.vfs]]\nrange = \"0-1\"\nvlan = 5"
	m := newFleet(t).boot(brief, vfsOn("enp2s0", 1))
	m.Machine.CreateVFs("enp1s0", 2)
	m.configure(brief, vfsOn("enp2s0", 1), theirs)
	m.settles()
	m.nextKubeletStart(func() { m.configure(brief, vfsOn("enp2s0", 1), theirs, argument("nosmt")) })
	m.reaches(status.Verifying, status.PFMissing)
	m.configure(brief, vfsOn("enp2s0", 2), theirs, argument("nosmt"))
	m.stillWaitsAfterTheEdit()
	m.Machine.CreateVFs("enp1s0", 2)
	m.settles()
}

func TestPromiseBudgetARevertThatFailsOverALostPFStaysFailed(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).boot(other)
	m.configure(`rollout.health_check = ["/opt/absent"]`, other, vfs(3))
	m.reaches(status.Verifying, status.HealthCheck)
	m.Machine.Unplug("enp1s0")
	m.reaches(status.Verifying, status.PFMissing)
	m.configure(other)
	m.says("has gone since this operation began")
	m.until("it rolls back", func() bool { m.clock.Step(time.Minute); return strings.Contains(m.log.String(), "rolling back") })
	m.until("the rollback is verified", func() bool { op := m.stored().Operation; return op == nil || op.Failure == nil || op.Failure.Recovered })
	m.passes(time.Minute)
	equal(t, "phase", m.Status().Phase, status.Failed)
	equal(t, "holds its slot", m.holdsSlot(), true)
	m.annotate("sriovd.io/retry", "now")
	m.until("it has given back the slot", func() bool { return !m.holdsSlot() })
}

// bootsWithoutACard makes an edit whose reboot loses enp1s0, and returns the reason that the node then settles on.
func (m *member) bootsWithoutACard(edit ...string) status.Reason {
	m.t.Helper()
	m.once("reboot", func(do func() error) error { m.Machine.Unplug("enp1s0"); return do() })
	m.nextKubeletStart(func() { m.configure(append(edit, argument("vfio-pci.ids=8086:10c9"))...) })
	var reason status.Reason
	m.until("it has come to a verdict", func() bool {
		reason = m.Status().Reason
		return reason == status.PFMissing || reason == status.HealthCheck || reason == status.Configured
	})
	return reason
}

func TestOneEditMayDropABlockAndBootWithoutItsCard(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).boot(other, vfs(2))
	equal(t, "reason", m.bootsWithoutACard(other), status.Configured)
	equal(t, "reboots", m.RebootsAsked(), 1)
}

func TestAnEditAfterAFailureMayDropABlockAndBootWithoutItsCard(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).boot(other, vfs(2))
	const failing = `rollout.health_check = ["/opt/absent"]`
	m.configure(failing, other, vfs(3))
	m.reaches(status.Verifying, status.HealthCheck)
	m.timesOut()
	m.says("the rollback is not verified yet")
	equal(t, "reason", m.bootsWithoutACard(failing, other), status.HealthCheck)
}

func (f *fleet) bootAndLoseTheLabel(lines ...string) *member {
	m := f.bootSelected(lines...)
	m.setMeta("labels", "fast", "")
	m.says("has lost the label")
	return m
}

func TestPromiseBudgetALostLabelDoesNotExcuseAPFThatTheRebootLost(t *testing.T) {
	other, selected := vfsOn("enp2s0", 1), vfs(2, `node_selector = "fast"`)
	m := newFleet(t).bootAndLoseTheLabel(other, selected)
	equal(t, "reason", m.bootsWithoutACard(other, selected), status.PFMissing)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestPromiseBudgetALostLabelDoesNotExcuseAPFWhoseBlockWasNeverApplied(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).bootAndLoseTheLabel(other, `node_selector = "fast"`)
	equal(t, "reason", m.bootsWithoutACard(other, vfs(2, `node_selector = "fast"`)), status.PFMissing)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestPromiseMissingIsNotZeroALostLabelMakesNoRebootExpectACard(t *testing.T) {
	other, unselected := vfsOn("enp2s0", 1), vfs(2, `node_selector = "!fast"`)
	m := newFleet(t).bootAndLoseTheLabel(other, unselected)
	equal(t, "reason", m.bootsWithoutACard(other, unselected), status.Configured)
}

func TestPromiseBudgetALostLabelDoesNotExcuseAPFThatAnotherBlockAsksFor(t *testing.T) {
	const unselected = "[[pf]]\nname = \"slow\"\nmatch.names = [\"enp1s0\"]\nnode_selector = \"!fast\"\nmtu = 1400"
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).bootAndLoseTheLabel(other, vfs(2), unselected)
	equal(t, "reason", m.bootsWithoutACard(other, vfs(2), unselected), status.PFMissing)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestPromiseBudgetAPFThatGoesAfterItWasRestoredIsWaitedFor(t *testing.T) {
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).boot(other)
	m.changesWhileNotReady(other, vfs(3))
	m.configure(other)
	m.until("it is restored", func() bool { return m.vfCount() == 0 })
	m.reaches(status.Verifying, status.NodeNotReady)
	m.Machine.Unplug("enp1s0")
	m.Kubelet().SetReady(true)
	m.reaches(status.Verifying, status.PFMissing)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestARollbackUncordonsWithoutALostPFThatWasNeverApplied(t *testing.T) {
	m := newFleet(t).boot(vfsOn("enp2s0", 1))
	m.changesWhileNotReady(vfsOn("enp2s0", 2), vfs(3))
	m.Machine.Unplug("enp1s0")
	m.Kubelet().SetReady(true)
	m.reaches(status.Verifying, status.PFMissing)
	m.timesOut()
	m.says("; rolled back")
	equal(t, "cordoned", m.cordoned(), false)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestAPFThatWasExcusedStaysSoThroughAnotherEdit(t *testing.T) {
	m := newFleet(t).boot(vfs(2), vfsOn("enp2s0", 1))
	m.changesWhileNotReady(vfs(3), vfsOn("enp2s0", 1))
	m.Machine.Unplug("enp1s0")
	m.Kubelet().SetReady(true)
	m.timesOut()
	m.reaches(status.Failed, status.VerifyTimeout)
	m.configure(`rollout.health_check = ["/opt/absent"]`, vfsOn("enp2s0", 2))
	m.reaches(status.Verifying, status.HealthCheck)
	m.configure(vfsOn("enp2s0", 4))
	m.until("it has given back the slot", func() bool { return !m.holdsSlot() })
}

func TestACardThatTheRebootMovesIsNotLost(t *testing.T) {
	const mac = "02:00:00:00:00:aa"
	m := newFleet(t).bootWith(node.Options{Machine: sim.Config{Cards: []sim.Card{{MAC: mac}}}}, vfs(2))
	m.once("reboot", func(do func() error) error {
		m.Machine.RenamePF("enp1s0", "former")
		m.Machine.Unplug("former")
		m.Machine.AddCard(sim.Card{Address: "0000:09:00.0", Name: "enp1s0", MAC: mac})
		return do()
	})
	m.configure(vfs(3), argument("pci=assign-busses"))
	m.settles()
	equal(t, "VFs", len(m.Machine.PF("0000:09:00.0").VFs), 3)
}
