package operation

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
)

// An operation must still see the cards of its target, except those that were missing to begin with,
// and every card that it may have harmed. Until it does, it is not verified.

// RequireCards sets those cards for a new goal, to which p leads in place of before.
// The ones at risk are noted ahead of time, since a boot changes them even if
// a full disk takes no record. One that goes is required whatever the config says next, until a person moves on from a failure.
func (op *Operation) RequireCards(goal plan.Goal, p, before plan.Plan, applied plan.State, inv *inventory.Inventory) {
	afresh := !op.Touched || op.Direction == Rollback || op.Local()
	op.Excused = slices.DeleteFunc(slices.Sorted(maps.Keys(p.Missing)), func(a inventory.PFAddress) bool {
		_, atRisk := op.Undo.Expected.PFs[a]
		return !afresh && atRisk && before.Missing[a] != "" && !slices.Contains(op.Excused, a)
	})
	atRisk := goal.State.Differing(applied)
	if p.Steps.Has(plan.Restart) {
		// A card whose block is dropped may be what the new boot settings are meant to take away.
		atRisk = goal.Claimed()
	} else if afresh && op.Touched {
		atRisk = append(atRisk, op.Undo.Expected.Addresses()...)
	}
	if afresh {
		op.Undo.Expected = plan.State{}
	}
	op.Undo.Expect(inv, atRisk)
}

// RefusedSince reports whether the goal, with the config unchanged, has come to refuse a PF that the operation has begun to change.
func (op *Operation) RefusedSince(goal plan.Goal) bool {
	unlike := slices.DeleteFunc(op.Target.Differing(goal.State), func(a inventory.PFAddress) bool { return !slices.Contains(op.Undo.PFs, a) })
	return op.Intent == goal.Intent && goal.Refuses(unlike)
}

// MissingCard names a required card that its plan does not find, or is empty.
func (op *Operation) MissingCard(p plan.Plan) string {
	// A rollback answers only for the applied state. The failure keeps the slot for the rest.
	beyond := slices.DeleteFunc(op.Undo.Expected.Addresses(), func(a inventory.PFAddress) bool {
		_, applied := op.Target.PFs[a]
		return applied || op.Direction != Rollback
	})
	return cmp.Or(FirstMissing(p.Missing, op.Excused), FirstMissing(p.Lost, beyond))
}

// FirstMissing says why the first of the PFs is missing, or is empty.
func FirstMissing(missing map[inventory.PFAddress]string, excused []inventory.PFAddress) string {
	for _, address := range slices.Sorted(maps.Keys(missing)) {
		if !slices.Contains(excused, address) {
			return missing[address]
		}
	}
	return ""
}
