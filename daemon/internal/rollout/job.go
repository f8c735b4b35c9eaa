package rollout

import (
	"time"

	"github.com/sriovd/sriovd/daemon/internal/drift"
	"github.com/sriovd/sriovd/daemon/internal/effect"
	"github.com/sriovd/sriovd/daemon/internal/fact"
	"github.com/sriovd/sriovd/daemon/internal/tries"
	"github.com/sriovd/sriovd/daemon/internal/udev"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
)

// job is the work that runs beside the loop.
type job struct {
	showing effect.Report
	tasks   []tries.Task
	steps   plan.Steps
	// remaining, unless nil, is the original values that are left once it has succeeded.
	remaining *plan.State
}

// run starts steps that lead to a state, as a try at each of the tasks.
func (s *step) run(showing *outcome, steps plan.Steps, state plan.State, tasks ...tries.Task) *outcome {
	if s.job = (job{tasks: tasks, steps: steps}); s.booting {
		s.job.tasks = append(tries.AtBoot(steps), tasks...)
	}
	s.owePluginRestart(steps)
	apply := effect.Apply{Steps: steps, Trial: s.triesOnce(), BeforeNetwork: state.BeforeNetwork}
	if len(steps.Work().PFs) > 0 {
		apply.Unmanaged, s.filesWritten = state.Unmanaged(), ""
	}
	showing.effect, showing.wake = apply, 0
	return showing
}

func (s *step) applied(fault *fact.Fault) {
	for _, task := range s.job.tasks {
		s.tries.Tried(task, fault, s.job.steps...)
	}
	if fault != nil {
		s.log(effect.Warn, fault.Line())
		return
	}
	s.bootProgressed(1)
	s.stored.Repaired = drift.Repaired(s.stored.Repaired, &s.op, drift.Places(s.job.steps.Of(plan.Program)))
	if s.job.remaining != nil {
		s.stored.Originals = *s.job.remaining
	}
}

func (s *step) jobProgress() *outcome {
	o := &outcome{Report: s.job.showing}
	if s.Job.Line != "" {
		o.Detail = s.Job.Line
	}
	return o
}

// timeLeft counts the time since the last step against the phase's timeout, if that runs.
func (s *step) timeLeft(timeout time.Duration, runs bool) time.Duration {
	if runs {
		if !s.counted.IsZero() {
			s.phase.elapsed += s.Now.Sub(s.counted)
		}
		s.phase.counting = s.Now
	}
	total := s.op.Elapsed + s.phase.elapsed
	if s.phase.elapsed >= time.Minute && s.op.Elapsed < timeout {
		s.op.Elapsed, s.phase.elapsed = total, 0
	}
	return timeout - total
}

// renamePending says which of the PFs udev may yet rename, or is empty. Steps on those wait.
func (s *step) renamePending(among ...inventory.PFAddress) string {
	why := s.unnamed.Pending(s.inventory, s.Now, among)
	if why != "" {
		s.wakeIn(udev.Recheck)
	}
	return why
}
