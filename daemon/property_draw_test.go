package daemon_test

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/clock"
	"pgregory.net/rapid"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
	"github.com/sriovd/sriovd/test/sim/node"
)

const propTotalVFs = 4

// propHost is a random host with no cluster.
type propHost struct {
	t       *rapid.T
	node    *node.Node
	m       *sim.Machine
	options daemon.Options
	cards   []sim.Card
	iommu   sim.IOMMU
	// reckless configs may ask a card for what it cannot do.
	reckless bool
}

func propPick[T any](t *rapid.T, label string, among ...T) T {
	return rapid.SampledFrom(among).Draw(t, label)
}

func propChance(t *rapid.T, label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(t, label) == oneIn
}

func (h *propHost) must(err error) {
	if err != nil {
		h.t.Helper()
		h.t.Fatal(err)
	}
}

func propDrawHost(t *rapid.T) *propHost {
	h := &propHost{t: t, iommu: propPick(t, "iommu", sim.IOMMUOn, sim.IOMMUOn, sim.IOMMUWithArgument, sim.IOMMUOff), reckless: propChance(t, "reckless", 5)}
	for i := range rapid.IntRange(1, 3).Draw(t, "cards") {
		h.cards = append(h.cards, sim.Card{
			Model: propPick(t, "model", sim.ICE, sim.MLX5, sim.IGB, sim.MLX5InfiniBand, sim.BNXT), TotalVFs: propTotalVFs, Down: propChance(t, "down", 4),
			Name: fmt.Sprint("port", i, "x"), AltNames: []string{fmt.Sprint("alt", i)}, Address: fmt.Sprintf("0000:0%d:00.0", i+1),
		})
	}
	loaders := []func(string) *bootloaders.Setup{bootloaders.SystemdBoot, bootloaders.Grubby, bootloaders.RPMOSTree, bootloaders.GRUB}
	loader := loaders[rapid.IntRange(0, len(loaders)-1).Draw(t, "bootloader")](propPick(t, "arguments", "quiet", "quiet iommu=nopt", "quiet hugepagesz=2M hugepages=8"))
	var err error
	h.node, err = node.New(node.Options{Machine: sim.Config{Cards: h.cards, IOMMU: h.iommu}, Bootloader: loader, Clock: clock.RealClock{}})
	h.must(err)
	t.Cleanup(h.node.Close)
	h.m, h.options = h.node.Machine, h.node.Options()
	h.m.Reboot() // into the bootloader's own arguments
	for _, card := range h.cards {
		h.drawHandMade(card)
	}
	return h
}

func (h *propHost) dropUsers() {
	for _, pf := range h.m.PFs() {
		h.m.RemoveHostUse(pf.Name)
		for index := range pf.VFs {
			h.m.ReleaseVF(pf.Name, index)
		}
	}
}

// drawUsers replaces the pods, processes and host addresses on the cards.
func (h *propHost) drawUsers() {
	h.dropUsers()
	for _, pf := range h.m.PFs() {
		switch user := propPick(h.t, "user", "", "", "", "pod", "process", "host on PF", "host on VF"); {
		case user == "host on PF":
			h.m.AddHostAddress(pf.Name, "192.0.2.7/24", propPick(h.t, "layers", nil, []sim.Layer{sim.Bond, sim.VLAN}, []sim.Layer{sim.Bridge})...)
		case user != "" && len(pf.VFs) > 0:
			switch vf := pf.VFs[rapid.IntRange(0, len(pf.VFs)-1).Draw(h.t, "used VF")]; {
			case user == "pod":
				h.must(h.m.HoldVF(pf.Name, vf.Index, sim.Holder{Pod: "app"}))
			case user == "process":
				h.must(h.m.HoldVF(pf.Name, vf.Index, sim.Holder{Process: "testpmd"}))
			case vf.Name != "":
				h.must(h.m.AddHostAddressOnVF(pf.Name, vf.Index, "198.51.100.7/24"))
			}
		}
	}
}

type propConfig struct {
	settings *config.Settings
	sources  []config.Source
	// matched lists the cards that a selected block matches.
	matched   []int
	fitsCards bool
}

func (h *propHost) parse(text string) propConfig {
	c := propConfig{sources: []config.Source{{Name: "config.toml", Text: text}}, fitsCards: !h.reckless}
	var err error
	if c.settings, err = config.Parse(c.sources); err != nil {
		h.t.Fatalf("%v\n%s", err, text)
	}
	return c
}

// propText is a config being written.
type propText struct {
	t     *rapid.T
	lines []string
}

func (w *propText) add(format string, args ...any) {
	w.lines = append(w.lines, fmt.Sprintf(format, args...))
}

// maybe writes a key once in so many times, and returns its value or "".
func (w *propText) maybe(oneIn int, key string, values ...string) string {
	if !propChance(w.t, key, oneIn) {
		return ""
	}
	value := propPick(w.t, key, values...)
	w.add("%s = %s", key, value)
	return value
}

