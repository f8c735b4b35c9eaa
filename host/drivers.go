package host

import (
	"strings"

	"github.com/sriovd/sriovd/host/inventory"
)

func (h *Host) pfDriver(pf inventory.PFAddress) string {
	return h.symlinkBase(devicePath(pf, "driver"))
}

// vfDriver returns "" for an unbound VF.
func (h *Host) vfDriver(vf inventory.VFAddress) string {
	return h.symlinkBase(devicePath(vf, "driver"))
}

// isVFIO also knows a vendor's variant, such as mlx5_vfio_pci.
func isVFIO(driver string) bool { return strings.Contains(driver, "vfio") }

func isUIO(driver string) bool { return strings.Contains(driver, "uio") }

// isNetworkDriver is true of a driver that gives a VF a link.
func isNetworkDriver(driver string) bool {
	return driver != "" && driver != "pci-stub" && !isVFIO(driver) && !isUIO(driver)
}

func (h *Host) vfioLoaded() bool { return h.kernel.Exists(pciDrivers + "/" + string(inventory.VFIO)) }

func (h *Host) iommuActive() bool {
	groups, _ := h.kernel.ReadDir(iommuGroups)
	return len(groups) > 0
}
