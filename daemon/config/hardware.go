package config

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sriovd/sriovd/host/inventory"
)

// pcieVFLimit is the most that PCI Express can count.
const pcieVFLimit = 65535

func vfCount(s string) (VFCount, *mistake) {
	if strings.EqualFold(s, "max") {
		return MaxVFs, nil
	}
	n, m := between(0, pcieVFLimit)(s)
	if m != nil {
		m.fix += `, or "max"`
	}
	return VFCount(n), m
}

// vfRange reads "0,2-4". It returns nil for "all".
func vfRange(s string) ([]int, *mistake) {
	if strings.EqualFold(s, "all") {
		return nil, nil
	}
	var spans [][2]int
	dashes := strings.NewReplacer("–", "-", "—", "-", "−", "-")
	for part := range strings.SplitSeq(strings.TrimSuffix(dashes.Replace(s), ","), ",") {
		from, to, isSpan := strings.Cut(part, "-")
		if !isSpan {
			to = from
		}
		from, to = strings.TrimSpace(from), strings.TrimSpace(to)
		if !isDigits(from) || !isDigits(to) {
			return nil, bad(`write VF indexes such as "0-3" or "0,2-4"`, "is %s", quote(s))
		}
		first, _ := strconv.Atoi(from) // too large: the largest int
		last, _ := strconv.Atoi(to)
		switch {
		case max(first, last) >= pcieVFLimit:
			return nil, bad("a PF has at most 65535 VFs, counted from 0", "%s goes beyond 65534", quote(s))
		case first > last:
			return nil, bad(fmt.Sprintf(`write "%d-%d"`, last, first), "%s runs backwards", quote(s))
		}
		spans = append(spans, [2]int{first, last})
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var indexes []int
	for i, span := range spans {
		if i > 0 && span[0] <= spans[i-1][1] {
			return nil, bad("name each VF once", "%s names VF %d twice", quote(s), span[0])
		}
		for vf := span[0]; vf <= span[1]; vf++ {
			indexes = append(indexes, vf)
		}
	}
	return indexes, nil
}

func namePattern(s string) (string, *mistake) {
	if name, vfs, ok := strings.Cut(s, "#"); ok {
		return "", bad("write "+quote(name)+" here, and range = "+quote(vfs)+" under [[pf.vfs]]", "%s holds a VF range", quote(s))
	}
	if !madeOf(s, `_-.*?[]^!+@`) || len(s) > 127 {
		return "", bad(`give a name such as "ens1f0" or a pattern such as "ens1f*"`, "%s cannot be an interface's name", quote(s))
	}
	s = strings.ReplaceAll(s, "[!", "[^") // the shell's spelling
	if _, err := path.Match(s, ""); err != nil {
		return "", bad("check its brackets", "%s is not a valid pattern", quote(s))
	}
	return s, nil
}

func pciAddress(s string) (inventory.PFAddress, *mistake) {
	rest, function, _ := strings.Cut(strings.ToLower(s), ".")
	parts := strings.Split(rest, ":")
	if len(parts) == 2 {
		parts = append([]string{"0"}, parts...)
	}
	if len(parts) == 3 {
		domain, errDomain := strconv.ParseUint(parts[0], 16, 32)
		bus, errBus := strconv.ParseUint(parts[1], 16, 8)
		slot, errSlot := strconv.ParseUint(parts[2], 16, 5)
		fn, errFn := strconv.ParseUint(function, 16, 3)
		if errDomain == nil && errBus == nil && errSlot == nil && errFn == nil {
			return inventory.PFAddress(fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, fn)), nil
		}
	}
	return "", bad(`write it as lspci -D does, such as "0000:3b:00.0"`, "%s is not a PCI address", quote(s))
}

func pciID(s string) (string, *mistake) {
	id, prefixed := strings.CutPrefix(strings.ToLower(s), "0x")
	if !isHex(id) || len(id) > 4 || (len(id) < 4 && !prefixed) {
		return "", bad(`give four hex digits as lspci -nn shows them, such as "8086"`, "%s is not a PCI ID", quote(s))
	}
	return strings.Repeat("0", 4-len(id)) + id, nil
}

func driverName(s string) (string, *mistake) {
	if !madeOf(s, "_-") {
		return "", bad(`give the name that ethtool -i shows, such as "ice"`, "%s is not a driver's name", quote(s))
	}
	return strings.ToLower(s), nil
}

// octets reads an address of size bytes: in pairs or fours with colons, hyphens or dots, or as plain hex.
func octets(s string, size int) (string, bool) {
	groups := strings.Split(strings.NewReplacer("-", ":", ".", ":").Replace(strings.TrimPrefix(strings.ToLower(s), "0x")), ":")
	digits := strings.Join(groups, "")
	uneven := slices.ContainsFunc(groups, func(g string) bool { return len(g) != len(groups[0]) || len(g)%2 != 0 })
	if uneven || len(digits) != 2*size || !isHex(digits) {
		return "", false
	}
	pairs := make([]string, size)
	for i := range pairs {
		pairs[i] = digits[2*i : 2*i+2]
	}
	return strings.Join(pairs, ":"), true
}

// permanentAddress reads a PF's MAC, or its port GUID on InfiniBand.
func permanentAddress(s string) (inventory.MAC, *mistake) {
	if guid, ok := octets(s, 8); ok {
		return inventory.MAC(guid), nil
	}
	return unicastMAC(s)
}

func unicastMAC(s string) (inventory.MAC, *mistake) {
	mac, ok := octets(s, 6)
	switch {
	case !ok:
		return "", bad(`write six bytes, such as "02:00:00:00:00:01"`, "%s is not a MAC address", quote(s))
	case strings.ContainsAny(mac[1:2], "13579bdf"):
		return "", bad("make its first byte even, such as 02", "%s is a multicast address", mac)
	case strings.Trim(mac, "0:") == "":
		return "", bad("give a real address, or remove the key", "%s is no address", mac)
	}
	return inventory.MAC(mac), nil
}

func guid(s string) (inventory.GUID, *mistake) {
	id, ok := octets(s, 8)
	if !ok || strings.Trim(id, "0:") == "" || strings.Trim(id, "f:") == "" {
		return "", bad(`write eight bytes, such as "02:00:00:00:00:00:00:01"`, "%s is not a usable GUID", quote(s))
	}
	return inventory.GUID(id), nil
}

func linkType(s string) (inventory.LinkType, *mistake) {
	switch strings.ToLower(s) {
	case "eth", "ether":
		return inventory.Ethernet, nil
	case "ib":
		return inventory.InfiniBand, nil
	}
	return choice(inventory.Ethernet, inventory.InfiniBand)(s)
}

// linkState also takes the words of ip-link.
func linkState(s string) (inventory.LinkState, *mistake) {
	switch strings.ToLower(s) {
	case "enable":
		return inventory.LinkUp, nil
	case "disable":
		return inventory.LinkDown, nil
	}
	return choice(inventory.LinkAuto, inventory.LinkUp, inventory.LinkDown)(s)
}
