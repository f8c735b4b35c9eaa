package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/internal/tunable"
	"github.com/sriovd/sriovd/test/sim"
)

// drawSetting returns a line of config for a descriptor. It takes the card's own names from what that shows.
func drawSetting(r *rand.Rand, d *tunable.Descriptor, shown inventory.Tuning) string {
	key := d.Key
	if own := shown.Values.Where(func(key string) bool { return tunable.Of(key) == d }).Keys(); len(own) > 0 {
		key = own[r.IntN(len(own))]
	}
	values := d.Type.Choices
	switch kind := d.Type.Kind; {
	case kind == tunable.Flag, kind == tunable.Reported && shown.Choices.Has(key):
		values = []string{"true", "false"}
	case kind == tunable.Number, kind == tunable.Reported && shown.Max.Has(key):
		values = []string{"8", "16", "24", "512"}
		if strings.Contains(key, "channels") || key == "vlan_qos" {
			values = []string{"1", "2", "4"}
		}
	case kind != tunable.Choice:
		values = []string{"smfs", "dmfs"}
	}
	return fmt.Sprintf("%s = %q", strings.Replace(key, "*", "absent", 1), values[r.IntN(len(values))])
}

func (s *simulated) tunables() (all []inventory.Tunables) {
	pf := s.observe().PFs[0]
	all = append(all, pf.Tuning.Values.Without(pf.Tuning.Next))
	for _, vf := range pf.VFs {
		all = append(all, vf.Tuning.Values)
	}
	return all
}

func (s *simulated) expectTunables(text string, warnings []string) {
	s.t.Helper()
	block := s.settings(text).PFs[0]
	for i, have := range s.tunables() {
		want := block.Tunables
		if i > 0 && len(block.VFs) == 0 {
			break
		} else if i > 0 {
			want = block.VFs[0].Tunables
		}
		if lacking := tunable.Differing(want, inventory.Tuning{Values: have}); lacking != "" {
			s.t.Fatalf("device %d lacks %s, with the warnings %q, after\n%s", i, tunable.Describe(lacking), warnings, text)
		}
	}
}

func TestPromiseLeastDisruptionEveryDescriptorAppliesLastsAndIsUndone(t *testing.T) {
	applied := map[*tunable.Descriptor]bool{}
	forEachCard(t, func(t *testing.T, model sim.Model, mode inventory.Eswitch) {
		s, r := simulate(t, sim.Card{Model: model}), rand.New(rand.NewPCG(uint64(len(mode)), uint64(model)))
		layout := func(count int) string { return fmt.Sprintf("num_vfs = %d; eswitch = %q", count, mode) }
		if report, _ := s.plan(block("a", layout(2))); len(report.Problems) > 0 {
			return // it has no such mode
		}
		s.apply(block("a", layout(2)))
		before, shown := s.tunables(), s.observe().PFs[0].Tuning
		for _, d := range tunable.All(tunable.PF | tunable.VF) {
			// Firmware and bridges have tests of their own.
			for try := 0; try < 4 && d.Cost != tunable.Reboot && d.Family.Object == ""; try++ {
				keys, others := map[tunable.Place][]string{}, tunable.All(tunable.PF)
				for _, d := range slices.Compact([]*tunable.Descriptor{d, others[r.IntN(len(others))]}) {
					for _, place := range []tunable.Place{tunable.PF, tunable.VF} {
						if d.Family.On&place != 0 && d.Cost != tunable.Reboot && d.Family.Object == "" && (place == tunable.PF || !d.BeforeVFs) {
							keys[place] = append(keys[place], drawSetting(r, d, shown))
						}
					}
				}
				if strings.HasPrefix(d.Key, "vlan_") {
					keys[tunable.VF] = append(keys[tunable.VF], "vlan = 5")
				}
				lines := slices.Concat([]string{layout(2 + r.IntN(4)/3)}, keys[tunable.PF], []string{"[[pf.vfs]]"}, keys[tunable.VF])
				text := forgetful + block("a", strings.Join(lines, "; "))
				if report, p := s.plan(text); len(report.Problems) > 0 || p.Steps.Has(plan.Flash) {
					continue
				}
				applied[d] = true
				if s.expectTunables(text, s.apply(text).Warnings); r.IntN(3) == 0 {
					s.expectTunables(text, s.boot())
				}
			}
		}
		s.apply(forgetful + block("a", layout(2)))
		if after := s.tunables(); !slices.Equal(before, after) {
			t.Errorf("it had\n%q, and is left with\n%q", before, after)
		}
	})
	// No simulated driver has these.
	absent := "ethtool.channels.rx ethtool.channels.tx ethtool.channels.other ethtool.rings.rx-mini ethtool.rings.rx-jumbo"
	for _, d := range tunable.All(tunable.PF | tunable.VF) {
		if !applied[d] && d.Cost != tunable.Reboot && d.Family.Object == "" && !slices.Contains(strings.Fields(absent), d.Key) {
			t.Errorf("%s was never applied", d.Key)
		}
	}
}

