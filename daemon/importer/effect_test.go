package importer

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
)

// sample is a policy whose resource has its name.
type sample struct {
	name, label, pf, vendor            string
	priority, numVFs, mtu, first, last int
	vfio                               bool
}

func randomSample(random *rand.Rand, i int) sample {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	s := sample{
		name: fmt.Sprint("p", i), label: pick("", "", "a", "b"), pf: pick("eth0", "eth0", "eth1", ""), vendor: pick("", "8086"),
		priority: 97 + random.IntN(3), numVFs: 4 + 2*random.IntN(3), mtu: []int{0, 0, 1400, 4000, 9000}[random.IntN(5)], vfio: random.IntN(3) == 0,
	}
	if s.last = s.numVFs - 1; s.pf == "" {
		s.vendor = "8086"
	} else {
		s.first = random.IntN(s.numVFs)
		s.last = min(s.last, s.first+random.IntN(3))
	}
	return s
}

func (s sample) yaml() string {
	selector, names, mtu, driver := "", "", "", "netdevice"
	if s.label != "" {
		selector = s.label + ": x"
	}
	if s.pf != "" {
		names = fmt.Sprintf(`"%s#%d-%d"`, s.pf, s.first, s.last)
	}
	if s.mtu > 0 {
		mtu = fmt.Sprint(s.mtu)
	}
	if s.vfio {
		driver = "vfio-pci"
	}
	return fmt.Sprintf("- {kind: %s, metadata: {name: %s}, spec: {resourceName: %[2]s, priority: %d, numVfs: %d, mtu: %q, deviceType: %s, nodeSelector: {%s}, nicSelector: {vendor: %q, pfNames: [%s]}}}\n",
		policyKind, s.name, s.priority, s.numVFs, mtu, driver, selector, s.vendor, names)
}

// operatorEffect is a model of the operator on one PF whose links start with an MTU of 1500.
func operatorEffect(samples []sample, labels map[string]string, pf inventory.PF) string {
	samples = slices.Clone(samples)
	slices.SortStableFunc(samples, func(a, b sample) int { return b.priority - a.priority })
	var groups []sample
	count, mtu, previous := 0, 0, -1
	for _, s := range samples {
		if (s.label != "" && labels[s.label] == "") || (s.pf != "" && s.pf != pf.Name) || (s.vendor != "" && s.vendor != pf.Vendor) {
			continue
		}
		groups = slices.DeleteFunc(groups, func(g sample) bool { return g.first <= s.last && s.first <= g.last })
		if len(groups) == 0 && previous != s.priority {
			count, mtu = 0, 0
		}
		groups, count, mtu, previous = append(groups, s), max(count, s.numVFs), max(mtu, s.mtu), s.priority
	}
	effect := fmt.Sprintf("%d VFs, MTU %d", count, max(mtu, 1500))
	for vf := range count {
		for _, g := range groups {
			if g.vfio {
				g.mtu = 0
			}
			if g.first <= vf && vf <= g.last {
				effect += fmt.Sprintf("; %d example.com/%s %v %d", vf, g.name, g.vfio, cmp.Or(g.mtu, 1500))
			}
		}
	}
	return effect
}

func plannedEffect(want plan.PF) string {
	count := *cmp.Or(want.NumVFs, new(0))
	effect := fmt.Sprintf("%d VFs, MTU %d", count, *cmp.Or(want.MTU, new(1500)))
	for index := range count {
		if vf := want.VFs[index]; vf.Offer != nil {
			effect += fmt.Sprintf("; %d %s %v %d", index, vf.Offer.Resource, *vf.Driver == inventory.VFIO, *cmp.Or(vf.MTU, new(1500)))
		}
	}
	return effect
}

func TestThePlannerGivesWhatTheOperatorWould(t *testing.T) {
	const rounds = 500
	random, warned := rand.New(rand.NewPCG(1, 2)), 0
	for range rounds {
		var samples []sample
		in := ""
		for i := range 2 + random.IntN(4) {
			samples = append(samples, randomSample(random, i))
			in += samples[i].yaml()
		}
		toml, warnings, err := Import([]File{{"in.yaml", []byte(in)}}, "example.com")
		if err != nil {
			t.Fatalf("%v\n%s", err, in)
		}
		if strings.Contains(strings.Join(warnings, ""), "also applies what the operator overrides") {
			warned++
			continue
		}
		settings, _ := config.Parse([]config.Source{{Text: string(toml)}})
		for _, labels := range []map[string]string{{}, {"a": "x"}, {"b": "x"}, {"a": "x", "b": "x"}} {
			for _, vendor := range []string{"8086", "15b3"} {
				inv := &inventory.Inventory{}
				for _, name := range []string{"eth0", "eth1", "eth2"} {
					inv.PFs = append(inv.PFs, inventory.PF{PCI: inventory.PFAddress(name), Name: name, Vendor: vendor, MTU: 1500, TotalVFs: 8})
				}
				goal := plan.Resolve(plan.Question{Settings: settings, Labels: plan.Labels{Current: labels}, Inventory: inv})
				for _, pf := range inv.PFs {
					if got, want := plannedEffect(goal.State.PFs[pf.PCI]), operatorEffect(samples, labels, pf); got != want {
						t.Fatalf("%s of %s with %v:\ngot  %s\nwant %s\n%v\n%s\n%s", pf.Name, vendor, labels, got, want, goal.Problems, in, toml)
					}
				}
			}
		}
	}
	if warned > rounds/20 {
		t.Errorf("%d of %d sets of policies could not be carried over exactly", warned, rounds)
	}
}
