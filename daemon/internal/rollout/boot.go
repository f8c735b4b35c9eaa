package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/internal/effect"
	"github.com/sriovd/sriovd/daemon/internal/fact"
	"github.com/sriovd/sriovd/daemon/internal/operation"
	"github.com/sriovd/sriovd/daemon/internal/say"
	"github.com/sriovd/sriovd/daemon/internal/tries"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

// Before kubelet has started no pod runs, so no step needs a drain, and none waits for the API.

const (
	// maxBootRefusals is how often logind is asked during boot, before the node comes up without its reboot.
	maxBootRefusals = 5
	// maxDoubts is how often systemd is asked in vain whether this is a boot, before it is taken for a live node.
	maxDoubts = 5
)

type bootMemory struct {
	status.Boot
	// over is set once this is a live node.
	over bool
	// moved is when the work last made progress, and lines how many of the jobs' lines that counts.
	moved time.Time
	lines int
	// doubts counts the questions in a row that systemd has not answered.
	doubts int
	// held is set once on_failure = "hold" has taken effect.
	held bool
	// begun is the intent that this boot has started an operation for.
	begun string
}

// Resume is the memory of a daemon that starts after an earlier one of this boot, if any, had published this.
func Resume(earlier status.Boot) Memory {
	return Memory{boot: bootMemory{Boot: earlier, over: earlier.Released}}
}

// Boot is what the wait unit goes by.
func (m Memory) Boot() status.Boot { return m.boot.Boot }

// BootOver reports whether this is known to be a live node. Until then, each step needs systemd's word.
func (m Memory) BootOver() bool { return m.boot.over }

// judgeBoot reports whether it is known if this is a boot. That can end at any time, since the wait unit may give up.
func (s *step) judgeBoot() (known bool) {
	b := &s.boot
	b.moved = cmp.Or(b.moved, s.Now)
	s.bootProgressed(s.Job.Lines - b.lines)
	if b.lines = s.Job.Lines; b.over {
		s.tries.ForgetBoot()
		return true
	}
	if s.BootErr != "" {
		if b.doubts++; b.doubts < maxDoubts {
			return false
		}
		s.log(effect.Warn, "cannot tell whether this is a boot, so taking it for a live node: "+s.BootErr)
	}
	s.booting, b.over, b.doubts = s.Booting, !s.Booting, 0
	return true
}

func (s *step) bootProgressed(by int) {
	if b := &s.boot; by > 0 && !b.Released {
		b.Progress, b.moved = b.Progress+by, s.Now
	}
}

func kubeletWaits(why string) *outcome {
	return &outcome{Report: effect.Report{Phase: status.Waiting, Reason: status.PFMissing, Message: "kubelet waits, because " + why}}
}

// awaitNames waits for any PF that udev may rename, since one that lacks its name may not match its block yet.
func (s *step) awaitNames() *outcome {
	rules := s.settings.Boot
	// Unless it holds, the wait unit gives up on a boot that makes no progress.
	if (!s.plan.Steps.Has(plan.Program) && !s.back.Steps.Has(plan.Program)) || (!rules.HoldOnFailure && s.Now.Sub(s.boot.moved) >= rules.Timeout/2) {
		return nil
	}
	if why := s.renamePending(slices.Sorted(maps.Keys(s.unnamed))...); why != "" {
		return kubeletWaits(why)
	}
	return nil
}

func (s *step) bootStep() *outcome {
	op, steps := &s.op, s.plan.Steps
	switch mayReboot := op.UnderWay() && s.mayRebootAtBoot(); {
	case s.takesWholeConfig():
		return s.beginAtBoot()
	case !op.UnderWay() || op.Failed():
		return s.restore()
	case mayReboot && steps.Has(plan.Stage):
		return s.carryOut(steps.Of(plan.Stage))
	case mayReboot:
		return s.askForReboot()
	case op.Local() && len(s.commit) > 0 && len(s.plan.Missing)+len(s.plan.Shortfalls) == 0 && s.Journal.Err == "":
		return s.commitTrial() // it has no slot, so nothing verifies it later; and a first boot keeps it even if a step fails
	case steps.Has(plan.Program) && (op.Local() || !s.rebootSpent()):
		return s.carryOut(steps.Of(plan.Program))
	case s.rebootSpent():
		return s.failReboot()
	case op.Direction == operation.Forward && len(s.plan.Shortfalls) > 0:
		return s.noEffect()
	case s.op.FirstBootFailed(s.stored.Established) && len(steps) == 0:
		op.Programmed = true
		return s.move(operation.Stop, "rolled back at boot")
	}
	var trouble string
	if problems := s.problems(); op.Local() && len(problems) > 0 {
		trouble = fact.FirstOf(problems)
	} else if op.Local() {
		trouble = say.RebootCause(steps)
	}
	if o := s.blockKubelet(s.plan, trouble); o != nil {
		return o
	}
	if !op.Local() || op.Direction == operation.Rollback {
		op.Programmed = true
		return s.move(operation.ResumeAtBoot, "programmed at boot")
	}
	s.stored.Applied, s.stored.Established = s.plan.Adopted(s.stored.Applied, append(steps.Of(plan.Stage, plan.Restart, plan.AfterRestart), s.commit...)), true
	op.Touched, op.Undo.PFs, op.Intent = false, nil, s.goal.Intent
	return s.move(operation.DoneAtBoot, "applied at boot")
}

