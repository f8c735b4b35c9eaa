package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
)

func (t *turn) verifying() outcome {
	sure, unsure := t.sightDrift()
	if undone := t.plan.Steps.Without(t.repairable(sure)).Without(unsure); len(undone) > 0 {
		return t.setBack(undone)
	}
	left := t.timeLeft(t.settings.Rollout.VerifyTimeout, t.verifyClockRuns())
	if left <= 0 && !t.settings.Rollout.WaitOnVerifyTimeout && t.phase.lastVerdict != "" && t.verifyClockRuns() {
		return t.fail(status.VerifyTimeout, fmt.Sprintf("after %s, %s", roughly(t.settings.Rollout.VerifyTimeout), t.phase.lastVerdict))
	}
	if o := t.repair(sure); o != nil {
		return *o
	}
	if o := t.unverified(); o != nil {
		if t.job == nil {
			t.phase.lastVerdict = o.message
		}
		t.lookAgainIn(max(left, time.Second))
		return *o
	}
	t.phase.lastVerdict = ""
	return t.finish("finished: the node is verified", func(s *journal.State) {
		s.Applied, s.Established, s.Originals = t.plan.Reached, true, t.plan.Remaining
		s.RebootsSpent, s.Yield = nil, journal.Yield{}
	})
}

// verifyClockRuns is false while the node is not to blame for the cluster's silence.
func (t *turn) verifyClockRuns() bool {
	o := t.offline()
	if o == nil || t.alone() {
		return true
	}
	if kubelet, err := t.kubelet(); err == nil && kubelet.Failing {
		return true
	}
	return t.op().HostUse && t.view.Err != nil && !o.passing
}

// unverified returns what the operation's target still lacks, or nil.
func (t *turn) unverified() *outcome {
	if len(t.plan.Steps) > 0 {
		return new(t.waitFor(status.Drift, "not in place: "+t.plan.Steps.Summary()).after(holderRecheck))
	}
	op := t.op()
	var beside []inventory.PFAddress
	if op.Failure != nil {
		// A rollback answers only for the applied state. The failure keeps the slot for the rest.
		beside = slices.DeleteFunc(op.Undo.Expected.Addresses(), func(a inventory.PFAddress) bool { _, applied := op.Target.PFs[a]; return applied })
	}
	if missing := cmp.Or(firstMissing(t.plan.Missing, op.Absent), firstMissing(t.plan.Lost, beside)); missing != "" {
		return new(t.waitFor(status.PFMissing, missing))
	}
	return t.unhealthy()
}

func firstMissing(missing map[inventory.PFAddress]string, excused []inventory.PFAddress) string {
	var first inventory.PFAddress
	for address := range missing {
		if !slices.Contains(excused, address) && (first == "" || address < first) {
			first = address
		}
	}
	return missing[first]
}

// cutOff runs verify_timeout for a change that is only half made, and may be why the API or kubelet is gone.
// The rest of it cannot be drained for or confirmed without them, so it would never reach Verifying.
func (t *turn) cutOff() *outcome {
	lack, rules := t.stranded(), t.settings.Rollout
	if lack == nil || rules.WaitOnVerifyTimeout {
		t.phase.cutOffAt = time.Time{}
		return nil
	}
	t.phase.cutOffAt = cmp.Or(t.phase.cutOffAt, t.now)
	left := rules.VerifyTimeout - t.now.Sub(t.phase.cutOffAt)
	if t.lookAgainIn(left); left > 0 {
		return nil
	}
	return new(t.fail(status.VerifyTimeout, fmt.Sprintf("after %s, %s", roughly(rules.VerifyTimeout), lack.message)))
}

// stranded returns what a half-made change lacks to go on, if it may be to blame for that.
func (t *turn) stranded() *outcome {
	op := t.op()
	awaitsPerson := op.Phase == status.Rebooting && !t.rebootsItself()
	if !op.Touched || op.Phase == status.Verifying || awaitsPerson || op.Failure != nil || t.alone() {
		return nil
	}
	switch o := t.offline(); {
	case o == nil && t.handsOff() == "":
		return t.notReady()
	case o != nil && !op.Reverting && t.verifyClockRuns():
		return o
	}
	return nil
}
