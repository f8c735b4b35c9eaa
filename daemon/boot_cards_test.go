package daemon_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/node"
)

// A boot ends however its cards change under it, and does not fail for what passes.

const patientBoot = `boot.timeout = "1h"`

// bootsWithACardThatDropsOut takes the first PF away at each write of its count, and brings it back once it is missed.
func (m *member) bootsWithACardThatDropsOut(start func(), answer error) {
	m.t.Helper()
	var drops atomic.Int32
	m.SetHook(func(effect string, do func() error) error {
		if !strings.Contains(effect, "sriov_numvfs") {
			return do()
		}
		m.Machine.Unplug("enp1s0")
		drops.Add(1)
		return answer
	})
	starts, returns := len(m.KubeletStarts()), int32(0)
	start()
	m.until("kubelet starts", func() bool {
		if m.Status().Reason == status.PFMissing && returns < drops.Load() {
			m.passes(time.Second)
			returns++
			m.Machine.Replug("enp1s0")
		}
		if returns > 20 {
			m.t.Fatal("it tries for ever")
		}
		return len(m.KubeletStarts()) > starts
	})
	mentions(m.t, m.log.String(), "letting kubelet start, although 0000:01:00.0 is not set up after 10 tries")
}

func TestPromiseBeforeKubeletACardThatDropsOutWheneverItGetsVFsIsGivenUp(t *testing.T) {
	for name, answer := range map[string]error{"the write fails": syscall.EIO, "the write succeeds": nil} {
		t.Run(name+" in a first boot", func(t *testing.T) {
			m := newFleet(t).add(node.Options{}, patientBoot, vfs(2, "match.count = 1"))
			m.bootsWithACardThatDropsOut(m.PowerOn, answer)
			m.reaches(status.Failed, status.StepRefused)
		})
		t.Run(name+" in a later boot", func(t *testing.T) {
			m := newFleet(t).boot(patientBoot, vfs(2))
			m.bootsWithACardThatDropsOut(m.Reboot, answer)
			m.SetHook(nil)
			m.Machine.Replug("enp1s0")
			m.hurries("the VFs are back", func() bool { return m.vfCount() == 2 })
		})
	}
}

func TestPromiseBeforeKubeletManyPFsThatEachChangeOnceAreNoFailure(t *testing.T) {
	const cards = 12
	m := newFleet(t).add(node.Options{Machine: sim.Config{Cards: sim.Cards(sim.IGB, cards)}},
		patientBoot, "[[pf]]\nname = \"all\"\nmatch.driver = \"igb\"\nmtu = 9000", offered)
	m.PowerOn()
	for card := 1; card <= cards; card++ {
		name := fmt.Sprintf("enp%ds0", card)
		m.says("kubelet waits, because " + name)
		m.Machine.CreateVFs(name, 2)
	}
	m.settles()
	m.offersHealthy(2 * cards)
}

func TestPromiseBeforeKubeletAnMTUThatDipsWhileABondIsMadeIsNoFailure(t *testing.T) {
	m := newFleet(t).add(twoPorts(sim.Card{Model: sim.MLX5}), patientBoot, bothPorts(`lag = "bond0"`, "num_vfs = 2", offered, "mtu = 9000"))
	push := func(mtu int) { m.Machine.PushMTU("enp1s0", mtu); m.Machine.PushMTU("enp1s1", mtu) }
	m.StopDaemon()
	m.PowerOn()
	push(9000)
	m.StartDaemon()
	m.says("have the network manager make that bond")
	push(1500)
	m.nextKubeletStart(func() { m.Machine.MakeBond("bond0", "enp1s0", "enp1s1") })
	push(9000)
	m.hurries("the VFs have their MTU", func() bool { vfs := m.Machine.PF("enp1s1").VFs; return len(vfs) == 2 && vfs[1].MTU == 9000 })
	m.settles()
	m.offersHealthy(4)
}
