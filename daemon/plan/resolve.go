package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/host/inventory"
)

// Question is all that decides what a host should look like.
type Question struct {
	Settings  *config.Settings
	Labels    Labels
	Inventory *inventory.Inventory
	Applied   State
	Stale     Stale
	Now       time.Time
	// Booting is set until kubelet may start.
	Booting bool
}

// Goal is what a host should look like.
type Goal struct {
	State State
	Stale Stale
	// Intent changes only when the config, or the choice of blocks, does.
	Intent   string
	Problems []string
	Warnings []string
	// Awaited names the PFs that a block counts on and that may yet appear.
	Awaited []string
	// Matched names the [[pf]] blocks that select this node and match a PF of it.
	Matched []string
	// inDoubt has the PFs that a block would set, but for a lost label. It has no order, and may repeat one.
	inDoubt []inventory.PFAddress
	// refused has the PFs that cannot have what their blocks ask for.
	refused []inventory.PFAddress
}

// Refuses reports whether one of these PFs cannot have what its blocks ask for.
func (g Goal) Refuses(pfs []inventory.PFAddress) bool {
	return slices.ContainsFunc(pfs, func(a inventory.PFAddress) bool { return slices.Contains(g.refused, a) })
}

// Claimed lists the PFs that a block asks for, or would but for a lost label.
func (g Goal) Claimed() []inventory.PFAddress {
	asked := slices.DeleteFunc(g.State.Addresses(), func(a inventory.PFAddress) bool { return len(g.State.PFs[a].Blocks) == 0 })
	return union(asked, g.inDoubt)
}

type resolver struct {
	Question
	goal   Goal
	chosen []string
	// held are the PFs that stay as they were applied, with no deadline.
	held     map[inventory.PFAddress]bool
	firmware map[inventory.PFAddress]inventory.Tunables
	// coming has the PFs that wait for their firmware, as that will leave them.
	coming map[inventory.PFAddress]*inventory.PF
}

// Resolve works out the goal: what the selected blocks ask of this hardware,
// over what is no longer asked for but not yet stale.
func Resolve(q Question) Goal {
	r := &resolver{Question: q, held: map[inventory.PFAddress]bool{}, firmware: map[inventory.PFAddress]inventory.Tunables{}, coming: map[inventory.PFAddress]*inventory.PF{}}
	r.goal.Stale = Stale{}
	claims, inForce := r.claims()
	r.goal.State.PFs = r.keepLeftovers(r.checkPairs(r.wantedPFs(claims, inForce)), inForce)
	r.goal.State.Kernel = r.keepKernelLeftovers(r.wantedKernel())
	r.goal.State.Kernel.Firmware = r.wantedFirmware(inForce)
	r.goal.State.BeforeNetwork = q.Settings.Boot.BeforeNetwork || r.goal.State.needsEarlyVFs()
	r.goal.State.OtherPlugin = !q.Settings.DevicePlugin.Builtin
	r.goal.Intent = intent(q.Settings, r.chosen)
	return r.goal
}

// claim is the blocks that match one PF.
type claim struct {
	blocks  []*config.PF
	name    string // that they matched
	inDoubt bool
}

// claims matches blocks with PFs. It also returns the names of the blocks in force.
func (r *resolver) claims() (map[inventory.PFAddress]claim, []string) {
	claims := map[inventory.PFAddress]claim{}
	var inForce []string
	for i := range r.Settings.PFs {
		block := &r.Settings.PFs[i]
		verdict := r.judge("pf", block.Name, block.NodeSelector)
		if verdict == passedOver {
			continue
		}
		found := r.matching(block)
		if verdict == selected {
			if inForce = append(inForce, block.Name); len(found) > 0 {
				r.goal.Matched = append(r.goal.Matched, block.Name)
			}
			if !r.countFits(block, found) {
				continue
			}
		} else if block.NodeSelector.Matches(r.Labels.Remembered()) {
			r.goal.inDoubt = slices.AppendSeq(r.goal.inDoubt, maps.Keys(found))
		}
		for address, name := range found {
			c := claims[address]
			if verdict == inDoubt {
				c.inDoubt = true
			} else {
				c.blocks = append(c.blocks, block)
			}
			if c.name == "" || name != r.Inventory.PF(address).Name {
				c.name = name
			}
			claims[address] = c
		}
	}
	for address, c := range claims {
		if c.inDoubt && len(c.blocks) > 0 { // the doubt holds back the other blocks too
			r.goal.inDoubt = append(r.goal.inDoubt, address)
		}
	}
	return claims, inForce
}

