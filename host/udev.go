package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sriovd/sriovd/host/inventory"
)

// reloadLimit is short because udev also notices new rules by itself, within seconds.
const reloadLimit = 10 * time.Second

// udevRules finds a VF through its PF, so the rules hold before any VF exists and
// need no helper program. A VF that returns from a pod causes a move event.
// NetworkManager reads NM_UNMANAGED; networkd reads ID_NET_MANAGED_BY, before systemd 255 through 00-sriovd.network.
func udevRules(unmanaged map[inventory.PFAddress][]int) (string, error) {
	if len(unmanaged) == 0 {
		return "", nil
	}
	var rules strings.Builder
	rules.WriteString(`SUBSYSTEM!="net", GOTO="sriovd_end"` + "\n" + `ACTION!="add|change|move", GOTO="sriovd_end"` + "\n")
	for _, pf := range slices.Sorted(maps.Keys(unmanaged)) {
		if pf == "" || strings.Trim(string(pf), "0123456789abcdef:.") != "" {
			return "", fmt.Errorf("%q is not a PCI address", pf)
		}
		isOurs := fmt.Sprintf(`ATTR{device/physfn/uevent}=="*PCI_SLOT_NAME=%s*"`, pf)
		for _, index := range slices.Sorted(slices.Values(unmanaged[pf])) {
			fmt.Fprintf(&rules, `TEST=="%s/net/%%k", GOTO="sriovd_end"`+"\n", devicePath(pf, fmt.Sprint("virtfn", index)))
		}
		rules.WriteString(isOurs + `, ENV{NM_UNMANAGED}="1", ENV{ID_NET_MANAGED_BY}="io.sriovd"` + "\n")
	}
	rules.WriteString(`LABEL="sriovd_end"` + "\n")
	return rules.String(), nil
}

func (h *Host) setUnmanaged(ctx context.Context, unmanaged map[inventory.PFAddress][]int) error {
	rules, err := udevRules(unmanaged)
	if err != nil {
		return err
	}
	if changed, err := h.keepFile(udevRulesFile, rules); err != nil || !changed || !h.kernel.Has(udevadm) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reloadLimit)
	defer cancel()
	if _, err := h.kernel.Run(ctx, udevadm, "control", "--reload"); err != nil {
		h.log.Warn("udev did not reload its rules; a network manager may take new VFs", "error", err)
	}
	return nil
}
