package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/sriovd/sriovd/host/inventory"
)

// observeLimit bounds a look whose context has no earlier deadline.
const observeLimit = 30 * time.Second

// Query names what to look at besides the cards.
type Query struct {
	Sysctls []string
	Modules []string
}

// survey is what one look shares between its PFs.
type survey struct {
	*Host
	links   linkTable
	hostUse map[int]string
	holders holders
}

// Observe looks at the machine, and returns by ctx's deadline even if the kernel
// hangs. A PF that could not be read is marked Unreadable. NextBoot is left nil.
func (h *Host) Observe(ctx context.Context, query Query) (inventory.Inventory, error) {
	ctx, cancel := context.WithTimeout(ctx, observeLimit)
	defer cancel()
	s := &survey{Host: h, holders: h.newHolders()}
	inv, err := within(ctx, &h.readers, wholeMachine, func() (inventory.Inventory, error) { return s.machine(query) })
	if err != nil {
		return inventory.Inventory{}, fmt.Errorf("look at the machine: %w", err)
	}
	var group sync.WaitGroup
	for i, known := range inv.PFs {
		if h.writers.stuck(known.PCI) {
			inv.PFs[i].Unreadable = "a write to it is stuck in the kernel; see dmesg, and reboot if it does not return"
		}
		if inv.PFs[i].Unreadable != "" {
			continue
		}
		group.Go(func() {
			pf, err := within(ctx, &h.readers, known.PCI, func() (inventory.PF, error) { return s.details(known) })
			if err != nil {
				pf, pf.Unreadable = known, err.Error()
				if errors.Is(err, context.DeadlineExceeded) {
					pf.Unreadable = "its driver did not answer in time"
				}
			}
			inv.PFs[i] = pf
		})
	}
	group.Wait()
	// And after the PFs, for one that has appeared meanwhile.
	inv.Settling = inv.Settling || s.kernel.Exists(udevQueue)
	return inv, nil
}

// machine reads all that needs no answer from a card's driver.
func (s *survey) machine(query Query) (inv inventory.Inventory, err error) {
	// Before the PFs, so that one which udev renames meanwhile does not pass for settled.
	inv.Settling = s.kernel.Exists(udevQueue)
	inv.Arch, inv.CPUVendor = runtime.GOARCH, s.cpuVendor()
	inv.IOMMU = s.iommuActive()
	if inv.Cmdline, err = s.read(procCmdline); err != nil {
		return inv, err
	}
	if inv.BootID, err = s.read(procSys + "/kernel/random/boot_id"); err != nil {
		return inv, err
	}
	inv.Sysctls, inv.AbsentSysctls = s.sysctls(query.Sysctls)
	inv.Modules = s.modules(query.Modules)
	if inv.ModuleOptions, err = s.moduleOptions(); err != nil {
		return inv, err
	}
	if s.links, err = s.linkTable(); err != nil {
		return inv, err
	}
	if s.hostUse, err = s.findHostUse(s.links); err != nil {
		return inv, err
	}
	addresses, err := s.kernel.ReadDir(pciDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return inv, err
	}
	inv.PFs = []inventory.PF{}
	for _, address := range addresses {
		if pf, ok := s.identify(inventory.PFAddress(address)); ok {
			inv.PFs = append(inv.PFs, pf)
		}
	}
	return inv, nil
}

// cpuVendor avoids /proc/cpuinfo, which is slow on a large machine.
func (h *Host) cpuVendor() string {
	switch alias, _ := h.read(cpuModalias); {
	case strings.HasPrefix(alias, "cpu:type:x86,ven0000"):
		return "intel"
	case strings.HasPrefix(alias, "cpu:type:x86,ven0002"):
		return "amd"
	}
	return "other"
}
