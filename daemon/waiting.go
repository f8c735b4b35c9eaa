package daemon

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube/slot"
)

// waiting is the turn of a node with no operation under way.
func (t *turn) waiting() outcome {
	sure, unsure := t.sightDrift()
	needed := t.plan.Steps.Without(t.repairable(sure)).Without(unsure)
	if t.adopt(needed) {
		return proceed()
	}
	if o := t.repair(sure); o != nil {
		return *o
	}
	if op := t.op(); op != nil && op.Namespace != t.settings.Kubernetes.Namespace {
		return *cmp.Or(t.giveBack(), new(proceed())) // before the connection moves, and the old Lease is out of sight
	}
	var idle *outcome
	if len(needed) == 0 {
		idle = new(t.resting())
	} else if idle = t.holdBack(needed); idle == nil {
		return t.takeSlot(needed)
	} else if idle.passing {
		return *idle
	}
	t.cluster.slots.StopWaiting()
	if o := t.giveBack(); o != nil {
		return *o
	}
	t.ensureFiles(*idle)
	return *idle
}

// adopt records as applied what the host already has, and reports whether that was news to the planner.
func (t *turn) adopt(needed plan.Steps) bool {
	before := t.state().Applied
	adopted := t.plan.Adopted(before, needed)
	message, done := "", len(needed) == 0 && len(t.problems()) == 0
	if done && t.state().AppliedHash != t.settings.Hash {
		message = fmt.Sprintf("config %s is applied", t.settings.Hash)
	}
	t.journal.Note(message, func(s *journal.State) {
		s.Applied = adopted
		if len(needed) == 0 {
			s.Established, s.Yield = s.Established || done || len(adopted.PFs) > 0, journal.Yield{}
		}
		if len(t.plan.Steps) == 0 {
			s.Originals = t.plan.Remaining
		}
		if done {
			s.AppliedHash, s.RebootsSpent = t.settings.Hash, nil
		}
	})
	return !adopted.Equal(before)
}

func (t *turn) problems() []string { return slices.Concat(t.goal.Problems, t.plan.Problems) }

// resting is the outcome of a node with nothing to roll out.
func (t *turn) resting() outcome {
	o := outcome{phase: status.Idle, reason: status.Configured, message: fmt.Sprintf("config %s is applied", t.settings.Hash)}
	missing := cmp.Or(firstMissing(t.plan.Missing, nil), t.renamePending(t.kept.Steps.PFs()...))
	switch errs := t.config.errors(); {
	case t.config.absent():
		o.reason, o.message = status.NoConfig, "there is no "+t.ConfigPath+", so this host is left alone"
	case len(errs) > 0:
		o.reason, o.message = status.InvalidConfig, "the config on disk is not used: "+firstOf(errs)
	case len(t.problems()) > 0:
		o.reason, o.message = status.Problem, firstOf(t.problems())
	case missing != "":
		o.reason, o.message = status.PFMissing, missing
	case t.drift.trouble != "":
		o.reason, o.message = status.Drift, t.drift.trouble
	case t.journal.Err() != nil:
		o.reason, o.message = status.JournalUnwritable, t.unwritable(t.journal.Err()).message
	}
	return o
}

// holdBack returns why no operation starts now, or nil.
func (t *turn) holdBack(needed plan.Steps) *outcome {
	if err := t.journal.Err(); err != nil {
		return new(t.unwritable(err))
	}
	if yield := t.state().Yield; yield.Intent == t.goal.Intent && t.now.Before(yield.Until) {
		return new(t.waitFor(status.Yielded, yield.Message).after(yield.Until.Sub(t.now)))
	}
	return t.closedGate(needed, false)
}

func (t *turn) newOperation() *journal.Operation {
	return &journal.Operation{
		ID: strings.ToLower(rand.Text()[:8]), Phase: status.Waiting, BootID: t.inventory.BootID,
		Undo: plan.Undo{Cmdline: t.inventory.Cmdline},
	}
}

// takeSlot records the operation, and starts it once it has a slot.
func (t *turn) takeSlot(needed plan.Steps) outcome {
	alone, summary := t.alone(), needed.Summary()
	message := ""
	if t.op() == nil {
		message = fmt.Sprintf("config %s needs a %s change: %s", t.settings.Hash, needed.Impact(), summary)
	}
	err := t.journal.Commit(message, func(s *journal.State) {
		if s.Operation == nil {
			s.Operation = t.newOperation()
		}
		op := s.Operation
		t.aim(op, t.plan)
		op.Local, op.Namespace = alone, t.cluster.namespace
		op.Cordoned = op.Cordoned || (!alone && t.view.Node.Marked)
	})
	if err != nil {
		return t.unwritable(err)
	}
	if o := t.holdSlot(); o != nil {
		if o.reason == status.NoSlot && leftMarks(t.op()) {
			// Its slot was taken away, and a cordon without one would break the budget.
			return *cmp.Or(t.giveBack(), o)
		}
		return *o
	}
	scope, next := t.scope(t.plan.Steps), status.Applying
	if scope > plan.Nobody && !alone {
		next = status.Draining
	}
	return t.enter(next, "starting: "+summary, func(op *journal.Operation) { op.Admitted = max(op.Admitted, scope) })
}

// holdSlot takes a slot, or finds the one that this node has. It returns nil once there is one, or none is needed.
func (t *turn) holdSlot() *outcome {
	if t.alone() {
		return nil
	}
	progress := slot.Progress{Phase: string(status.Applying), Reason: string(status.Programming), Message: t.plan.Steps.Summary()}
	result, err := t.cluster.slots.Take(t.requests(), t.settings.Rollout.MaxUnavailable, progress)
	switch {
	case err != nil:
		return new(t.requestFailed(err))
	case result.Slot != nil:
		return nil
	}
	// Who holds the slots is only a detail, or each hand-over would make every waiter write to its Node.
	o := t.waitFor(status.NoSlot, fmt.Sprintf("no slot of pool %q is free", t.pool())).after(result.RetryAfter)
	o.detail = result.Describe(t.now)
	return &o
}
