package daemon_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/node"
)

func TestPromiseTakesEffectAnArgumentThatTheKernelIgnoresFailsTheChange(t *testing.T) {
	for _, arg := range []string{"isolcpus=2-3", "nohz_full=2-3", "nosmt", "hugepages=64"} {
		t.Run(arg, func(t *testing.T) {
			m := newFleet(t).boot(vfs(2))
			m.Machine.IgnoreArguments(arg)
			m.configure(vfs(2), argument(arg))
			m.says("rolled back")
			m.reaches(status.Failed, status.NoEffect)
			equal(t, "runs or will boot with it", m.runsWith(arg) || m.willBootWith(arg), false)
			equal(t, "holds its slot", m.holdsSlot(), true)
		})
	}
}

func TestPromiseTakesEffectAShortfallOfHugePagesGivesBothNumbers(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.Machine.LimitHugePages("2M", 10)
	m.configure(vfs(2), argument("hugepages=64"))
	mentions(t, m.reaches(status.Failed, status.NoEffect), "64", "20")
}

func TestPromiseTakesEffectOnASettledNodeAShortfallIsAWarning(t *testing.T) {
	m := newFleet(t).boot(vfs(2), argument("hugepages=64"))
	m.Machine.LimitHugePages("2M", 10)
	m.nextKubeletStart(m.Reboot)
	m.settles()
	m.says("64")
	m.passes(24 * time.Hour)
	m.settles()
	equal(t, "reboots", m.RebootsAsked(), 1)
}

// misspeltForAVF passes the plan as long as the PF has no VF to check it against.
const misspeltForAVF = "ethtool.features.rx-checksun = true"

func onICE() node.Options { return node.Options{Machine: sim.Config{Cards: sim.Cards(sim.ICE, 1)}} }

func TestPromiseTakesEffectASettingThatNewVFsLackFailsTheChange(t *testing.T) {
	m := newFleet(t).bootWith(onICE(), vfs(0))
	m.configure(vfs(2, offered, misspeltForAVF))
	m.says("; rolled back")
	mentions(t, m.reaches(status.Failed, status.StepRefused), "rx-checksun")
	equal(t, "the VFs were offered", strings.Contains(m.log.String(), "Registered"), false)
	equal(t, "VFs", m.vfCount(), 0)
	equal(t, "holds its slot", m.holdsSlot(), true)
	m.configure(vfs(2, offered))
	m.settles()
}

func TestPromiseTakesEffectASettingThatNewVFsLackEndsABoot(t *testing.T) {
	const latest, hold = `boot.apply = "latest"`, `boot.on_failure = "hold"`
	bad := vfs(2, offered, misspeltForAVF)
	t.Run("a first boot keeps what works", func(t *testing.T) {
		m := newFleet(t).add(onICE(), bad)
		equal(t, "VFs", len(m.nextKubeletStart(m.PowerOn).PFs[0].VFs), 2)
		mentions(t, m.reaches(status.Failed, status.StepRefused), "rx-checksun")
		equal(t, "the VFs were removed again", strings.Contains(m.log.String(), "num_vfs 2 -> 0"), false)
		m.retry()
		m.says("; rolled back")
		mentions(t, m.reaches(status.Failed, status.StepRefused), "rx-checksun")
		m.configure(vfs(2, offered))
		m.settles()
	})
	t.Run("a held boot waits for an edit", func(t *testing.T) {
		m := newFleet(t).add(onICE(), hold, bad)
		m.PowerOn()
		mentions(t, m.reaches(status.Failed, status.BootHeld), "rx-checksun")
		equal(t, "VFs", len(m.nextKubeletStart(func() { m.configure(hold, vfs(2, offered)) }).PFs[0].VFs), 2)
		m.settles()
	})
	t.Run("a later boot rolls back", func(t *testing.T) {
		m := newFleet(t).bootWith(onICE(), latest, vfs(0))
		m.annotate("sriovd.io/paused", "true")
		m.configure(latest, bad)
		m.reaches(status.Waiting, status.Paused)
		equal(t, "VFs", len(m.nextKubeletStart(m.Reboot).PFs[0].VFs), 0)
		mentions(t, m.reaches(status.Failed, status.StepRefused), "rx-checksun")
	})
}
