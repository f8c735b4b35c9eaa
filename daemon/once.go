package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
)

// connectPatience is how long a command waits for its first view of the cluster.
const connectPatience = 10 * time.Second

// Preview is what would happen on this host.
type Preview struct {
	plan.Report
	// Evicts names the pods that the plan's drain would remove.
	Evicts []string `json:"evicts,omitempty"`
}

// Plan works out what the settings would change here, and changes nothing.
// Labels, unless nil, stand in for the Node's.
func Plan(ctx context.Context, o Options, settings *config.Settings, labels map[string]string) (Preview, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d := newDaemon(ctx, o)
	var unread error
	d.journal, unread = journal.OpenReadOnly(o.Machine, o.Clock)
	d.config.settings, d.config.valid = settings, true
	t, done := d.newTurn()
	defer done()
	t.awaitCluster(true)
	t.journal.Note("", func(s *journal.State) {
		if s.Operation = nil; labels != nil {
			s.Labels = &plan.Labels{Current: labels}
		}
	})
	if err := t.observeHost(); err != nil {
		return Preview{}, err
	}
	t.observeHolders()
	preview := Preview{Report: plan.NewReport(t.goal, t.plan)}
	warn := func(err error, consequence string) {
		if err != nil {
			preview.Warnings = append(preview.Warnings, consequence+": "+err.Error())
		}
	}
	warn(unread, "planned without the journal, so without what sriovd owns here")
	warn(t.holdersErr, "planned without kubelet's allocations")
	if t.scope(t.plan.Steps) > plan.Nobody && t.view.HasKubeconfig {
		pods, err := t.pods()
		warn(err, "cannot name the pods to evict")
		for _, pod := range t.victims(t.plan.Steps, pods) {
			preview.Evicts = append(preview.Evicts, pod.String())
		}
		if holder := t.immovable(t.plan.Steps, pods); holder != "" && err == nil {
			preview.Warnings = append(preview.Warnings, holder+", which no drain can remove")
		}
	}
	return preview, nil
}

// awaitCluster connects, and waits until the watches have either synced or failed.
func (t *turn) awaitCluster(withPods bool) {
	t.connect().pods.Watch(withPods)
	patience := time.After(connectPatience)
	for {
		t.observeCluster()
		_, podsErr := t.pods()
		pending := errors.Is(t.view.Err, kube.ErrConnecting) ||
			(t.view.Err == nil && (t.leasesPending() || (withPods && errors.Is(podsErr, kube.ErrConnecting))))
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

// Apply makes one pass without the daemon. On a cluster member it does only what needs no drain.
func Apply(ctx context.Context, o Options, settings *config.Settings, sources []config.Source) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d, err := open(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer d.journal.Close()
	if op := d.op(); op.UnderWay() && !op.Local {
		return Result{}, fmt.Errorf("an operation is under way (%s); start sriovd.service to go on with it, or end it with `sriovd reset --keep-host`", op.Phase)
	}
	d.config.settings, d.config.valid = settings, true
	d.journal.Note("", func(s *journal.State) {
		if s.Config = sources; s.Operation != nil && s.Operation.Local {
			s.Operation = nil
		}
	})
	if selectsByLabel(settings) {
		first, done := d.newTurn()
		defer done()
		first.awaitCluster(false)
	}
	result, t, err := d.converge((*turn).mayApply)
	if t != nil {
		// No device plugin runs now, so an idle VF's new resource name only needs recording.
		undone := t.plan.Steps.Where(func(step *plan.Step) bool {
			return step.Kind != plan.Reoffer || step.Impact > plan.Live || t.holdersErr != nil
		})
		if result.RebootDue = undone.Has(plan.Restart) && !undone.Has(plan.Stage) && t.alone(); result.RebootDue {
			// With no cluster the next boot takes the whole config, so nothing is lost by calling it applied.
			undone = undone.Of(plan.Program, plan.Reoffer)
			err = errors.Join(err, t.flagReboot(true))
		}
		t.adopt(undone)
	}
	return result, err
}

func selectsByLabel(settings *config.Settings) bool {
	return slices.ContainsFunc(settings.PFs, func(block config.PF) bool { return !block.NodeSelector.Empty() }) ||
		slices.ContainsFunc(settings.Kernels, func(block config.Kernel) bool { return !block.NodeSelector.Empty() })
}

// mayApply returns the steps that a command may carry out, and why not the others.
func (t *turn) mayApply() (allowed plan.Steps, refused []string) {
	steps := t.plan.Steps
	if steps.Impact() > plan.Live {
		t.view = t.connect().client.Snapshot()
	}
	member := steps.Impact() > plan.Live && !t.alone()
	refuse := func(why string, test func(*plan.Step) bool) {
		// A PF's steps go together, so one that must wait holds back the rest.
		failing := steps.Where(test)
		for _, line := range failing.Lines() {
			refused = append(refused, fmt.Sprintf("%s: %s (%s)", line, why, line.Reason))
		}
		pfs := failing.PFs()
		steps = steps.Where(func(step *plan.Step) bool { return !test(step) && !slices.Contains(pfs, step.PF) })
	}
	refuse("this takes a drain, so it is the daemon's to do", func(step *plan.Step) bool { return member && step.Impact > plan.Live })
	refuse("a VF is in use", func(step *plan.Step) bool { return len(inUse(plan.Steps{*step})) > 0 })
	refuse("kubelet does not say which VFs its pods hold", func(step *plan.Step) bool { return t.holdersErr != nil && len(step.Disturbs) > 0 })
	return steps.Of(plan.Program, plan.Stage), refused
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
			failure = fmt.Errorf("%s does not hold after %d tries; something else may be setting it", steps.Summary(), attempt)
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

// Retry asks the daemon to clear a failure and try again.
func Retry(o Options) error { return o.Machine.ReplaceFile(status.RetryPath, nil, 0o600) }
