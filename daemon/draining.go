package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/drain"
	"github.com/sriovd/sriovd/kube/openshift"
)

// After a yield, other nodes get their turn for firstYield, then twice as long each time.
const (
	firstYield   = 5 * time.Minute
	longestYield = 4 * time.Hour
)

func (t *turn) draining() outcome {
	op, steps := t.op(), t.plan.Steps
	if op.Cordoned {
		// Otherwise a DaemonSet's next pod would get the VF that its last one gave up.
		t.withdraw(steps)
	}
	if !op.Touched && op.Failure == nil {
		if o := t.repairDrift(); o != nil {
			return *o
		}
	}
	if t.rebootSpent() {
		return t.failReboot()
	}
	if t.alone() || t.goesBackUnasked() {
		return t.enter(status.Applying, "", func(op *journal.Operation) { op.Admitted = max(op.Admitted, t.scope(steps)) })
	}
	if o := t.readmit(); o != nil {
		return *o
	}
	// Staging comes first, so that a bootloader that fails costs no eviction.
	if stage := steps.Of(plan.Stage); len(stage) > 0 {
		return t.carryOut(stage)
	}
	if t.scope(steps) > plan.Nobody {
		for _, step := range []func() *outcome{t.pausePool, t.cordon, t.evict} {
			if o := step(); o != nil {
				return *o
			}
		}
	}
	return t.enter(status.Applying, "drained", func(op *journal.Operation) { op.Drained = max(op.Drained, t.scope(steps)) })
}

// readmit checks gates and slot again, and widens the drain if the plan has grown. It returns nil to go on.
func (t *turn) readmit() *outcome {
	if why := t.handsOff(); why != "" && !t.op().Touched && t.op().Failure == nil {
		return new(t.standDown(why))
	}
	if o := t.blind(t.plan.Steps); o != nil {
		return o
	}
	o := t.stillAdmitted()
	if err := t.journal.Err(); o == nil && err != nil && !t.op().GoingBack() {
		o = new(t.unwritable(err))
	}
	if o == nil && t.leases.Held() == nil {
		o = t.holdSlot()
	}
	op := t.op()
	switch {
	case o != nil && !op.Touched && op.Failure == nil:
		return new(t.standDown(o.message))
	case o == nil:
		scope := t.scope(t.plan.Steps)
		t.note("", func(op *journal.Operation) { op.Admitted, op.Local = max(op.Admitted, scope), false })
	}
	return o
}

func (t *turn) pausePool() *outcome {
	if !t.settings.Kubernetes.PauseMachineConfigPool || t.phase.poolHeld {
		return nil
	}
	if o := t.announce("pausing the MachineConfigPool", func(op *journal.Operation) { op.PoolPaused = true }); o != nil {
		return o
	}
	// Other nodes resume the pool unless this node's slot shows it at work.
	err := t.renew(t.waitFor(status.Evicting, "pausing the MachineConfigPool"))
	if err == nil {
		_, err = t.cluster.pools.Pause(t.requests(), t.view.Node)
	}
	if err == nil {
		// The machine-config operator may have picked this node just before. The next turn's gates would see that.
		_, err = t.cluster.client.GetNode(t.requests())
	}
	if errors.As(err, &openshift.NoPoolError{}) {
		return new(t.waitFor(status.NoMachineConfigPool, err.Error()).after(apiRetryLimit))
	} else if err != nil {
		return new(t.requestFailed(err))
	}
	t.phase.poolHeld = true
	return new(proceed())
}

// cordon returns nil once the node is cordoned. A foreign cordon gets this far only with foreign_cordon = "proceed".
func (t *turn) cordon() *outcome {
	if t.view.Node.Cordon != kube.CordonNone && t.op().Cordoned {
		return nil
	}
	if o := t.announce("cordoning", func(op *journal.Operation) { op.Cordoned = true }); o != nil {
		return o
	}
	if t.view.Node.Cordon == kube.CordonNone {
		if err := t.cluster.client.Cordon(t.requests(), t.view.Node); err != nil {
			return new(t.requestFailed(err))
		}
		t.log().Info("cordoned the node")
	}
	return new(proceed())
}

// evict returns nil once the pods are gone and their VFs are free.
func (t *turn) evict() *outcome {
	pods, _ := t.pods() // readmit has checked
	victims, held := t.victims(t.plan.Steps, pods), inUse(t.plan.Steps)
	if len(victims)+len(held) == 0 {
		return nil
	}
	rules := t.settings.Drain
	left := t.timeLeft(rules.Timeout, true)
	method := drain.ByEviction
	if rules.Delete || (left <= 0 && rules.OnTimeout == config.Force) {
		method = drain.ByDeletion
	}
	report := t.cluster.drainer.Step(t.requests(), victims, method)
	for _, pod := range report.Removed {
		t.log().Info("evicting pod " + pod.String())
	}
	o := t.waitFor(status.Evicting, report.Message()).after(report.RetryAfter)
	switch {
	case len(report.Remaining) > 0:
		o.reason = status.Reason(report.Remaining[0].Verdict)
		if report.Remaining[0].Verdict == drain.Unanswered {
			t.phase.counting = time.Time{}
		}
	case len(held) > 0:
		o = t.waitFor(status.VFHeld, plan.WhoHolds(held[0])).after(time.Second)
	default:
		// The server says that they are gone, and the watch is about to.
		o.message, o.passing, o.again = "the last pods are going", true, time.Second
	}
	mayYield := rules.OnTimeout == config.Yield && !t.op().Touched && t.op().Failure == nil
	switch {
	case left <= 0 && mayYield:
		return new(t.yield(o.message))
	case rules.Timeout == config.Never || left <= 0:
	case mayYield:
		o.detail = "yielding in " + roughly(left)
	case rules.OnTimeout == config.Force:
		o.detail = "deleting the pods in " + roughly(left)
	}
	t.lookAgainIn(left)
	return &o
}

func (t *turn) yield(cause string) outcome {
	t.journal.Note("", func(s *journal.State) {
		if s.Yield.Intent != t.goal.Intent {
			s.Yield.Count = 0
		}
		until := t.now.Add(backoff(firstYield, s.Yield.Count, longestYield))
		s.Yield = journal.Yield{Count: s.Yield.Count + 1, Until: until, Intent: t.goal.Intent, Message: fmt.Sprintf(
			"the drain timed out (%s); trying again at %s UTC, or on `sriovd retry`", cause, until.UTC().Format(time.TimeOnly))}
	})
	return t.standDown("the drain timed out")
}
