package daemon_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

// nextKubeletStart does something that leads to a start of kubelet, and returns how the machine stood then.
func (m *member) nextKubeletStart(cause func()) node.KubeletStart {
	m.t.Helper()
	before := len(m.KubeletStarts())
	cause()
	m.until("kubelet starts", func() bool { return len(m.KubeletStarts()) > before })
	return m.KubeletStarts()[before]
}

func TestPromiseBeforeKubeletAFirstBootRebootsOnceForItsArguments(t *testing.T) {
	m := newFleet(t).add(node.Options{Machine: sim.Config{IOMMU: sim.IOMMUWithArgument}},
		vfs(3, "[[pf.vfs]]", `range = "2"`, `driver = "vfio-pci"`), argument("iommu=pt"))
	start := m.nextKubeletStart(m.PowerOn)
	mentions(t, start.Cmdline, "iommu=pt", "intel_iommu=on")
	if vfs := start.PFs[0].VFs; len(vfs) != 3 || vfs[2].Driver != "vfio-pci" {
		t.Errorf("kubelet started with the VFs %+v", vfs)
	}
	m.settles()
	equal(t, "reboots", m.RebootsAsked(), 1)
}

func TestPromiseBeforeKubeletWithNoAPIServerNoValidConfigAndAReadOnlyDisk(t *testing.T) {
	m, proxy := newFleet(t).bootBehindProxy(node.Options{Labels: map[string]string{"fast": "yes"}},
		vfs(2, `node_selector = "fast"`), "[[kernel]]", `name = "k"`, `sysctls = { "vm.max_map_count" = 99999 }`)
	m.until("the label has selected the block", func() bool { return m.vfCount() == 2 && m.Status().Reason == status.Configured })
	kt.Must(t, proxy.Set(cluster.Hang))
	kt.Must(t, m.WriteConfig("[[pf"))
	m.Machine.SetDisk(sim.DiskReadOnly)
	equal(t, "VFs", len(m.nextKubeletStart(m.PowerCut).PFs[0].VFs), 2)
	equal(t, "sysctl", m.Machine.Sysctl("vm.max_map_count"), "99999")
}

func TestPromiseBeforeKubeletACrashDuringBootDoesNotReleaseIt(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	crashed := m.once("sriov_numvfs", func(func() error) error { m.KillDaemon(); return sim.ErrKilled })
	equal(t, "VFs", len(m.nextKubeletStart(m.Reboot).PFs[0].VFs), 2)
	equal(t, "crashed", crashed(), true)
}

func TestPromiseBeforeKubeletASlowSystemdDoesNotReleaseIt(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	// A live node would not repair under a pause, so only a boot makes these VFs.
	m.annotate("sriovd.io/paused", "true")
	m.until("it knows", func() bool { return m.stored().Holds.NodePaused })
	m.SilenceSystemd(4)
	equal(t, "VFs", len(m.nextKubeletStart(m.Reboot).PFs[0].VFs), 2)
}

func TestASystemdThatNeverAnswersIsTakenForALiveNode(t *testing.T) {
	m := newFleet(t).boot(vfs(2))
	m.SilenceSystemd(math.MaxInt)
	m.nextKubeletStart(m.Reboot)
	m.settles()
	mentions(t, m.log.String(), "cannot tell whether this is a boot")
	equal(t, "VFs", m.vfCount(), 2)
}

func TestPromiseBeforeKubeletWaitsForALatePFAndThenGivesUp(t *testing.T) {
	m := newFleet(t).boot(`boot.timeout = "1h"`, vfs(2))
	late := func(then func()) int {
		return len(m.nextKubeletStart(func() {
			m.Machine.Unplug("enp1s0")
			m.Reboot()
			mentions(t, m.reaches(status.Waiting, status.PFMissing), "enp1s0")
			then()
		}).PFs)
	}
	equal(t, "PFs", late(func() { m.Machine.Replug("enp1s0") }), 2)
	equal(t, "VFs", len(m.KubeletStarts()[1].PFs[0].VFs), 2)
	equal(t, "PFs", late(func() { m.clock.Step(time.Hour) }), 1)
}

