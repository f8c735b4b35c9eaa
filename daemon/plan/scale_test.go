package plan_test

import (
	"fmt"
	"testing"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
)

// planLargeHost returns all the planning of one turn for 16 PFs, whose VFs each need a MAC and a VLAN.
func planLargeHost(t testing.TB, vfs int) func() {
	settings, err := config.Parse([]config.Source{{Name: "config.toml", Text: `[[pf]]
name = "all"
match.driver = "ice"
num_vfs = "max"
mtu = 1500
[[pf.vfs]]
resource = "example.com/a"
mac = "stable"
vlan = 5`}})
	if err != nil {
		t.Fatal(err)
	}
	var inv inventory.Inventory
	for i := range 16 {
		pf := inventory.PF{
			PCI: inventory.PFAddress(fmt.Sprintf("0000:%02x:00.0", i)), Name: fmt.Sprint("eth", i), Driver: "ice",
			MAC: inventory.MAC(fmt.Sprintf("52:54:00:aa:00:%02x", i)), LinkType: inventory.Ethernet, Up: true, MTU: 1500, TotalVFs: vfs,
		}
		for index := range vfs {
			pf.VFs = append(pf.VFs, inventory.VF{
				Index: index, PCI: inventory.VFAddress(fmt.Sprint(i, "/", index)), Driver: "iavf",
				VFAttrs: inventory.VFAttrs{MAC: new(inventory.MAC("00:00:00:00:00:00")), VLAN: new(0), MTU: new(1500)},
			})
		}
		inv.PFs = append(inv.PFs, pf)
	}
	applied := plan.Resolve(plan.Question{Settings: settings, Inventory: &inv}).State
	return func() {
		goal := plan.Resolve(plan.Question{Settings: settings, Inventory: &inv, Applied: applied})
		p := plan.Compare(plan.Comparison{Target: goal.State, Inventory: &inv, Applied: applied, Restore: true})
		if len(p.Steps.Disturbed()) != 16*vfs || len(p.Steps.Work().PFs) != 16 || plan.NewReport(goal, p).Impact != plan.Live {
			t.Fatalf("the plan is %s", p.Steps.Summary())
		}
	}
}

// Allocations stand in for time, which a busy machine would distort.
func TestPlanningGrowsLinearly(t *testing.T) {
	small, large := testing.AllocsPerRun(1, planLargeHost(t, 25)), testing.AllocsPerRun(1, planLargeHost(t, 256))
	if large > 12*small {
		t.Errorf("256 VFs a PF take %.0f allocations, and 25 take %.0f", large, small)
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, vfs := range []int{25, 256} {
		b.Run(fmt.Sprint("16x", vfs), func(b *testing.B) {
			for run := planLargeHost(b, vfs); b.Loop(); {
				run()
			}
		})
	}
}