func (h *propHost) drawConfig() propConfig {
	w := &propText{t: h.t}
	w.add("stale_after = %q", propPick(h.t, "stale_after", "0s", "30m", "never"))
	w.add(`kubernetes.initial_labels = { role = "du" }`)
	var matched []int
	for i := range propPick(h.t, "pf blocks", 1, 1, 2, 3, 0) {
		w.add("[[pf]]\nname = \"p%d\"", i)
		cards := h.drawMatch(w)
		if w.maybe(8, "node_selector", `"role=du"`, `"role=cu"`) != `"role=cu"` {
			matched = append(matched, cards...)
		}
		h.drawPF(w, cards)
	}
	for i := range propPick(h.t, "kernel blocks", 0, 0, 1, 2) {
		w.add("[[kernel]]\nname = \"k%d\"", i)
		w.maybe(8, "node_selector", `"role=du"`, `"role=cu"`)
		w.maybe(2, "cmdline", `"iommu=pt"`, `"hugepagesz=2M hugepages=16"`, `"default_hugepagesz=1G hugepagesz=1G hugepages=2"`, `"isolcpus=1-3 quiet"`, `"intel_iommu=on"`)
		w.maybe(3, "cmdline_remove", `"iommu=nopt"`, `"hugepagesz"`, `"nosmt"`)
		w.maybe(2, "sysctls", `{ "vm.swappiness" = 1 }`, `{ "vm.swappiness" = 10, "net.ipv4.ip_local_port_range" = "1024 65000" }`, `{ "net.bridge.bridge-nf-call-iptables" = 0 }`)
		w.maybe(2, "modules", `["br_netfilter"]`, `["vhost_net", "tun"]`)
		w.maybe(3, "module_options", `{ ib_core = "netns_mode=0" }`, `{ vhost_net = "experimental_zcopytx=1" }`)
	}
	c := h.parse(strings.Join(w.lines, "\n") + "\n")
	c.matched = matched
	return c
}

// drawMatch picks a card in one of the ways that there are, and returns all the cards that this matches.
func (h *propHost) drawMatch(w *propText) (cards []int) {
	key := propPick(h.t, "match", "names", "altname", "glob", "pci", "macs", "vendor", "device", "driver", "link_type")
	value := func(card sim.Card) string {
		return map[string]string{
			"names": card.Name, "altname": card.AltNames[0], "glob": "port?x", "pci": card.Address, "macs": h.m.PF(card.Name).MAC,
			"vendor":    []string{"8086", "8086", "15b3", "15b3", "14e4"}[card.Model],
			"device":    []string{"10c9", "159b", "101d", "101b", "16d7"}[card.Model],
			"driver":    []string{"igb", "ice", "mlx5_core", "mlx5_core", "bnxt_en"}[card.Model],
			"link_type": []string{"ethernet", "ethernet", "ethernet", "infiniband", "ethernet"}[card.Model],
		}[key]
	}
	picked := value(h.cards[rapid.IntRange(0, len(h.cards)-1).Draw(h.t, "card")])
	w.add("match.%s = %q", strings.NewReplacer("altname", "names", "glob", "names").Replace(key), picked)
	for i, card := range h.cards {
		if value(card) == picked {
			cards = append(cards, i)
		}
	}
	w.maybe(10, "match.count", "1")
	return cards
}

func (h *propHost) drawPF(w *propText, cards []int) {
	all := func(models ...sim.Model) bool {
		return h.reckless || !slices.ContainsFunc(cards, func(i int) bool { return !slices.Contains(models, h.cards[i].Model) })
	}
	w.maybe(2, "priority", "1", "2")
	w.maybe(3, "allow_host_disruption", "true")
	count := propPick(h.t, "num_vfs", 2, 3, 1, -1, propTotalVFs, 0)
	if count == propTotalVFs {
		w.add(`num_vfs = "max"`)
	} else if count >= 0 {
		w.add("num_vfs = %d", count)
	}
	mtu := w.maybe(3, "mtu", "4000", "1500", "1400")
	if all(sim.ICE) || (count > 0 && all(sim.ICE, sim.MLX5, sim.BNXT)) {
		w.maybe(3, "eswitch", `"switchdev"`, `"legacy"`)
	}
	if count == 0 {
		return
	}
	for _, members := range propPick(h.t, "ranges", []string{"all"}, []string{"0"}, []string{"1"}, []string{"0", "1-2"}, nil) {
		if count > 0 && count <= map[string]int{"1": 1, "1-2": 2}[members] {
			continue
		}
		w.add("[[pf.vfs]]\nrange = %q", members)
		if w.maybe(3, "driver", `"vfio-pci"`, `"kernel"`) != `"vfio-pci"` {
			w.maybe(5, "rdma", "true")
			if mtu == "4000" {
				w.maybe(4, "mtu", "3000")
			} else {
				w.maybe(4, "mtu", "1300")
			}
		}
		if w.maybe(2, "resource", `"example.com/a"`, `"example.com/b"`) == "" {
			w.maybe(5, "for_host", "true")
		}
		w.maybe(8, "vhost_net", "true")
		w.maybe(8, "exclude_topology", "true")
		drawAddress := func(key, listed string) {
			if len(members) == 1 {
				w.maybe(3, key, `"stable"`, `["`+listed+members+`"]`)
			} else {
				w.maybe(3, key, `"stable"`)
			}
		}
		if all(sim.MLX5InfiniBand) {
			drawAddress("guid", "02:00:00:00:00:00:00:0")
		}
		if all(sim.ICE, sim.MLX5, sim.BNXT, sim.MLX5InfiniBand) {
			w.maybe(4, "link_state", `"down"`, `"auto"`, `"up"`)
		}
		if !all(sim.IGB, sim.ICE, sim.MLX5, sim.BNXT) {
			continue
		}
		drawAddress("mac", "02:00:00:00:00:0")
		if w.maybe(2, "vlan", "100", "0", "7") == "100" {
			w.maybe(3, "vlan_qos", "3", "0")
			if all(sim.ICE) {
				w.maybe(3, "vlan_proto", `"802.1ad"`, `"802.1q"`)
			}
		}
		w.maybe(4, "trust", "true", "false")
		w.maybe(4, "spoof_check", "false", "true")
		if w.maybe(4, "max_tx_rate", "100", "800", "0") != "100" && all(sim.ICE, sim.MLX5, sim.BNXT) {
			w.maybe(4, "min_tx_rate", "500", "0")
		}
	}
}