func TestIGBKeepsItsPauseSettingWhenTheLinkComesUp(t *testing.T) {
	s := simulate(t, sim.Card{Model: sim.IGB})
	s.apply(block("a", "num_vfs = 2; ethtool.pause.rx = true"))
	off := block("a", "num_vfs = 3; ethtool.pause.rx = false")
	s.apply(off)
	s.Renegotiate(port)
	s.expectTunables(off, nil)
}

func TestThePlanChecksTheCardsOwnMaximaAndNames(t *testing.T) {
	s := simulate(t, sim.Card{Model: sim.ICE})
	s.apply(block("a", "num_vfs = 2"))
	for keys, why := range map[string]string{
		"ethtool.rings.rx = 8192":             "allows 4096 at most",
		"ethtool.rings.rx-mini = 8":           "use one of rx, tx",
		"ethtool.features.gro = false":        "use one of rx-checksum, rx-gro",
		"ethtool.features.highdma = false":    "has it fixed",
		"ethtool.private_flags.legacy = true": "use one of legacy-rx, vf-vlan-pruning",
		`devlink.enable_roce = "maybe"`:       "write true or false",
		"devlink.tx_scheduling_layers = 500":  "allows 255 at most",
		"[[pf.vfs]]; ethtool.rings.tx = 8192": "for VF 0: the card allows 4096",
		"[[pf.vfs]]; msix_vectors = 33":       "comes to 66 over all VFs, and the PF's pool has 64",
		`ovs.bridge = "br0"`:                  "the database of Open vSwitch does not answer",
		`lag = "bond0"`:                       "no other port of its card",
		`firmware.total_vfs = 9`:              "only NVIDIA's firmware",
	} {
		s.refuses(block("a", "num_vfs = 2; "+keys), why)
	}
	igb := simulate(t, sim.Card{})
	igb.refuses(block("a", "num_vfs = 2; ethtool.channels.combined = 4"), "igb allows 2 at most once it has VFs")
	igb.refuses(block("a", `ethtool.fec = "rs"`), "its driver has no ethtool.fec")
}

func TestPromiseInUseEachSettingCostsWhatItDisturbs(t *testing.T) {
	s := simulate(t, sim.Card{Model: sim.ICE})
	s.apply(block("a", "num_vfs = 2"))
	impact := func(keys string) plan.Impact {
		report, _ := s.plan(block("a", "num_vfs = 2; "+keys))
		return report.Impact
	}
	costs := map[string][2]plan.Impact{
		"ethtool.coalesce.rx-usecs = 0":                 {plan.Live, plan.Live},
		"ethtool.rings.rx = 512":                        {plan.Live, plan.Drain},
		"ethtool.private_flags.vf-vlan-pruning = true":  {plan.Drain, plan.Drain},
		"devlink.tx_scheduling_layers = 5":              {plan.Reboot, plan.Reboot},
		"[[pf.vfs]]; range = 0; msix_vectors = 4":       {plan.Live, plan.Drain},
		"[[pf.vfs]]; range = 0; ethtool.rings.rx = 512": {plan.Live, plan.Drain},
		"[[pf.vfs]]; range = 1; ethtool.rings.rx = 512": {plan.Live, plan.Live},
	}
	for held := range 2 {
		for keys, want := range costs {
			if got := impact(keys); got != want[held] {
				t.Errorf("%s, with %d VFs held: %s, want %s", keys, held, got, want[held])
			}
		}
		if held == 0 {
			s.must(s.HoldVF(port, 0, sim.Holder{Pod: "u"}))
		}
	}
}

