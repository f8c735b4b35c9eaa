package bootloader_test

import (
	"strings"
	"testing"

	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
)

const newestEntry = "/boot/loader/entries/5f0c6a1e-6.1.0.conf"

func TestGRUBFailuresLeaveGrubCfgAloneAndCanBeUndone(t *testing.T) {
	for script, cause := range map[string]string{"GRUB_CMDLINE_LINUX_DEFAULT=x": "would run without iommu=pt", "false": "update-grub by hand"} {
		h := newHost(t, bootloaders.GRUB(theirs))
		h.write("/etc/default/grub.d/zzz.cfg", script)
		base, files := h.running(), h.files()
		failsWith(t, h.loader().Stage(t.Context(), first()), cause)
		equal(t, "unfinished", h.read().Unfinished, true)
		equal(t, "line", h.reboot(), base)
		h.stage(cmdline.Edit{})
		equal(t, "files", h.files(), files)
	}
}

func TestGRUBFollowsSavedAndNextEntries(t *testing.T) {
	for env, recovery := range map[string]bool{
		"saved_entry=advanced>vmlinuz-6.1.0-recovery": true, "saved_entry=1>1": true, "saved_entry=gone": false,
		"saved_entry=0\nnext_entry=Advanced options>Linux (vmlinuz-6.1.0-recovery)": true, "saved_entry=1>1\nnext_entry=simple": false,
	} {
		h := newHost(t, bootloaders.GRUB(theirs))
		h.write("/boot/grub/grubenv", "# GRUB Environment Block\n"+env+"\n####")
		equal(t, env, strings.Contains(h.read().Cmdline, "single"), recovery)
		equal(t, env+": refused", h.loader().Stage(t.Context(), first()) != nil, recovery)
	}
}

func TestGRUBRemovesOnlyWhatIsNamed(t *testing.T) {
	h := newHost(t, bootloaders.GRUB("hugepages=4 memmap=4G\\$16G a a\thugepagesz=1G  hugepages=4 ab"))
	h.stage(edit("", "hugepages=4 memmap=4G$16G a console=ttyS0"))
	equal(t, "line", h.reboot().String(), "root=/dev/vda1 ro hugepagesz=1G hugepages=4 ab")
}

func TestAnIgnoredArgumentShowsOnlyAfterTheBoot(t *testing.T) {
	h := newHost(t, bootloaders.GRUB(theirs))
	h.setup.Ignore("iommu=pt")
	h.stage(first())
	equal(t, "missing", h.reboot().Missing(first().Add).String(), "iommu=pt")
	equal(t, "missing from grub.cfg", cmdline.Parse(h.read().Cmdline).Missing(first().Add), nil)
}

func TestGrubbyFollowsTheNextEntryAndItsVariables(t *testing.T) {
	h := newHost(t, bootloaders.Grubby(theirs))
	h.write("/boot/loader/entries/5f0c6a1e-6.0.0.conf", "linux /old\noptions old $tuned_params\n")
	h.write("/boot/grub2/grubenv", "next_entry=5f0c6a1e-6.0.0\ntuned_params=iommu=off skew_tick=1\n")
	equal(t, "line", h.read().Cmdline, "old iommu=off skew_tick=1")
	failsWith(t, h.loader().Stage(t.Context(), edit("", "skew_tick=1")), "would still run with skew_tick=1")
}

func TestAnotherSystemsEntryIsLeftAlone(t *testing.T) {
	const path, text = "/boot/loader/entries/0ther-1.conf", "linux /other\noptions root=/dev/vdb1 iommu=nopt\n"
	h := newHost(t, bootloaders.SystemdBoot(theirs))
	h.write(path, text)
	h.stage(first())
	equal(t, "entry", h.files()[path], text)
}

func TestOSTreeLeavesAForeignDeploymentAlone(t *testing.T) {
	for _, foreign := range []func(*host){
		func(h *host) { h.addKernel("6.2.0") },
		func(h *host) { h.run("rpm-ostree", "kargs", "--append=audit=1") },
	} {
		h := newHost(t, bootloaders.RPMOSTree(theirs))
		h.stage(first())
		foreign(h)
		h.stage(first())
		before := h.read()
		equal(t, "busy", strings.Contains(before.Busy, "not sriovd's"), true)
		failsWith(t, h.loader().Stage(t.Context(), cmdline.Edit{}), "not sriovd's")
		equal(t, "next boot", h.read(), before)
	}
}

func TestOSTreeShowsADeploymentLostToAPowerCut(t *testing.T) {
	h := newHost(t, bootloaders.RPMOSTree(theirs))
	base := h.running()
	h.stage(first())
	h.powerCut()
	next := h.read()
	equal(t, "line", next.Cmdline, base.String())
	equal(t, "unfinished", next.Unfinished, true)
}

func TestOpenShiftIsOnlyChecked(t *testing.T) {
	h := newHost(t, bootloaders.RPMOSTree(theirs))
	h.write("/etc/machine-config-daemon/currentconfig", "{}")
	next := h.read()
	equal(t, "bootloader", next.Bootloader, bootloader.None)
	equal(t, "base", next.Base, next.Cmdline)
	equal(t, "missing", cmdline.Parse(next.Cmdline).Missing(h.running()), nil)
	failsWith(t, h.loader().Stage(t.Context(), first()), "MachineConfig")
}

func TestADamagedRecordChangesNothing(t *testing.T) {
	h := newHost(t, bootloaders.Grubby(theirs))
	h.stage(first())
	h.write("/etc/kernel/sriovd.json", "{")
	files := h.files()
	failsWith(t, h.loader().Stage(t.Context(), second()), "sriovd.json is damaged")
	equal(t, "files", h.files(), files)
}

func TestTheRescueEntryIsLeftAlone(t *testing.T) {
	const path, text = "/boot/loader/entries/5f0c6a1e-0-rescue.conf", "linux /rescue\noptions root=/dev/vda1 iommu=nopt\n"
	h := newHost(t, bootloaders.Grubby(theirs))
	h.write(path, text)
	h.stage(first())
	equal(t, "entry", h.files()[path], text)
	equal(t, "unfinished", h.read().Unfinished, false)
}

func TestTheWayToTheRootFileSystemIsNotRemoved(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, _ string, fresh func() *host) {
		h := fresh()
		files := h.files()
		failsWith(t, h.loader().Stage(t.Context(), edit("", "root=/dev/vda1")), "root file system")
		equal(t, "files", h.files(), files)
	})
	h := newHost(t, bootloaders.Grubby("rd.lvm.lv=os/root rd.lvm.lv=os/swap rd.luks.uuid=a rd.luks.uuid=b"))
	for _, oneOfTwo := range []string{"rd.lvm.lv=os/root", "rd.luks.uuid=a"} {
		failsWith(t, h.loader().Stage(t.Context(), edit("", oneOfTwo)), "without "+oneOfTwo)
	}
	h.stage(edit("", "rd.lvm.lv=os/swap"))
	failsWith(t, h.loader().Stage(t.Context(), edit("", "rd.lvm.lv=os/root rd.lvm.lv=os/swap")), "root file system")
}
