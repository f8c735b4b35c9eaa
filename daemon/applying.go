package daemon

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/kube"
)

const (
	// maxAttempts is how often steps are tried before the operation fails.
	maxAttempts = 3
	// firstRetry is the pause after a failed attempt. It doubles.
	firstRetry = time.Second
)

func (t *turn) applying() outcome {
	op, steps := t.op(), t.plan.Steps
	if t.rebootSpent() {
		return t.failReboot()
	}
	reboot := steps.Has(plan.Restart)
	work := steps.Of(plan.Stage)
	if len(work) == 0 && (!reboot || !t.rebootsItself()) {
		// Before sriovd's own reboot the VFs are left: the boot makes them, once.
		work = steps.Of(plan.Program)
	}
	if len(work) > 0 || steps.Has(plan.Reoffer) {
		if o := t.confirm(); o != nil {
			return *o
		}
	}
	if len(work) > 0 {
		return t.carryOut(work)
	}
	next := status.Verifying
	switch {
	case reboot:
		next = status.Rebooting
	case op.Failure != nil:
		next = status.Failed
	}
	programmed := !reboot || !t.rebootsItself()
	t.enter(next, "applied", func(op *journal.Operation) {
		op.Programmed, op.Touched = programmed, op.Touched || steps.Has(plan.Reoffer)
		if !reboot {
			op.Staged = nil
		}
	})
	if !programmed {
		// People are told now: once logind has been asked, there may be no time.
		t.withdraw(steps)
		return t.waitFor(status.RebootRequested, rebootMessage(steps)).after(time.Nanosecond)
	}
	return proceed()
}

// goesBackUnasked is true for a rollback that the cluster cannot take part in: the change may
// be what cut this node off or stopped its kubelet. It never goes beyond the drain already made.
func (t *turn) goesBackUnasked() bool {
	op, scope := t.op(), t.scope(t.plan.Steps)
	if !op.GoingBack() || op.Local || scope > op.Admitted || t.state().HandsOff != "" {
		return false
	}
	if scope > plan.Nobody && !op.Cordoned {
		// Nothing was drained, so only a kubelet that runs no pods will do.
		kubelet, err := t.kubelet()
		return err == nil && kubelet.Failing
	}
	if o := t.offline(); o != nil {
		return !o.passing
	}
	return !t.view.Node.Ready || t.view.Node.BootID != t.inventory.BootID
}

// confirm checks, past every cache, that the steps are safe at this moment. It returns nil if they are.
func (t *turn) confirm() *outcome {
	steps := t.plan.Steps
	if !t.withdraw(steps) {
		return new(proceed()) // to see who holds the VFs, now that nobody else can get them
	}
	switch {
	case t.alone():
		return t.closedGate(steps, true)
	case t.goesBackUnasked():
		if held := inUse(steps); len(held) > 0 && (!steps.Has(plan.Restart) || !t.rebootsItself()) {
			return new(t.waitFor(status.VFHeld, plan.InUse(held[0])).after(holderRecheck))
		}
		return nil
	}
	if o := t.blind(steps); o != nil {
		return o
	}
	held, err := t.cluster.slots.Held(t.requests())
	var node *kube.Node
	if err == nil {
		node, err = t.cluster.client.GetNode(t.requests())
	}
	if err != nil {
		return new(t.requestFailed(err))
	}
	t.view.Node = node
	scope := t.scope(steps)
	switch closed := t.stillAdmitted(); {
	case closed != nil:
		return t.stepBack(closed.message)
	case !held:
		return t.stepBack("this node has no slot")
	case scope > t.op().Admitted:
		return t.stepBack("the change needs a wider drain")
	case scope == plan.Nobody:
		return nil
	case node.Cordon == kube.CordonNone:
		return t.stepBack("the node is not cordoned")
	case len(inUse(steps)) > 0:
		return t.stepBack(plan.InUse(inUse(steps)[0]))
	}
	pods, err := t.cluster.pods.List(t.requests())
	if err != nil {
		return new(t.requestFailed(err))
	}
	if victims := t.victims(steps, pods); len(victims) > 0 {
		return t.stepBack(fmt.Sprintf("pod %s has come since the drain", victims[0]))
	}
	return nil
}

// carryOut announces some of the operation's steps and starts them, or fails the operation if they have been tried enough.
func (t *turn) carryOut(steps plan.Steps) outcome {
	if t.op().LastError == "" && allNew(steps, t.phase.done) {
		t.note("", func(op *journal.Operation) { op.Attempts = 0 })
	}
	op := t.op()
	switch {
	case op.Attempts >= maxAttempts && op.LastError != "":
		return t.fail(status.StepRefused, op.LastError)
	case op.Attempts >= maxAttempts:
		return t.fail(status.StepRefused, fmt.Sprintf("%s does not hold after %d tries; something else may be setting it", steps.Summary(), op.Attempts))
	case op.LastError != "" && t.now.Before(t.phase.notBefore):
		return t.waitFor(status.Retrying, op.LastError).after(t.phase.notBefore.Sub(t.now))
	}
	staging := steps.Has(plan.Stage)
	intent := func(s *journal.State) {
		op := s.Operation
		if staging {
			if op.Target.Kernel.Key() != s.Applied.Kernel.Key() {
				op.Staged = &op.Target.Kernel.BootSettings
			}
			return
		}
		s.Originals, op.Touched = t.plan.Originals, true
		for _, address := range steps.PFs() {
			if !slices.Contains(op.Undo.PFs, address) {
				op.Undo.PFs = append(slices.Clone(op.Undo.PFs), address)
			}
		}
		op.HostUse = op.HostUse || slices.ContainsFunc(steps, func(step plan.Step) bool { return step.HostUse })
		s.PluginRestartDue = s.PluginRestartDue || t.changesOtherPluginsVFs(steps)
	}
	message := "changing " + steps.Summary()
	if !staging && (t.booting || op.GoingBack()) {
		// A disk that is full must not keep a node from its VFs, or from its way back.
		t.journal.Note(message, intent)
	} else if err := t.journal.Commit(message, intent); err != nil {
		if !op.Touched && op.Failure == nil && !t.booting {
			return t.standDown(err.Error())
		}
		return t.unwritable(err)
	}
	reason := status.Programming
	if staging {
		reason = status.Staging
	}
	return t.attempt(t.waitFor(reason, steps.Summary()), steps, t.plan)
}

// allNew is true for work that has only turned up since, such as for a PF that came late.
func allNew(steps, done plan.Steps) bool {
	return len(done) > 0 && len(steps.Without(done)) == len(steps)
}

// attempt runs steps of the operation, and keeps count.
func (t *turn) attempt(showing outcome, steps plan.Steps, of plan.Plan) outcome {
	d, whole := t.daemon, len(steps) == len(of.Steps.Of(plan.Program, plan.AfterRestart)) && !steps.Has(plan.Stage)
	return t.startSteps(showing, steps, t.op().Target, func(err error) {
		if errors.Is(err, host.ErrInUse) {
			d.phase.notBefore = d.Clock.Now().Add(firstRetry)
			d.note("", func(op *journal.Operation) { op.LastError = oneLine(err) })
			return // a holder is to be waited for, and is no refusal
		}
		if err == nil {
			d.phase.done = append(d.phase.done, steps...)
		}
		d.phase.notBefore = d.Clock.Now().Add(backoff(firstRetry, d.op().Attempts, resync))
		d.journal.Note("", func(s *journal.State) {
			s.Operation.Attempts++
			s.Operation.LastError = oneLine(err)
			if err == nil && whole {
				s.Originals = of.Remaining
			}
		})
	})
}
