package daemon

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
)

// A new PF stays down while udev may yet rename it. Before Linux 6.2, a link that is up keeps its name.

const (
	// renamePatience is how long a busy udev gets to name a PF.
	renamePatience = 30 * time.Second
	// renameRecheck is how often to look, since no event says that udev is done.
	renameRecheck = 250 * time.Millisecond
)

// unnamedPFs has, for each PF that is down under the kernel's name while udev is busy, since when that is so.
type unnamedPFs map[inventory.PFAddress]time.Time

func (before unnamedPFs) seen(inv *inventory.Inventory, now time.Time) unnamedPFs {
	unnamed := unnamedPFs{}
	for i := range inv.PFs {
		pf := &inv.PFs[i]
		if stem := strings.TrimRight(pf.Name, "0123456789"); !inv.Settling || pf.Up || (stem != "eth" && stem != "ib") {
			continue
		}
		if unnamed[pf.PCI] = before[pf.PCI]; unnamed[pf.PCI].IsZero() {
			unnamed[pf.PCI] = now
		}
	}
	return unnamed
}

// renamePending says which of the PFs udev may yet rename, or is empty.
func (t *turn) renamePending(among ...inventory.PFAddress) string {
	for _, address := range among {
		if since, unnamed := t.unnamed[address]; unnamed && t.now.Sub(since) < renamePatience {
			t.lookAgainIn(renameRecheck)
			return "udev may yet rename " + t.inventory.PF(address).String()
		}
	}
	return ""
}

// awaitNamesAtBoot waits for any PF, since one that lacks its name may not match its block yet.
func (t *turn) awaitNamesAtBoot() *outcome {
	idle := len(t.plan.Steps.Of(plan.Program))+len(t.kept.Steps.Of(plan.Program)) == 0
	// Unless it holds, the wait unit gives up on a boot that makes no progress.
	if idle || (!t.settings.Boot.HoldOnFailure && t.now.Sub(t.boot.moved) >= t.settings.Boot.Timeout/2) {
		return nil
	}
	if why := t.renamePending(slices.Sorted(maps.Keys(t.unnamed))...); why != "" {
		return &outcome{phase: status.Waiting, reason: status.PFMissing, message: "kubelet waits, because " + why}
	}
	return nil
}
