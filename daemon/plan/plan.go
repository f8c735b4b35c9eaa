// Package plan decides what to change, why, and at what cost. It does no I/O and has no clock.
//
// Resolve turns settings and labels into a Goal for this hardware. Compare turns
// a state and an inventory into steps.
package plan

import (
	"slices"

	"github.com/sriovd/sriovd/host/change"
	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/host/inventory"
)

// Kind is when a step is carried out.
type Kind int

// The kinds of step.
const (
	// Program changes the running kernel.
	Program Kind = iota
	// Reoffer only changes what kubelet is offered.
	Reoffer
	// Stage changes what the next boot gets.
	Stage
	// Restart is the reboot itself.
	Restart
	// AfterRestart has to wait for it.
	AfterRestart
)

// wholePF is the VF index of a step that is not about one VF.
const wholePF = -1

// Step is one difference between a state and the host.
type Step struct {
	Kind             Kind
	Target           string
	Action, From, To string
	Impact           Impact
	Reason           string
	PF               inventory.PFAddress // empty for the kernel's parameters
	// Disturbs lists the VFs that must be free first.
	Disturbs []*inventory.VF
	// HostUse is set if the host's own traffic is at stake, WholeNode if every pod must leave for that.
	HostUse, WholeNode bool

	vf      int
	restore bool
	work    func(*Work)
}

// Work is what some steps ask of the host.
type Work struct {
	change.Set
	// Cmdline, unless nil, is to become sriovd's edit of the next boot's arguments.
	Cmdline *cmdline.Edit
}

// pf returns the entry for a PF. Steps come PF by PF and VF by VF, so it is the last one or new.
func (w *Work) pf(address inventory.PFAddress) *change.PF {
	if len(w.PFs) == 0 || w.PFs[len(w.PFs)-1].Address != address {
		w.PFs = append(w.PFs, change.PF{Address: address})
	}
	return &w.PFs[len(w.PFs)-1]
}

// Steps are in the order of their targets.
type Steps []Step

// Impact is that of the highest step.
func (s Steps) Impact() Impact {
	impact := None
	for i := range s {
		impact = max(impact, s[i].Impact)
	}
	return impact
}

// Where returns the steps that keep accepts.
func (s Steps) Where(keep func(*Step) bool) Steps {
	var kept Steps
	for i := range s {
		if keep(&s[i]) {
			kept = append(kept, s[i])
		}
	}
	return kept
}

// Of returns the steps of these kinds.
func (s Steps) Of(kinds ...Kind) Steps {
	return s.Where(func(step *Step) bool { return slices.Contains(kinds, step.Kind) })
}

// Live returns the steps that disturb no workload.
func (s Steps) Live() Steps { return s.Where(func(step *Step) bool { return step.Impact == Live }) }

// Has reports whether there is a step of this kind.
func (s Steps) Has(kind Kind) bool { return len(s.Of(kind)) > 0 }

// StepID is equal for steps that give the same thing the same value.
type StepID struct {
	target, action, to string
	vf                 int
}

// ID recognises a step in another plan.
func (s *Step) ID() StepID { return StepID{s.Target, s.Action, s.To, s.vf} }

// Without returns the steps that are not among the others.
func (s Steps) Without(others Steps) Steps {
	ids := map[StepID]bool{}
	for i := range others {
		ids[others[i].ID()] = true
	}
	return s.Where(func(step *Step) bool { return !ids[step.ID()] })
}

// Disturbed lists, once each, the VFs that must be free first.
func (s Steps) Disturbed() []*inventory.VF {
	var all []*inventory.VF
	seen := map[inventory.VFAddress]bool{}
	for i := range s {
		for _, vf := range s[i].Disturbs {
			if !seen[vf.PCI] {
				seen[vf.PCI] = true
				all = append(all, vf)
			}
		}
	}
	return all
}

// PFs lists the PFs that the steps change.
func (s Steps) PFs() []inventory.PFAddress {
	var all []inventory.PFAddress
	for i := range s {
		if s[i].PF != "" {
			all = append(all, s[i].PF)
		}
	}
	return slices.Compact(all)
}

// Work gathers what the steps ask of the host.
func (s Steps) Work() Work {
	var w Work
	for i := range s {
		if s[i].work != nil {
			s[i].work(&w)
		}
	}
	return w
}

// Plan is the way from a host to a state.
type Plan struct {
	Steps    Steps
	Problems []string
	Warnings []string
	// Missing says, by PF, what the state counts on and the host does not have.
	Missing map[inventory.PFAddress]string
	// Reached is the state once the steps are done: the target, with what could not be done left as it was applied.
	Reached State
	// Originals is to be recorded before the first step, and Remaining after the last.
	Originals, Remaining State
}

// Comparison is all that decides the steps.
type Comparison struct {
	Target    State
	Inventory *inventory.Inventory
	Applied   State
	// Programmed is set once the target's VFs have been programmed, so that
	// what a CNI plugin then does to them is not taken for work left to do.
	Programmed bool
	Originals  State
	// Restore gives whatever the target does not mention its original value back.
	Restore bool
	Undo    Undo
	Booting bool
}

// Undo is what the operation under way has done. Taking that back may cost a
// drain or a reboot, which restoring something stale never may.
type Undo struct {
	PFs []inventory.PFAddress `json:"pfs,omitempty"`
	// Abandoned lists the targets that it gave up after changing the host. A VF may have gone to a pod with their values.
	Abandoned []State `json:"abandoned,omitempty"`
	// Tried is the boot settings that the host last came up with, in the boot TriedIn.
	Tried   BootSettings `json:"tried,omitzero"`
	TriedIn string       `json:"tried_in,omitempty"`
	// Cmdline is the kernel's when the operation began.
	Cmdline string `json:"cmdline,omitempty"`
}

type comparer struct {
	Comparison
	plan Plan
	// iommuComing is set if the planned reboot turns the IOMMU on.
	iommuComing bool
}

// Compare plans the way from the inventory to the target.
func Compare(in Comparison) Plan {
	c := &comparer{Comparison: in}
	c.plan.Missing = map[inventory.PFAddress]string{}
	for _, state := range []*State{&c.plan.Reached, &c.plan.Originals, &c.plan.Remaining} {
		state.PFs = map[inventory.PFAddress]PF{}
	}
	c.plan.Reached.Kernel = in.Target.Kernel
	c.compareBootSettings()
	addresses := union(in.Target.Addresses(), in.Originals.Addresses())
	slices.Sort(addresses)
	c.compareModules()
	for _, address := range addresses {
		c.comparePF(address)
	}
	c.compareSysctls()
	return c.plan
}

// RemakesVFs reports whether VFs come, go or change their driver.
func (w Work) RemakesVFs() bool {
	return slices.ContainsFunc(w.PFs, func(pf change.PF) bool {
		return pf.NumVFs != nil || slices.ContainsFunc(pf.VFs, func(vf change.VF) bool { return vf.Driver != nil })
	})
}
