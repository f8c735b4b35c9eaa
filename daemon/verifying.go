package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
)

const (
	// healthBudget is how long one run of the health check may take.
	healthBudget = time.Minute
	// healthInterval is the pause between runs that fail.
	healthInterval = 10 * time.Second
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
	if missing := firstMissing(t.plan, t.op().Absent); missing != "" {
		return new(t.waitFor(status.PFMissing, missing))
	}
	return t.unhealthy()
}

func firstMissing(p plan.Plan, excused []inventory.PFAddress) string {
	var first inventory.PFAddress
	for address := range p.Missing {
		if !slices.Contains(excused, address) && (first == "" || address < first) {
			first = address
		}
	}
	return p.Missing[first]
}

// unhealthy returns why the node is not fit to give its slot to another, or nil.
func (t *turn) unhealthy() *outcome {
	if !t.alone() {
		if o := t.offline(); o != nil {
			return o
		}
		// Ready alone proves nothing: it stays true for most of a minute after a node goes down.
		if node := t.view.Node; !node.Ready || node.BootID != t.inventory.BootID {
			return new(t.waitFor(status.NodeNotReady, "the Node is not Ready in this boot; see kubelet's log"))
		}
		if lack := t.notAllocatable(); lack != "" && t.op().Touched {
			return new(t.waitFor(status.NotAllocatable, lack))
		}
	}
	if !t.op().Touched {
		return nil
	}
	return t.checkHealth()
}

func (t *turn) checkHealth() *outcome {
	command, result := t.settings.Rollout.HealthCheck, t.phase.health
	if len(command) == 0 || (result != nil && *result == nil) {
		return nil
	}
	o := t.waitFor(status.HealthCheck, "running the health check")
	if result != nil {
		o.message, o.detail = "the health check "+command[0]+" does not pass", oneLine(*result)
		if t.now.Before(t.phase.notBefore) {
			return new(o.after(t.phase.notBefore.Sub(t.now)))
		}
	}
	d := t.daemon
	return new(t.start(o, func(ctx context.Context, _ func(string)) error {
		ctx, done := context.WithTimeout(ctx, healthBudget)
		defer done()
		_, err := d.Machine.Run(ctx, command[0], command[1:]...)
		return err
	}, func(err error) {
		d.phase.health, d.phase.notBefore = &err, d.Clock.Now().Add(healthInterval)
		if err == nil {
			d.phase.lastVerdict = ""
		}
	}))
}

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
	sure, _ := t.sightDrift()
	if repairing := t.repair(sure); repairing != nil {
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
