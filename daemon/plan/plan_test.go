package plan_test

import (
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
)

const pf1 = "enp1s0 (0000:01:00.0)"

func TestPromiseLeastDisruptionEachChangeHasItsImpact(t *testing.T) {
	held := func(n *node) { n.withVFs(2).pf().VFs[0].InUse = true }
	hostUsed := func(n *node) { n.pf().HostUse = true }
	idle := func(n *node) { n.withVFs(2) }
	for name, c := range map[string]struct {
		host   func(*node)
		config string
		want   []string
		scope  plan.Scope
	}{
		"first VFs":          {func(*node) {}, block("a", "num_vfs = 2"), []string{"live " + pf1 + ": num_vfs 0 -> 2"}, plan.Nobody},
		"max":                {func(*node) {}, block("a", `num_vfs = "max"`), []string{"live " + pf1 + ": num_vfs 0 -> 7"}, plan.Nobody},
		"already right":      {held, block("a", "num_vfs = 2"), nil, plan.Nobody},
		"count":              {idle, block("a", "num_vfs = 3"), []string{"drain " + pf1 + ": num_vfs 2 -> 3"}, plan.Holders},
		"idle VF":            {idle, block("a", "[[pf.vfs]]; vlan = 5"), []string{"live enp1s0 vf 0-1: vlan 0 -> 5"}, plan.Nobody},
		"VF in use":          {held, block("a", "[[pf.vfs]]; vlan = 5"), []string{"drain enp1s0 vf 0: vlan", "live enp1s0 vf 1: vlan"}, plan.Holders},
		"driver":             {idle, block("a", `[[pf.vfs]]; range = "1"; driver = "vfio-pci"`), []string{"drain enp1s0 vf 1: driver kernel -> vfio-pci"}, plan.Holders},
		"MTU, idle":          {idle, block("a", "mtu = 9000"), []string{"live " + pf1 + ": mtu 1500 -> 9000"}, plan.Nobody},
		"MTU, in use":        {held, block("a", "mtu = 9000"), []string{"drain " + pf1 + ": mtu"}, plan.Holders},
		"host's PF":          {hostUsed, block("a", "num_vfs = 2"), []string{"drain " + pf1 + ": num_vfs"}, plan.WholeNode},
		"host's MTU lowered": {hostUsed, block("a", "mtu = 1400"), []string{"problem " + pf1 + ": lowering its MTU could cut this host off"}, plan.Nobody},
		"…when allowed":      {hostUsed, block("a", "mtu = 1400; allow_host_disruption = true"), []string{"drain " + pf1 + ": mtu"}, plan.WholeNode},
		"host's VF": {func(n *node) { n.withVFs(2).pf().VFs[1].HostUse = true }, block("a", "num_vfs = 3"),
			[]string{"problem " + pf1 + ": destroying VF 1 could cut this host off"}, plan.Nobody},
		"eswitch":                {idle, block("a", `eswitch = "switchdev"`), []string{"drain " + pf1 + ": eswitch legacy -> switchdev", "drain " + pf1 + ": hw-tc-offload"}, plan.Holders},
		"sysctl":                 {idle, kernel(`sysctls = { "vm.max_map_count" = 1 }`), []string{"live vm.max_map_count: sysctl 65530 -> 1"}, plan.Nobody},
		"module":                 {idle, kernel(`modules = ["tun"]`), []string{"live tun: module = loaded"}, plan.Nobody},
		"argument":               {idle, kernel(`cmdline = ["iommu=pt"]`), []string{"reboot kernel: cmdline = iommu=pt", "reboot kernel: reboot"}, plan.WholeNode},
		"argument that is there": {func(n *node) { n.inv.Cmdline += " intel_iommu=on,sm_on" }, kernel(`cmdline = ["intel_iommu=on"]`), nil, plan.Nobody},
		"argument that clashes": {func(n *node) { n.inv.Cmdline += " iommu=nopt" }, kernel(`cmdline = ["iommu=pt"]`),
			[]string{"problem kernel argument iommu=pt clashes with iommu=nopt"}, plan.Nobody},
		"options of a loaded module": {func(n *node) {
			n.inv.Modules = map[string]inventory.Module{"ib_core": {Loaded: true, Parameters: map[string]string{"netns_mode": "Y"}}}
		}, kernel(`module_options = { ib_core = "netns_mode=0" }`), []string{"reboot ib_core: module_options", "reboot kernel: reboot"}, plan.WholeNode},
		"options of another": {idle, kernel(`module_options = { ib_core = "netns_mode=0" }`), []string{"live ib_core: module_options"}, plan.Nobody},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			c.host(n)
			n.expect(c.config, c.want...)
			if _, p := n.plan(c.config); p.Steps.Scope() != c.scope {
				t.Errorf("scope is %d, want %d", p.Steps.Scope(), c.scope)
			}
		})
	}
}

func TestPromiseInUseWhatACNIPluginSetsIsNotDrift(t *testing.T) {
	n, text := newNode(t), block("a", "num_vfs = 1; [[pf.vfs]]; vlan = 5")
	n.remember(text)
	vf := &n.withVFs(1).pf().VFs[0]
	vf.InUse, vf.VLAN = true, new(77)
	n.expect(text)
	n.expect(block("a", "num_vfs = 1; [[pf.vfs]]; vlan = 6"), "drain enp1s0 vf 0: vlan 77 -> 6")
	vf.InUse = false
	n.expect(text, "live enp1s0 vf 0: vlan 77 -> 5")
}

