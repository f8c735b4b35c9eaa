package daemon

import (
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
)

const (
	// driftDelay is how long an idle VF must look wrong: a CNI plugin sets a VF up before it moves it, and resets it after.
	driftDelay = 3 * time.Second
	// longestRepairPause caps the back-off from a repair that fails or does not last.
	longestRepairPause = 10 * time.Minute
)

// driftWatch follows the differences between the host and the state in force.
type driftWatch struct {
	seen map[plan.StepID]time.Time
	// repairs is kept by target, so that one PF's trouble does not hold back another's repair.
	repairs map[string]repairs
	// trouble says what drift is outstanding, and why.
	trouble string
}

type repairs struct {
	count     int
	notBefore time.Time
	err       error
}

// sightDrift splits the drift into what has been seen long enough to be believed, and the rest.
func (t *turn) sightDrift() (sure, unsure plan.Steps) {
	seen := map[plan.StepID]time.Time{}
	doubted := map[string]bool{}
	for i := range t.kept.Steps {
		step := &t.kept.Steps[i]
		since, known := t.drift.seen[step.ID()]
		if !known {
			since = t.now
		}
		seen[step.ID()] = since
		if wait := since.Add(driftDelay).Sub(t.now); wait > 0 && len(step.Disturbs) > 0 {
			t.lookAgainIn(wait)
			doubted[subject(step)] = true
		}
	}
	t.drift.seen = seen
	unsure = t.kept.Steps.Where(func(step *plan.Step) bool { return doubted[subject(step)] })
	return t.kept.Steps.Without(unsure), unsure
}

// subject is the PF that a step is on, or the kernel parameter.
func subject(step *plan.Step) string {
	if step.PF != "" {
		return string(step.PF)
	}
	return step.Target
}

// repairable returns the drift that needs no slot and no API.
func (t *turn) repairable(drift plan.Steps) plan.Steps {
	if op := t.op(); op != nil && (op.Staged != nil || (op.UnderWay() && !op.Programmed)) {
		return drift.Live().Of(plan.Program) // the next boot entry is the operation's
	}
	return drift.Live().Of(plan.Program, plan.Stage)
}

// repairDrift is repair for a phase that has no other use for the drift.
func (t *turn) repairDrift() *outcome {
	sure, _ := t.sightDrift()
	return t.repair(sure)
}

// repair starts on the drift that it may put right now. It returns nil if there is none.
func (t *turn) repair(drift plan.Steps) *outcome {
	w, steps := &t.drift, t.repairable(drift)
	w.trouble = ""
	for target, r := range w.repairs {
		if t.now.Sub(r.notBefore) > resync {
			delete(w.repairs, target)
		}
	}
	if len(steps) == 0 {
		return nil
	}
	if why := t.handsOff(); why != "" {
		w.trouble = "not repairing " + steps.Summary() + ": " + why
		return nil
	}
	withdrawn := t.withdraw(steps)
	steps = steps.Where(func(step *plan.Step) bool {
		r := w.repairs[subject(step)]
		switch renaming := t.renamePending(step.PF); {
		case renaming != "":
			w.trouble = "waiting, because " + renaming
		case len(step.Disturbs) > 0 && t.holdersErr != nil:
			w.trouble = "not repairing " + plan.Steps{*step}.Summary() + " while kubelet does not say which VFs its pods hold"
			t.lookAgainIn(holderRecheck)
		case !t.now.Before(r.notBefore):
			return true
		case r.err != nil:
			w.trouble = "cannot repair drift: " + oneLine(r.err)
		default:
			w.trouble = "repaired, but it does not last: " + plan.Steps{*step}.Summary()
		}
		t.lookAgainIn(r.notBefore.Sub(t.now))
		return false
	})
	if len(steps) == 0 {
		return nil
	}
	if !withdrawn {
		return new(proceed())
	}
	return new(t.startRepair(steps))
}

func (t *turn) startRepair(steps plan.Steps) outcome {
	d := t.daemon
	if t.changesOtherPluginsVFs(steps) {
		t.journal.Note("", func(s *journal.State) { s.PluginRestartDue = true })
	}
	showing := t.report.outcome
	if showing.phase == "" {
		showing = t.resting()
	}
	showing.detail, showing.again, showing.passing = "repairing "+steps.Summary(), 0, true
	t.log().Warn("repairing drift: " + steps.Summary())
	return t.startSteps(showing, steps, t.inForce(), func(err error) {
		if d.drift.repairs == nil {
			d.drift.repairs = map[string]repairs{}
		}
		counted := map[string]bool{}
		for i := range steps {
			if target := subject(&steps[i]); !counted[target] {
				counted[target] = true
				r := d.drift.repairs[target]
				d.drift.repairs[target] = repairs{r.count + 1, d.Clock.Now().Add(backoff(firstRetry, r.count, longestRepairPause)), err}
			}
		}
	})
}