// matching returns the usable PFs that a block matches, each with the name that it matched.
func (r *resolver) matching(block *config.PF) map[inventory.PFAddress]string {
	found := map[inventory.PFAddress]string{}
	for i := range r.Inventory.PFs {
		pf := &r.Inventory.PFs[i]
		if pf.Name == "" {
			continue
		}
		if matches(block.Match, pf, namesOf(pf)) {
			found[pf.PCI] = pf.Name
		} else if name, ok := formerName(r.Inventory, r.Applied.PFs[pf.PCI], block.Name); ok && matches(block.Match, pf, []string{name}) {
			found[pf.PCI] = name
			if r.Inventory.Settling && !pf.Up {
				continue // udev may yet give it its name back
			}
			r.goal.Warnings = append(r.goal.Warnings, fmt.Sprintf("pf %q: %s is now called %s and keeps its VFs; add that name to match.names", block.Name, name, pf))
		}
	}
	return found
}

// countFits reports on a block that matches too few or too many PFs, and holds those PFs as they are.
func (r *resolver) countFits(block *config.PF, found map[inventory.PFAddress]string) bool {
	count := block.Match.Count
	if count == nil || *count == len(found) {
		if len(found) == 0 && count == nil {
			r.goal.Warnings = append(r.goal.Warnings, fmt.Sprintf("pf %q matches no PF%s", block.Name, r.whyTooFew(block.Match)))
			if r.Inventory.Settling {
				r.goal.Awaited = append(r.goal.Awaited, fmt.Sprintf("pf %q matches no PF yet", block.Name))
			}
		} else {
			r.warnOfNamedCards(block)
		}
		return true
	}
	problem := fmt.Sprintf("pf %q matches %d PFs, but match.count is %d", block.Name, len(found), *count)
	remedy := listsThem
	if len(found) < *count {
		r.goal.Awaited, remedy = append(r.goal.Awaited, problem), r.whyTooFew(block.Match)
	}
	r.goal.Problems = append(r.goal.Problems, problem+remedy)
	for address := range found {
		r.held[address] = true
	}
	return false
}

func (r *resolver) wantedPFs(claims map[inventory.PFAddress]claim, inForce []string) map[inventory.PFAddress]PF {
	wanted := map[inventory.PFAddress]PF{}
	owners := map[string]string{}
	for _, pf := range r.incumbentsFirst() {
		c := claims[pf.PCI]
		applied, wasApplied := r.Applied.PFs[pf.PCI]
		switch {
		case !pf.Usable():
			if len(c.blocks) > 0 && !wasApplied {
				r.goal.Problems = append(r.goal.Problems, fmt.Sprintf("%s cannot be read: %s", pf, pf.Unreadable))
			}
			r.held[pf.PCI] = len(stillAsking(applied, inForce)) > 0
		case c.inDoubt || len(c.blocks) == 0 || r.held[pf.PCI]:
		default:
			want, err := r.merge(pf, c.blocks)
			if coming := cmp.Or(r.coming[pf.PCI], pf); err == nil {
				err = cmp.Or(r.checkDriver(coming, want), r.checkTunables(coming, want))
			}
			if err == nil {
				err = claimAddresses(owners, pf, want)
			}
			if err != nil {
				r.goal.Problems = append(r.goal.Problems, fmt.Sprintf("%s: %v", pf, err))
				r.goal.refused = append(r.goal.refused, pf.PCI)
				r.held[pf.PCI], r.coming[pf.PCI] = true, nil
				continue
			} else if r.coming[pf.PCI] != nil {
				r.goal.Warnings, r.held[pf.PCI] = append(r.goal.Warnings, fmt.Sprintf("%s: %s", pf, awaitsFirmware)), true
				continue
			}
			want.Card.Name = c.name
			wanted[pf.PCI] = want
		}
	}
	return wanted
}

// stillAsking lists those of a record's blocks that are in force.
func stillAsking(applied PF, inForce []string) []string {
	return slices.DeleteFunc(slices.Clone(applied.Blocks), func(name string) bool { return !slices.Contains(inForce, name) })
}

// incumbentsFirst orders the PFs so that a card which comes later cannot take the addresses that another's VFs have.
func (r *resolver) incumbentsFirst() []*inventory.PF {
	var incumbents, others []*inventory.PF
	for i := range r.Inventory.PFs {
		if pf := &r.Inventory.PFs[i]; len(r.Applied.PFs[pf.PCI].VFs) > 0 {
			incumbents = append(incumbents, pf)
		} else {
			others = append(others, pf)
		}
	}
	return append(incumbents, others...)
}