func TestPromiseBeforeKubeletAHeldBootTakesAChangedConfig(t *testing.T) {
	hold := `boot.on_failure = "hold"`
	m := newFleet(t).add(node.Options{}, hold, vfs(8))
	m.PowerOn()
	mentions(t, m.reaches(status.Failed, status.BootHeld), "the card offers 7")
	m.passes(time.Hour)
	equal(t, "starts of kubelet", len(m.KubeletStarts()), 0)
	equal(t, "VFs", len(m.nextKubeletStart(func() { m.configure(hold, vfs(7)) }).PFs[0].VFs), 7)
	m.settles()

	m.Machine.StarveMMIO("enp1s0", true)
	m.Reboot()
	mentions(t, m.reaches(status.Failed, status.BootHeld), "pci=realloc")
	m.Machine.StarveMMIO("enp1s0", false)
	m.nextKubeletStart(func() { kt.Must(t, daemon.Retry(m.Options())); m.Reload() })

	m.Machine.StarveMMIO("enp1s0", true)
	m.Reboot()
	m.reaches(status.Failed, status.BootHeld)
	start := m.nextKubeletStart(func() { m.configure(hold, vfs(7), argument("pci=realloc")) })
	equal(t, "VFs", len(start.PFs[0].VFs), 7)
	m.settles()
}

func TestBootApplyLatestTakesTheNewestConfigWithNoSlot(t *testing.T) {
	latest := `boot.apply = "latest"`
	m := newFleet(t).boot(latest, vfs(2))
	m.annotate("sriovd.io/paused", "true")
	m.configure(latest, vfs(4))
	m.reaches(status.Waiting, status.Paused)
	equal(t, "VFs", len(m.nextKubeletStart(m.Reboot).PFs[0].VFs), 4)
	m.settles()
}

func TestPromiseNoRebootLoopAFirstBootWhoseArgumentIsIgnored(t *testing.T) {
	m := newFleet(t).add(node.Options{}, vfs(2), argument("iommu=pt"))
	m.Bootloader.Ignore("iommu=pt")
	equal(t, "VFs", len(m.nextKubeletStart(m.PowerOn).PFs[0].VFs), 2)
	mentions(t, m.reaches(status.Failed, status.RebootDidNotHelp), "iommu=pt")
	equal(t, "VFs", len(m.nextKubeletStart(m.Reboot).PFs[0].VFs), 2)
	m.reaches(status.Failed, status.RebootDidNotHelp)
	equal(t, "reboots", m.RebootsAsked(), 1)
}

func TestPromiseNoRebootLoopABootThatCannotRememberDoesNotReboot(t *testing.T) {
	m := newFleet(t).add(node.Options{}, vfs(2), argument("iommu=pt"))
	m.Machine.MountTmpfs("/var/lib/sriovd")
	start := m.nextKubeletStart(m.PowerOn)
	equal(t, "VFs", len(start.PFs[0].VFs), 2)
	mentions(t, m.reaches(status.Waiting, status.JournalUnwritable), "would not outlast")
	equal(t, "reboots", m.RebootsAsked(), 0)
}

func TestAfterAFailedFirstBootANewConfigPassesTheGates(t *testing.T) {
	f := newFleet(t)
	window := fmt.Sprintf("[[rollout.window]]\ndays = [%q]\nstart = \"02:00\"\nend = \"02:01\"", f.clock.Now().Add(72*time.Hour).Weekday())
	m := f.add(node.Options{}, window, vfs(2), argument("iommu=pt"))
	m.Bootloader.Ignore("iommu=pt")
	m.PowerOn()
	m.reaches(status.Failed, status.RebootDidNotHelp)
	m.configure(window, vfs(2), argument("nosmt"))
	m.says("the next try waits: a drain needs a maintenance window")
	equal(t, "reboots", m.RebootsAsked(), 1)
}

func TestPromiseBudgetAHeldBootDoesNotTakeAConfigThatWasWaiting(t *testing.T) {
	hold := `boot.on_failure = "hold"`
	m := newFleet(t).boot(hold, vfs(2))
	m.annotate("sriovd.io/paused", "true")
	m.configure(hold, vfs(4))
	m.reaches(status.Waiting, status.Paused)
	start := m.nextKubeletStart(func() {
		m.Machine.Unplug("enp1s0")
		m.Reboot()
		m.reaches(status.Waiting, status.PFMissing)
		m.clock.Step(time.Hour)
		m.reaches(status.Failed, status.BootHeld)
		m.passes(time.Second)
		m.Machine.Replug("enp1s0")
	})
	equal(t, "VFs", len(start.PFs[0].VFs), 2)
}

func TestPromiseBeforeKubeletPFsThatAppearOneByOneAreNoFailure(t *testing.T) {
	const cards = 5
	all := "boot.timeout = \"1h\"\n[[pf]]\nname = \"all\"\nmatch.driver = \"igb\"\nnum_vfs = 2"
	m := newFleet(t).bootWith(node.Options{Machine: sim.Config{Cards: sim.Cards(sim.IGB, cards)}}, all)
	m.once("reboot", func(do func() error) error {
		for card := 1; card <= cards; card++ {
			m.Machine.Unplug(fmt.Sprintf("enp%ds0", card))
		}
		return do()
	})
	m.configure(all, argument("iommu=pt"))
	for card := 1; card <= cards; card++ {
		name := fmt.Sprintf("enp%ds0", card)
		m.says("kubelet waits, because " + name)
		m.Machine.Replug(name)
	}
	m.settles()
	equal(t, "reboots", m.RebootsAsked(), 1)
}

