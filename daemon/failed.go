package daemon

import (
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/status"
)

// failed keeps the slot, so that a bad config goes no further, and puts the node back to work if it can.
func (t *turn) failed() outcome {
	failure := t.op().Failure
	o := outcome{phase: status.Failed, reason: failure.Reason}
	say := func(then string) outcome {
		next := "fix the cause, then change the config or run `sriovd retry`"
		if t.heldBack != nil {
			next = "the next try waits: " + t.heldBack.message
		}
		o.message = failure.Message + "; " + then + "; " + next
		return o
	}
	if repairing := t.repairDrift(); repairing != nil {
		return *repairing
	}
	if failure.Kept {
		return say("what could be applied is in place")
	}
	if !failure.Recovered {
		pending := t.resumePool()
		if pending == nil {
			pending = t.unverified()
		}
		if pending == nil {
			pending = t.uncordon()
		}
		if pending != nil {
			o.again, o.detail = pending.again, pending.message
			if failure.Rollback != "" {
				return say("the rollback failed too: " + failure.Rollback)
			}
			return say("the rollback is not verified yet")
		}
		t.journal.Note("rolled back and verified", func(s *journal.State) {
			s.Operation.Failure.Recovered, s.Originals = true, t.plan.Remaining
		})
	} else if pending := t.uncordon(); pending != nil {
		o.again = pending.again
	}
	return say("rolled back")
}
