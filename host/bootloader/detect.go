package bootloader

import (
	"bytes"
	"fmt"

	"github.com/sriovd/sriovd/host/cmdline"
)

// loaderInfo is the EFI variable in which the running bootloader names itself, in UTF-16.
const loaderInfo = "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"

func (l *Loader) choose() (string, backend) {
	kind, why := l.kind, `the bootloader is set to "none"; set the arguments by other means`
	if kind == Auto || kind == "" {
		kind, why = detect(l.seam)
	}
	switch kind {
	case GRUB:
		return kind, grub{l.seam}
	case Grubby:
		return kind, grubby{l.seam}
	case RPMOSTree:
		return kind, ostree{l.seam}
	case SystemdBoot:
		return kind, systemdBoot{l.seam}
	case None:
		return kind, none{l.seam, why}
	}
	return None, none{l.seam, fmt.Sprintf("%q is no bootloader that sriovd knows; correct the config", kind)}
}

// detect gives a reason along with None.
func detect(seam Seam) (kind, why string) {
	switch {
	case seam.Exists("/etc/machine-config-daemon") || seam.Exists("/etc/ignition-machine-config-encapsulated.json"):
		return None, "OpenShift's machine-config daemon owns them; put them in a MachineConfig's kernelArguments"
	case bootedByOSTree(seam) && seam.Has("rpm-ostree"):
		return RPMOSTree, ""
	case bootedByOSTree(seam):
		return None, "this ostree system has no rpm-ostree; set the arguments in its image"
	case bootedBySystemdBoot(seam):
		return SystemdBoot, ""
	case seam.Has("update-grub") && seam.Exists(grubConfig):
		return GRUB, ""
	case seam.Has("grubby"):
		return Grubby, ""
	case seam.Has("bootctl") && (seam.Exists("/boot/loader/loader.conf") || seam.Exists("/efi/loader/loader.conf")):
		return SystemdBoot, "" // the EFI variables may not be mounted
	}
	return None, "found none of update-grub, grubby, rpm-ostree and systemd-boot; set the arguments by other means"
}

func bootedByOSTree(seam Seam) bool {
	now, _ := running(seam, "")
	return seam.Exists("/run/ostree-booted") || len(now.line.Matching(cmdline.Line{"ostree"})) > 0
}

func bootedBySystemdBoot(seam Seam) bool {
	info, err := seam.ReadFile(loaderInfo)
	return err == nil && bytes.Contains(bytes.ReplaceAll(info, []byte{0}, nil), []byte("systemd-boot"))
}