func TestPromiseInUseTheHostChecksAgainBeforeItDropsTheLink(t *testing.T) {
	s := simulate(t, sim.Card{})
	s.apply(block("a", "num_vfs = 1"))
	_, p := s.plan(block("a", "num_vfs = 1; ethtool.rings.rx = 512"))
	s.must(s.HoldVF(port, 0, sim.Holder{Pod: "u"}))
	if err := s.carryOut(p); err == nil || len(s.Violations()) > 0 {
		t.Errorf("got %v, and %q", err, s.Violations())
	}
}

func TestAVFGetsItsValuesBackAfterARebind(t *testing.T) {
	s, keys := simulate(t, sim.Card{Model: sim.MLX5}), "num_vfs = 1; [[pf.vfs]]; msix_vectors = 4; ethtool.rings.rx = 512"
	for _, text := range []string{keys, keys + `; mac = "stable"`, strings.Replace(keys, "= 4", "= 6", 1)} {
		s.expectTunables(block("a", text), s.apply(block("a", text)).Warnings)
		s.must(s.RebindVF(port, 0, ""))
		s.expectTunables(block("a", text), s.restore(plan.Comparison{}))
	}
	s.apply(forgetful + block("a", `num_vfs = 1; [[pf.vfs]]; driver = "vfio-pci"; msix_vectors = 6`))
	s.apply(forgetful + block("a", `num_vfs = 1; [[pf.vfs]]; driver = "vfio-pci"; msix_vectors = 8`))
	if vf := s.PF(port).VFs[0]; vf.Vectors != 8 || vf.Driver != "vfio-pci" {
		t.Errorf("the VF is %+v", vf)
	}
}

func TestADriverInitValueCountsOnlyOnceTheDriverHasReloaded(t *testing.T) {
	s := simulate(t, sim.Card{Model: sim.MLX5})
	keys := `num_vfs = 2; mtu = 9000; eswitch = "switchdev"; ethtool.rings.rx = 512`
	s.apply(block("a", keys))
	text := block("a", keys+`; devlink = { max_macs = 16, flow_steering_mode = "smfs" }`)
	killed := s.Process()
	killed.SetHook(func(effect string, do func() error) error {
		if strings.HasPrefix(effect, "reload") {
			killed.Kill()
		}
		return do()
	})
	_, p := s.plan(text)
	if err := s.through(killed).carryOut(p); err == nil {
		t.Fatal("it was not cut short")
	}
	s.expectTunables(text, s.apply(text).Warnings)
	if pf := s.PF(port); s.ParamInForce(port, "max_macs") != "16" || !pf.Switchdev || !pf.TCOffload || pf.MTU != 9000 || len(pf.VFs) != 2 {
		t.Errorf("the PF is %+v", pf)
	}
}

func TestHugePagesAreSetByNodeAndGivenBack(t *testing.T) {
	s := simulate(t, sim.Card{})
	text := kernel(`hugepages = [{ size = "2M", count = 512, numa_node = 1 }, { size = "1Gi", count = 4 }]`)
	report, _ := s.plan(text)
	mentions(t, report.Warnings, "once kubelet has restarted")
	s.apply(text)
	s.boot()
	if pools := s.observe().Effects.HugePages; pools["2M"].ByNode[1] != 512 || pools["2M"].Count != 512 || pools["1G"].Count != 4 {
		t.Errorf("the pools are %v", pools)
	}
	s.LimitHugePages("1G", 3)
	_, p := s.plan(strings.Replace(text, "= 4", "= 8", 1))
	mentions(t, []string{fmt.Sprint(s.carryOut(p))}, "8 are asked for, and the kernel has found room for 6")
	if s.apply(forgetful); s.HugePages("2M")+s.HugePages("1G") != 0 {
		t.Error("pages are left")
	}
	for keys, why := range map[string]string{
		`{ size = "32M", count = 1 }`:                                           "only of 2M and 1G",
		`{ size = "1G", count = 300 }`:                                          "this machine has 256 GiB",
		`{ size = "1G", count = 1, numa_node = 2 }`:                             "only 0-1",
		`{ size = "2M", count = 1 }, { size = "2M", count = 1, numa_node = 0 }`: "keep one way",
	} {
		s.refuses(kernel("hugepages = ["+keys+"]"), why)
	}
}
