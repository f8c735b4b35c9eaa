package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
)

func (t *turn) status(o outcome) status.Status {
	r := &t.report
	s := status.Status{
		Summary: status.Summary{
			Node: t.view.Name, Phase: o.phase, Reason: o.reason, Message: o.sentence(), Since: r.status.Since,
			AppliedHash: t.state().AppliedHash, Pool: t.pool(),
		},
		SlotHeld: t.cluster != nil && t.cluster.slots.View().Held() != nil, ConfigErrors: t.config.errors(),
		PFs: r.status.PFs, Reboots: t.state().Reboots, Boot: t.boot.Boot, PID: os.Getpid(),
	}
	if t.config.valid {
		s.ConfigHash = t.settings.Hash
	}
	if o.phase != r.status.Phase {
		s.Since = t.now.UTC().Truncate(time.Second)
	}
	if op := t.op(); op != nil {
		s.Operation = op.ID
	}
	if err := cmp.Or(t.view.Err, t.leases.Err); err != nil && t.view.HasKubeconfig && !errors.Is(err, kube.ErrConnecting) {
		s.API = err.Error()
	}
	if t.inventory != nil {
		report := plan.NewReport(t.goal, plan.Plan{Problems: t.plan.Problems, Warnings: t.plan.Warnings, Missing: t.plan.Missing})
		r.problems, r.warnings, s.PFs = report.Problems, report.Warnings, t.pfStatus()
	}
	s.Problems = r.problems
	s.Resources, s.Warnings = t.resourceStatus()
	s.Warnings = append(s.Warnings, r.warnings...)
	if t.drift.trouble != "" {
		s.Warnings = append(s.Warnings, t.drift.trouble)
	}
	if err := t.journal.Err(); err != nil {
		s.Warnings = append(s.Warnings, status.JournalWarning+err.Error())
	}
	if r.metrics.err != nil {
		s.Warnings = append(s.Warnings, "metrics.listen: "+r.metrics.err.Error())
	}
	return s
}

func (t *turn) pfStatus() []status.PF {
	var all []status.PF
	for _, address := range t.goal.State.Addresses() {
		want := t.goal.State.PFs[address]
		row := status.PF{PCI: address, Name: want.Card.Name, Wanted: *cmp.Or(want.NumVFs, new(len(want.VFs)))}
		if pf := t.inventory.PF(address); pf != nil {
			row.Name, row.Present = cmp.Or(pf.Name, row.Name), len(pf.VFs)
			for i := range pf.VFs {
				if pf.VFs[i].InUse {
					row.InUse++
				}
			}
		}
		all = append(all, row)
	}
	return all
}

func (t *turn) resourceStatus() (resources []status.Resource, warnings []string) {
	for _, r := range t.plugin.resources() {
		resources = append(resources, status.Resource{Name: r.Resource, Healthy: r.Healthy, Registered: r.Registered})
		if r.Rival != "" {
			warnings = append(warnings, fmt.Sprintf("%s is also offered by another plugin (%s); remove that, or set device_plugin.builtin = false", r.Resource, r.Rival))
		}
		if r.Problem != "" {
			warnings = append(warnings, r.Resource+": "+r.Problem)
		}
	}
	return resources, warnings
}
