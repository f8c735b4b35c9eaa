//go:build vm

package e2e

import (
	"strings"
	"testing"

	"github.com/sriovd/sriovd/test/vm"
)

func TestKexec(t *testing.T) {
	const method = "[reboot]\nmethod = \"kexec\""
	n := sharedNode(t)
	start, boots := len(n.vm.Serial()), n.countBoots()
	expectReboots := func(kexec, firmware int) {
		t.Helper()
		boots(kexec + firmware)
		if got := strings.Count(n.vm.Serial()[start:], vm.RestartLine); got != firmware {
			t.Fatalf("%d reboots went through the firmware, want %d", got, firmware)
		}
	}
	// As on most servers, the entry has a second initrd.
	n.sh("cd /etc; echo hostname | busybox cpio -o -H newc >/boot/microcode.cpio; update-grub")
	n.undo("rm /boot/microcode.cpio; update-grub")
	n.expect("cat /boot/grub/grub.cfg", `initrd\s+/boot/microcode.cpio /boot/initrd`)

	t.Log("a good trial")
	next, history := n.resting.withArgument("e2e.kexec=1"), n.record()
	n.write(next.with(method))
	n.settle()
	n.resting = next
	expectReboots(1, 0)
	history.expect("take slot", "cordon", "ready in a new boot", "uncordon", "release slot")
	n.expect("cat /proc/cmdline", `e2e\.kexec=1`)
	n.expect("cat /proc/cmdline", `sriovd\.trial=`)
	n.expect(grubEntries, `e2e\.kexec=1`)
	n.expectVFsBeforeKubelet(next)

	// The firmware's boot must not be that trial again.
	t.Log("a trial that never reaches sriovd")
	const dropIn = "/etc/systemd/system/sriovd-trial.service.d"
	n.put(dropIn+"/soon.conf", "[Service]\nEnvironment=SRIOVD_TRIAL_LIMIT=1\n")
	n.undo("rm -rf " + dropIn)
	shown := n.watchConsole()
	n.trialDies(next.withArgument("systemd.mask=sriovd.service").with(method), grubEntries, 2, func() {
		shown("sriovd has not run")
		shown(vm.RestartLine)
	})
	n.sh("rm -r " + dropIn)
	expectReboots(2, 1)

	t.Log("a kernel that refuses")
	n.sh("sysctl kernel.kexec_load_disabled=1")
	next = next.withArgument("e2e.firmware=1")
	n.write(next.with(method))
	n.settle()
	n.resting = next
	expectReboots(2, 2)
	n.expect("cat /proc/cmdline", `e2e\.firmware=1`)
	n.expect("cat /proc/cmdline", `sriovd\.trial=`)
	t.Log(n.expect("journalctl -o cat -b -1 -u sriovd | grep 'through the firmware'", "operation not permitted"))
}
