package importer

import (
	"cmp"
	"slices"
)

// usualMTU is what an Ethernet link starts with. The operator only ever raises a PF's MTU, so up to here it leaves the PF alone.
const usualMTU = 1500

// outcome is what becomes of one PF. A zero value leaves a thing alone.
type outcome struct {
	numVFs, mtu int
	eswitch     string
	groups      []claim // in the order of their VFs
}

// operatorOutcome merges the claims on one PF, weakest first, as the operator does. A policy displaces the groups that it
// overlaps or whose resource it has. If another group stays, or the priorities are equal, the larger count and MTU hold.
func operatorOutcome(claims []claim) outcome {
	var o outcome
	var offered []claim
	for i, c := range claims {
		kept := slices.DeleteFunc(slices.Clone(o.groups), func(g claim) bool { return g.resource == c.resource || g.vfs.overlaps(c.vfs) })
		if len(kept) == 0 && (i == 0 || claims[i-1].priority != c.priority) {
			o = outcome{}
		}
		o = outcome{max(o.numVFs, c.numVFs), max(o.mtu, c.mtu), c.eswitch, append(kept, c)}
		// The operator's device plugin goes on offering kernel VFs that were displaced only for their resource's name.
		if offered = slices.DeleteFunc(offered, func(g claim) bool { return g.vfs.overlaps(c.vfs) }); !c.vfio {
			offered = append(offered, c)
		}
	}
	for _, g := range offered {
		if g.vfs.last < o.numVFs && g.mtu <= max(o.mtu, usualMTU) && !slices.ContainsFunc(o.groups, g.same) {
			o.groups = append(o.groups, g)
		}
	}
	if o.mtu <= usualMTU {
		o.mtu = 0
	}
	if claims[len(claims)-1].external {
		o = outcome{groups: o.groups}
	}
	o.sort()
	return o
}

func (c claim) same(other claim) bool { return c.policy == other.policy && c.vfs == other.vfs }

func (o outcome) sort() {
	slices.SortFunc(o.groups, func(a, b claim) int { return a.vfs.first - b.vfs.first })
}

func (o outcome) equal(other outcome) bool {
	return o.numVFs == other.numVFs && o.mtu == other.mtu && (o.eswitch == "switchdev") == (other.eswitch == "switchdev") &&
		slices.EqualFunc(o.groups, other.groups, claim.same)
}

// conflicts reports whether sriovd would refuse to combine two blocks.
func (o outcome) conflicts(other outcome) bool {
	return differ(o.numVFs, other.numVFs) || differ(o.mtu, other.mtu) || differ(o.eswitch, other.eswitch) ||
		slices.ContainsFunc(o.groups, func(a claim) bool {
			return slices.ContainsFunc(other.groups, func(b claim) bool { return a.vfs.overlaps(b.vfs) })
		})
}

func differ[T comparable](a, b T) bool {
	var unset T
	return a != unset && b != unset && a != b
}

// sriovdOutcome merges the blocks on a PF as sriovd does: from the highest priority down, each unless it conflicts.
func sriovdOutcome(blocks []*block, s scope) (o outcome) {
	var matching []*block
	for _, b := range blocks {
		if b.scope.covers(s) {
			matching = append(matching, b)
		}
	}
	slices.SortStableFunc(matching, func(a, b *block) int { return b.priority - a.priority })
	for _, b := range matching {
		if !o.conflicts(b.outcome) {
			o = outcome{cmp.Or(o.numVFs, b.numVFs), cmp.Or(o.mtu, b.mtu), cmp.Or(o.eswitch, b.eswitch), slices.Concat(o.groups, b.groups)}
		}
	}
	o.sort()
	return o
}
