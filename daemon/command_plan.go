package daemon

import (
	"context"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
)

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