// takesWholeConfig is true where boot applies the newest config with no slot. Elsewhere it restores
// what was applied, so that an unrelated reboot cannot spread a bad config.
func (s *step) takesWholeConfig() bool {
	switch op := &s.op; {
	case s.Config.Use == fact.Frozen || s.Journal.Foreign:
		return false
	case op.UnderWay() && op.Local() && op.Direction != operation.Rollback:
		// A PF has appeared, or the config has changed. To follow a refusal would remove the VFs that show it, and so start again.
		return !op.Target.Equal(s.goal.State) && !op.RefusedSince(s.goal)
	case s.boot.begun == s.goal.Intent || (op.UnderWay() && !s.configMoved()):
		return false
	case s.boot.held:
		return op.UnderWay() || !s.goal.State.Equal(s.stored.Applied)
	case op.UnderWay() && !op.Local():
		return false
	}
	// A node that has lost its state may have lost a failure of this very config.
	return s.alone() || (!s.stored.Lost && (!s.stored.Established || s.rules().ApplyLatest()))
}

func (s *step) beginAtBoot() *outcome {
	if s.boot.begun != s.goal.Intent {
		s.tries.ForgetBoot()
	}
	s.boot.begun = s.goal.Intent
	s.tries.Reset(tries.Restore)
	s.bootProgressed(1)
	s.begin()
	s.setTarget(s.plan)
	// One that is under way with a slot keeps it, and is verified as usual.
	s.op.Taken[operation.Slot] = s.op.Taken[operation.Slot] && s.op.UnderWay()
	return s.move(operation.BeginAtBoot, fmt.Sprintf("applying config %s at boot", s.settings.Hash))
}

// mayRebootAtBoot holds the conditions under which a reboot from boot cannot become a loop.
func (s *step) mayRebootAtBoot() bool {
	op, steps := &s.op, s.plan.Steps
	ours := op.Direction != operation.Forward || (op.Local() && (op.Taken[operation.BootEntry] || steps.Has(plan.Stage)))
	remembered := s.Journal == fact.Journal{}
	return steps.Has(plan.Restart) && ours && remembered && !s.settings.Reboot.Manual && !s.rebootSpent() &&
		s.tries.Of(tries.Reboot).Count < maxBootRefusals && s.nextBoot().Busy == ""
}

// restore brings back the state in force.
func (s *step) restore() *outcome {
	// A node that has failed in a trial boot leaves it with any reboot, and kubelet's saved state is then out of date.
	stale := s.plan.Steps.Where(func(step *plan.Step) bool { return step.Action == "clear_state" })
	steps, trouble := slices.Concat(s.back.Steps, stale).Of(plan.Program), say.RebootCause(s.back.Steps)
	switch {
	case len(steps) > 0:
		if trouble = s.tries.GivenUp(tries.Restore, steps); trouble != "" {
			break
		}
		showing := &outcome{Report: effect.Report{Phase: status.Applying, Reason: status.Programming, Message: "restoring " + steps.Summary()}}
		if wait := s.tries.Backoff(tries.Restore); wait > 0 {
			return showing.after(wait)
		}
		return s.run(showing, steps, s.inForce(), tries.Restore)
	case len(s.back.Problems) > 0:
		trouble = fact.FirstOf(s.back.Problems)
	case s.op.FirstBootFailed(s.stored.Established):
		trouble = s.op.Failure.Message
	case s.stored.Lost && !s.stored.Established && !s.op.Exists() && s.plan.Steps.Has(plan.Program):
		trouble = "the journal and its copy are lost, so what was applied is unknown"
	default:
		s.tries.Reset(tries.Restore) // for a PF that comes later
	}
	return cmp.Or(s.blockKubelet(s.back, trouble), proceed())
}

// blockKubelet waits for what is missing, and then does as on_failure says. It returns nil once boot is over.
func (s *step) blockKubelet(p plan.Plan, trouble string) *outcome {
	missing := operation.FirstMissing(p.Missing, nil)
	if missing == "" && s.op.UnderWay() && s.op.Local() && len(s.goal.Awaited) > 0 {
		missing = s.goal.Awaited[0]
	}
	if s.Config.Source.Pending() && !s.stored.Established && s.Cluster.HasKubeconfig && (s.Config.Asking || s.settings.Boot.HoldOnFailure) {
		missing = "no config has been delivered yet"
	}
	if left := s.settings.Boot.Timeout - s.Now.Sub(s.boot.moved); missing != "" && left > 0 {
		return kubeletWaits(missing).after(min(left, time.Second))
	}
	switch trouble = cmp.Or(missing, trouble); {
	case trouble == "":
	case s.settings.Boot.HoldOnFailure:
		// Only an edit made during the hold is meant for it. An earlier one has yet to pass its gates.
		if !s.boot.held {
			s.boot.held, s.boot.begun = true, s.goal.Intent
		}
		return &outcome{Report: effect.Report{Phase: status.Failed, Reason: status.BootHeld, Message: "kubelet is held: " + trouble + "; " + say.HoldRemedy(&s.op, &s.stored, s.Config, s.Journal)}}
	default:
		s.log(effect.Error, "letting kubelet start, although "+trouble)
	}
	s.boot.over = true
	return nil
}
