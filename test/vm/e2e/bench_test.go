//go:build vm

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/vm"
)

// floorConfig asks for what floor.sh makes.
const floorConfig = `[[pf]]
name = "all"
match.driver = "igb"
num_vfs = 7
  [[pf.vfs]]
  range = "0-3"
  mac = "stable"
  [[pf.vfs]]
  range = "4-6"
  driver = "vfio-pci"
`

// figure prints a result on a line of its own.
func figure(name, format string, values ...any) {
	fmt.Printf("\n%s %s\n", name, fmt.Sprintf(format, values...))
}

// atMost prints a figure that has a goal.
func atMost(b *testing.B, name string, value, goal float64) {
	b.Helper()
	if figure(name, "%.2f", value); value > goal {
		b.Errorf("%s is %.2f, but its goal is at most %g", name, value, goal)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (n *node) number(script string) float64 {
	n.Helper()
	value, err := strconv.ParseFloat(n.sh(script), 64)
	must(n.TB, err)
	return value
}

// seconds times a script by the guest's clock.
func (n *node) seconds(script string) float64 {
	n.Helper()
	return n.number("start=${EPOCHREALTIME/.}\n{ "+script+"\n} >&2\necho $((${EPOCHREALTIME/.} - start))") / 1e6
}

// ratio is the median of a over b, in pairs that take turns at going first.
func ratio(name string, pairs int, a, b func() float64) float64 {
	var ratios []float64
	for pair := range pairs {
		var x, y float64
		if pair%2 == 0 {
			x, y = a(), b()
		} else {
			y, x = b(), a()
		}
		fmt.Printf("# %s: %.2f s against %.2f s\n", name, x, y)
		ratios = append(ratios, x/y)
	}
	return median(ratios)
}

func BenchmarkApply(b *testing.B) {
	n := freshNode(b, vm.Options{Seed: debSeed(b)})
	must(b, n.vm.WaitStarted(n.ctx))
	n.until("ls -d /sys/class/net/enp{1..4}s0")
	n.sh("systemctl stop sriovd; modprobe -a igbvf vfio-pci; for pf in enp{1..4}s0; do ip link set $pf up; done")
	n.put(configPath, floorConfig)
	cold := func(command string) func() float64 {
		return func() float64 {
			n.sh(`for pf in /sys/class/net/enp{1..4}s0; do echo 0 >$pf/device/sriov_numvfs & done; wait
				rm -f /var/lib/sriovd/* /run/udev/rules.d/*sriovd*; udevadm control --reload; udevadm settle; sleep 3`)
			took := n.seconds(command + "; udevadm settle")
			n.expect("list-vfs", `^((\d [0-3] igbvf \S{17}\n){4}(\d [4-6] vfio-pci -\n?){3}){4}$`)
			return took
		}
	}
	apply, floor := cold("sriovd apply"), cold("floor.sh enp{1..4}s0")
	// The emulator translates code on its first run.
	apply()
	floor()
	atMost(b, "apply/floor", ratio("apply/floor", 7, apply, floor), 1.10)

	apply()
	n.expect("sriovd apply", "^Nothing to change")
	warm := func(command string) func() float64 { return func() float64 { return n.seconds(command) } }
	atMost(b, "noop/startup", ratio("noop/startup", 11, warm("sriovd apply"), warm("sriovd version")), 3)
}

// BenchmarkIdleMemory has a pod from each allocator.
func BenchmarkIdleMemory(b *testing.B) {
	n := sharedNode(b)
	n.moveTo(n.resting.withDRA(dpdkResource))
	n.run(newPod("plugin", netResource), claimingPod("claim", "dpdk"))
	time.Sleep(30 * time.Second)
	pid := n.await(status.Idle, status.Configured).PID
	fmt.Println("# " + strings.Join(strings.Fields(n.sh(fmt.Sprintf("grep ^Rss /proc/%d/status", pid))), " "))
	atMost(b, "rss-mb", n.number(fmt.Sprintf("awk '/^VmRSS/ { print $2 }' /proc/%d/status", pid))/1024, 35)
}

// BenchmarkRepairDelay times from the return of a PF's driver to the daemon's log line about the repair.
func BenchmarkRepairDelay(b *testing.B) {
	n := sharedNode(b)
	var delays []float64
	for range 3 {
		// A repair that follows another is held back on purpose, so each gets a new daemon.
		n.sh("systemctl restart sriovd")
		n.settle()
		away := n.sh("echo 0000:01:00.0 >/sys/bus/pci/drivers/igb/unbind; sleep 5; echo $EPOCHREALTIME")
		returned := n.number("echo 0000:01:00.0 >/sys/bus/pci/drivers/igb/bind; echo $EPOCHREALTIME")
		n.awaitVFs()
		started := n.number("journalctl -u sriovd -o short-unix --since @" + away + ` | awk '/repairing drift/ && !seen++ { print $1 }'`)
		delays = append(delays, started-returned)
	}
	figure("repair-delay-s", "%.2f", median(delays))
}

// BenchmarkPodSurvivesReboot counts how often a bare pod with a VF runs again after a reboot with no drain.
func BenchmarkPodSurvivesReboot(b *testing.B) {
	const reboots = 5
	figure("pod-survives-reboot", "%d/%d", sharedNode(b).survivals(newPod("bare", dpdkResource), reboots), reboots)
}

// BenchmarkClaimSurvivesReboot is the same for a pod that has its VF through DRA.
func BenchmarkClaimSurvivesReboot(b *testing.B) {
	const reboots = 10
	n := sharedNode(b)
	n.moveTo(n.resting.withDRA(dpdkResource))
	survived := n.survivals(claimingPod("bare", "dpdk"), reboots)
	if figure("dra-pod-survives-reboot", "%d of %d", survived, reboots); survived < reboots {
		b.Error("the goal is every reboot")
	}
}

func (n *node) survivals(pod *corev1.Pod, reboots int) (survived int) {
	for range reboots {
		if len(n.podNames()) == 0 {
			n.run(pod)
		}
		before := n.pod("bare").Status.ContainerStatuses[0].ContainerID
		must(n.TB, n.vm.Reboot(n.ctx))
		n.awaitKubelet()
		var state corev1.PodStatus
		n.eventually(func() error {
			state = n.pod("bare").Status
			runsAgain := func(c corev1.ContainerStatus) bool { return c.ContainerID != before && c.State.Running != nil }
			if state.Phase == corev1.PodFailed || slices.ContainsFunc(state.ContainerStatuses, runsAgain) {
				return nil
			}
			return fmt.Errorf("the pod has neither failed nor started again: %+v", state)
		})
		if state.Phase == corev1.PodFailed {
			fmt.Println("# " + state.Message)
			n.deletePods()
			continue
		}
		n.expect(given("bare"), `(?s)^PCIDEVICE_.*\nvfio$`)
		survived++
	}
	return survived
}

// BenchmarkKubeletDelay compares boots with and without sriovd, under configs that make no VF.
func BenchmarkKubeletDelay(b *testing.B) {
	n := freshNode(b, vm.Options{Join: true, Seed: debSeed(b)})
	must(b, n.vm.WaitStarted(n.ctx))
	kubeletStart := func(script string) float64 {
		n.sh(script)
		must(b, n.vm.Reboot(n.ctx))
		must(b, n.vm.WaitStarted(n.ctx))
		return n.timestamp("kubelet", "InactiveExit").Seconds()
	}
	// Without its journal, each boot is a first boot.
	const fresh = "systemctl stop sriovd; rm -f /var/lib/sriovd/*; systemctl --no-reload enable sriovd sriovd-wait; cp /root/%s.toml " + configPath
	n.put("/root/sysctl.toml", "[[kernel]]\nname = \"one\"\nsysctls = { \"vm.max_map_count\" = 99999 }\n")
	n.put("/root/pfs.toml", "[[pf]]\nname = \"all\"\nmatch.driver = \"igb\"\nmatch.count = 4\nnum_vfs = 0\n")
	var own, withPFs []float64
	for range 3 {
		without := kubeletStart("systemctl --no-reload disable sriovd sriovd-wait")
		sysctl, pfs := kubeletStart(fmt.Sprintf(fresh, "sysctl")), kubeletStart(fmt.Sprintf(fresh, "pfs"))
		fmt.Printf("# kubelet starts %.1f s into a boot without sriovd, %.1f s after a sysctl, and %.1f s after four PFs\n", without, sysctl, pfs)
		own, withPFs = append(own, sysctl-without), append(withPFs, pfs-without)
	}
	figure("kubelet-delay-s", "%.1f", median(own))
	figure("kubelet-delay-pfs-s", "%.1f", median(withPFs))
}

// BenchmarkRebootToReady times a rollout's reboot, from its announcement on the slot to a Node that is Ready in the new boot.
func BenchmarkRebootToReady(b *testing.B) {
	n := sharedNode(b)
	await := func(holds func() bool) time.Time {
		must(b, wait.PollUntilContextTimeout(n.ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil }))
		return time.Now()
	}
	object := func() *corev1.Node {
		nodes, err := n.api.CoreV1().Nodes().List(n.ctx, metav1.ListOptions{})
		must(b, err)
		return &nodes.Items[0]
	}
	times := map[string][]float64{}
	for round := range 3 {
		for _, method := range []string{"kexec", "firmware"} {
			boot, console := object().Status.NodeInfo.BootID, len(n.vm.Serial())
			n.resting = firstConfig().withArgument(fmt.Sprintf("e2e.%s=%d", method, round)).with(fmt.Sprintf("[reboot]\nmethod = %q", method))
			n.write(n.resting)
			asked := await(func() bool {
				slot, err := n.api.CoordinationV1().Leases(slotNamespace).Get(n.ctx, "default-0", metav1.GetOptions{})
				return err == nil && slot.Annotations["sriovd.io/phase"] == string(status.Rebooting)
			})
			ready := await(func() bool {
				now := object().Status
				return now.NodeInfo.BootID != boot && slices.ContainsFunc(now.Conditions, func(c corev1.NodeCondition) bool {
					return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
				})
			})
			if strings.Contains(n.vm.Serial()[console:], vm.RestartLine) != (method == "firmware") {
				b.Fatalf("the reboot was not by %s", method)
			}
			times[method] = append(times[method], ready.Sub(asked).Seconds())
			n.settle()
		}
	}
	fmt.Printf("# seconds to Ready: %.1f by kexec, %.1f by the firmware\n", times["kexec"], times["firmware"])
	figure("reboot-kexec-s", "%.1f", median(times["kexec"]))
	figure("reboot-firmware-s", "%.1f", median(times["firmware"]))
	figure("kexec/firmware", "%.2f", median(times["kexec"])/median(times["firmware"]))
}
