package daemon

import (
	"errors"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/kube"
)

// What the commands that work without the loop have in common. Each has a file command_*.go.

// connectPatience is how long a command waits for its first view of the cluster.
const connectPatience = 10 * time.Second

// awaitCluster connects, and waits until the watches have either synced or failed.
func (t *turn) awaitCluster(withPods bool) {
	t.connect().pods.Watch(withPods)
	patience := time.After(connectPatience)
	for {
		t.observeCluster()
		_, podsErr := t.pods()
		pending := errors.Is(t.view.Err, kube.ErrConnecting) ||
			(t.view.Err == nil && (errors.Is(t.leases.Err, kube.ErrConnecting) || (withPods && errors.Is(podsErr, kube.ErrConnecting))))
		if !t.view.HasKubeconfig || !pending {
			return
		}
		select {
		case <-t.wakeup:
		case <-patience:
			return
		case <-t.life.Done():
			return
		}
	}
}

// Result is what a command did to the host.
type Result struct {
	Done []plan.Line `json:"done"`
	// Refused says, for each step that was left undone, why.
	Refused  []string `json:"refused"`
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// RebootDue is set if boot settings are staged.
	RebootDue bool `json:"reboot_due"`
}

// converge carries out the steps that pick allows until none is left. It returns the last turn that saw the host.
func (d *daemon) converge(pick func(*turn) (plan.Steps, []string)) (Result, *turn, error) {
	result := Result{Done: []plan.Line{}}
	var failure error
	for attempt := 0; ; attempt++ {
		t, done := d.newTurn()
		done()
		if err := t.observeHost(); err != nil {
			return result, nil, errors.Join(failure, err)
		}
		t.observeHolders()
		steps, refused := pick(t)
		report := plan.NewReport(t.goal, t.plan)
		result.Refused, result.Problems, result.Warnings = append([]string{}, refused...), report.Problems, report.Warnings
		if len(steps) > 0 && failure == nil && attempt == maxAttempts {
			failure = errors.New(doesNotHold(steps, attempt))
		}
		if len(steps) == 0 || failure != nil {
			return result, t, failure
		}
		err := t.journal.Commit("changing "+steps.Summary(), func(s *journal.State) {
			s.Originals = t.plan.Originals
			s.PluginRestartDue = s.PluginRestartDue || t.changesOtherPluginsVFs(steps)
		})
		if err != nil {
			return result, t, errors.New(t.unwritable(err).message)
		}
		failure = d.perform(d.life, t.loader(), t.prepare(steps, t.goal.State), func(string) {})
		d.nextBoot = nextBootCache{}
		if failure == nil {
			result.Done = append(result.Done, steps.Lines()...)
			if len(refused) == 0 {
				t.journal.Note("", func(s *journal.State) { s.Originals = t.plan.Remaining })
			}
		}
	}
}