func TestAHostWithoutAConfigIsLeftAlone(t *testing.T) {
	m := newFleet(t).add(node.Options{})
	var effects logBuffer
	m.SetHook(func(effect string, do func() error) error { _, _ = effects.Write([]byte(effect + "\n")); return do() })
	m.PowerOn()
	m.reaches(status.Idle, status.NoConfig)
	if other := slices.DeleteFunc(slices.Collect(strings.Lines(effects.String())), func(e string) bool { return strings.Contains(e, " /run/sriovd/") }); len(other) > 0 {
		t.Errorf("it did %q", other)
	}
	kt.Must(t, m.WriteConfig(m.toml([]string{vfs(2)})))
	m.until("it has noticed the file by itself", func() bool { return m.vfCount() == 2 })
}

func TestDroppingADeadCardsBlockEndsAHeldBootInMidOperation(t *testing.T) {
	const hold = "boot.on_failure = \"hold\"\nboot.timeout = \"5s\""
	other := vfsOn("enp2s0", 1)
	m := newFleet(t).boot(hold, vfs(2), other)
	m.configure(hold, `rollout.health_check = ["/opt/absent"]`, vfs(3), other)
	m.reaches(status.Verifying, status.HealthCheck)
	m.Machine.Unplug("enp1s0")
	m.Reboot()
	m.reaches(status.Failed, status.BootHeld)
	m.nextKubeletStart(func() { m.configure(hold, other) })
	m.reaches(status.Verifying, status.PFMissing)
	equal(t, "holds its slot", m.holdsSlot(), true)
}

func TestARetryGivesAHeldBootTheConfigThatWasWaiting(t *testing.T) {
	hold := `boot.on_failure = "hold"`
	m := newFleet(t).boot(hold, vfs(2))
	m.annotate("sriovd.io/paused", "true")
	m.configure(hold, vfs(0))
	m.reaches(status.Waiting, status.Paused)
	m.Machine.StarveMMIO("enp1s0", true)
	m.Reboot()
	mentions(t, m.reaches(status.Failed, status.BootHeld), m.hash, "sriovd retry")
	m.annotate("sriovd.io/retry", "for every node")
	m.until("it has seen the annotation", func() bool { return m.stored().RetrySeen != "" })
	m.passes(time.Minute)
	equal(t, "starts of kubelet", len(m.KubeletStarts()), 1)
	m.nextKubeletStart(func() { kt.Must(t, daemon.Retry(m.Options())); m.Reload() })
	m.settles()
}

func TestPromiseBeforeKubeletHoldsAFirstBootThatCrashedTheHost(t *testing.T) {
	m := newFleet(t).add(node.Options{}, `boot.on_failure = "hold"`, vfs(2))
	m.SetHook(func(effect string, do func() error) error {
		if !strings.Contains(effect, "sriov_numvfs") {
			return do()
		}
		m.PowerCut()
		return sim.ErrKilled
	})
	m.PowerOn()
	mentions(t, m.reaches(status.Failed, status.BootHeld), "went down 3 times", "sriovd retry")
	equal(t, "starts of kubelet", len(m.KubeletStarts()), 0)
	m.SetHook(nil)
	equal(t, "VFs", len(m.nextKubeletStart(func() { kt.Must(t, daemon.Retry(m.Options())); m.Reload() }).PFs[0].VFs), 2)
}

func TestPromiseNoRebootLoopALatePFThatCrashesAFirstBootIsGivenUp(t *testing.T) {
	m := newFleet(t).add(node.Options{}, `boot.timeout = "1h"`, vfs(2, "match.count = 1"))
	var crashes atomic.Int32
	m.SetHook(func(effect string, do func() error) error {
		if !strings.Contains(effect, "sriov_numvfs") {
			return do()
		}
		m.PowerCut()
		m.Machine.Unplug("enp1s0")
		crashes.Add(1)
		return sim.ErrKilled
	})
	m.Machine.Unplug("enp1s0")
	m.PowerOn()
	m.until("kubelet starts", func() bool {
		if m.Status().Reason == status.PFMissing {
			m.Machine.Replug("enp1s0")
		}
		return len(m.KubeletStarts()) > 0 || crashes.Load() > 5
	})
	if got := crashes.Load(); got != 3 {
		t.Fatalf("the host crashed %d times, want 3", got)
	}
	m.reaches(status.Failed, status.HostCrashed)
}