func TestBlocksOnOnePF(t *testing.T) {
	n := newNode(t)
	a := block("a", `num_vfs = 4; [[pf.vfs]]; range = "0-1"; vlan = 1`)
	n.expect(a+block("b", `[[pf.vfs]]; range = "2-3"; vlan = 2`), "live "+pf1+": num_vfs 0 -> 4", "live enp1s0 vf 0-1: vlan = 1", "live enp1s0 vf 2-3: vlan = 2")
	n.expect(a+block("b", "num_vfs = 2; priority = 1"), "live "+pf1+": num_vfs 0 -> 2", "warning "+pf1+`: pf "a" is overruled by pf "b"`)
	n.expect(a+block("b", "num_vfs = 2")+"[[pf]]\nname = \"c\"\nmatch.pci = [\"02:00.0\"]\nnum_vfs = 1\n",
		"live enp2s0 (0000:02:00.0): num_vfs 0 -> 1", "problem "+pf1+`: pf "a" and pf "b" disagree on num_vfs (4 and 2)`)
	n.expect(block("a", "num_vfs = 8"), "problem "+pf1+": num_vfs is 8, but the card offers 7")
	n.expect(block("a", "match.count = 2; num_vfs = 1"), `problem pf "a" matches 1 PFs, but match.count is 2`)
	n.expect(block("a", `match.driver = "ice"`), `warning pf "a" matches no PF`)
}

func TestStableMACsNeverChange(t *testing.T) {
	newNode(t).expect(block("a", `num_vfs = 2; [[pf.vfs]]; mac = "stable"`),
		"live "+pf1, "live enp1s0 vf 0: mac = ee:e1:d4:39:88:2a", "live enp1s0 vf 1: mac = 3a:e6:c4:6c:d1:7d")
}

func TestVFIOImpliesTheIOMMUOnlyWhereItIsOff(t *testing.T) {
	n, text := newNode(t), block("a", `num_vfs = 1; [[pf.vfs]]; driver = "vfio-pci"`)
	n.expect(text, "live "+pf1, "live enp1s0 vf 0: driver")
	n.inv.IOMMU = false
	n.expect(text, "reboot kernel: cmdline = intel_iommu=on", "reboot kernel: reboot", "reboot "+pf1, "reboot enp1s0 vf 0: driver")
	n.inv.Cmdline += " intel_iommu=on"
	n.expect(text, "problem "+pf1+": vfio-pci needs an IOMMU")
}

func TestPromiseMissingIsNotZeroARemovedBlockWaitsForItsDeadlineAndForIdleVFs(t *testing.T) {
	n := newNode(t)
	n.remember(block("a", "num_vfs = 2"))
	n.withVFs(2).pf().VFs[1].InUse = true
	n.expect(nothing, "warning "+pf1+": no longer asked for, but kept: num_vfs, until 2026-03-01 12:30:00 UTC")
	n.now = n.now.Add(30 * time.Minute)
	n.expect(nothing, "warning "+pf1+": not yet back to its original num_vfs, because VF 1")
	n.pf().VFs[1].InUse = false
	n.expect(nothing, "live "+pf1+": num_vfs 2 -> 0")
}

func TestPromiseMissingIsNotZeroALostLabelHandsNoPFToAnotherBlock(t *testing.T) {
	n := newNode(t)
	text := block("gpu", `node_selector = "gpu"; priority = 1; num_vfs = 2`) + block("rest", "num_vfs = 4") +
		kernel(`node_selector = "!gpu"; cmdline = ["iommu=pt"]`)
	n.label(map[string]string{"gpu": "yes"})
	n.remember(text)
	n.withVFs(2)
	before, _ := n.plan(text)
	n.label(nil)
	goal, p := n.plan(text)
	if len(p.Steps) > 0 || goal.Intent != before.Intent {
		t.Errorf("a lost label changed the plan: %s", p.Steps.Summary())
	}
}

func TestPromiseMissingIsNotZeroAPFThatGoesKeepsItsRecord(t *testing.T) {
	n, text := newNode(t), block("a", "num_vfs = 2")
	n.remember(text)
	n.pf().Name, n.now = "", n.now.Add(time.Hour)
	n.remember(text)
	n.now = n.now.Add(time.Hour)
	n.remember(text)
	n.pf().Name, n.pf().HostUse = "enp1s0np0", true
	n.expect(text, "live enp1s0np0 (0000:01:00.0): num_vfs 0 -> 2", `warning pf "a": enp1s0 is now called enp1s0np0`)
}

func TestPromiseOwnershipAdoptedVFsAreNeverUndone(t *testing.T) {
	n := newNode(t).withVFs(2)
	n.remember(block("a", "num_vfs = 2"))
	n.expect(`stale_after = "0s"`)
}

func TestPromiseMissingIsNotZeroAStaleArgumentCostsNoReboot(t *testing.T) {
	n := newNode(t)
	n.remember(kernel(`cmdline = ["iommu=pt"]`))
	n.inv.NextBoot = &inventory.NextBoot{Base: n.inv.Cmdline, Cmdline: n.inv.Cmdline + " iommu=pt", Added: []string{"iommu=pt"}}
	n.inv.Cmdline += " iommu=pt"
	n.expect(nothing, "warning kernel: no longer asked for, but kept: iommu=pt")
	n.now = n.now.Add(time.Hour)
	n.expect(nothing, "live kernel: cmdline iommu=pt -> unset")
}

func TestRecordsFollowACardToAnotherAddress(t *testing.T) {
	n := newNode(t)
	n.remember(block("a", "num_vfs = 2"))
	n.inv.PFs[0].PCI, n.inv.PFs[1].PCI = "0000:02:00.0", "0000:03:00.0"
	if got := n.applied.Follow(&n.inv).Addresses(); len(got) != 1 || got[0] != "0000:02:00.0" {
		t.Errorf("the record is at %v", got)
	}
}
