package plan

import (
	"crypto/sha256"
	"fmt"
	"net"
	"strings"

	"github.com/sriovd/sriovd/host/inventory"
)

func stableMAC(pf inventory.MAC, index int) inventory.MAC {
	return inventory.MAC(stableAddress(pf, index, 6))
}

func stableGUID(pf inventory.MAC, index int) inventory.GUID {
	return inventory.GUID(stableAddress(pf, index, 8))
}

// stableAddress must never change: peers, DHCP servers and switches remember its results.
func stableAddress(pf inventory.MAC, index, length int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", pf, index))
	sum[0] = sum[0]&^0x01 | 0x02 // unicast, locally administered
	return net.HardwareAddr(sum[:length]).String()
}

func isZero[T inventory.MAC | inventory.GUID](address T) bool {
	return strings.Trim(string(address), "0:") == ""
}

// claimAddresses keeps a list of MACs or GUIDs from landing on two PFs.
func claimAddresses(owners map[string]string, pf *inventory.PF, want PF) error {
	for _, index := range indexes(want.VFs) {
		var key, address string
		switch vf := want.VFs[index]; {
		case vf.MAC != nil:
			key, address = keyMAC, string(*vf.MAC)
		case vf.GUID != nil:
			key, address = keyGUID, string(*vf.GUID)
		default:
			continue
		}
		if owner, taken := owners[address]; taken {
			return fmt.Errorf("VF %d would get %s, which a VF of %s has; a list of addresses is for one PF, so narrow the match or use %s = \"stable\"", index, address, owner, key)
		}
		owners[address] = pf.Name
	}
	return nil
}
