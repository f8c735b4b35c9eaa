package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/drain"
	"github.com/sriovd/sriovd/kube/slot"
)

// reporter remembers what people have been told, so that nothing is said twice.
type reporter struct {
	// outcome is the last one that was news.
	outcome outcome
	status  status.Status
	// findings are the planner's, from the last turn that looked at the host.
	problems, warnings []string
	logged             []string
	files              string
	metrics            metricsServer
}

// publish tells the log, systemd, the status file, the Node and the Lease.
func (t *turn) publish(o outcome) {
	r := &t.report
	if op := t.op(); op != nil && op.Failure != nil && o.phase != status.Failed {
		o.message = "rolling back (" + op.Failure.Message + "): " + o.message
	}
	if t.job == nil && !t.booting {
		t.boot.Released = true
	}
	finding := o.reason == status.InvalidConfig || o.reason == status.Problem // logFindings has those
	if !o.passing && !finding && (o.phase != r.outcome.phase || o.reason != r.outcome.reason || o.message != r.outcome.message) {
		t.logIn(o.phase).Log(t.life, level(o), string(o.phase)+": "+o.sentence(), "reason", string(o.reason))
	}
	if !o.passing {
		r.outcome = o
	}
	s := t.status(o)
	t.logFindings(s)
	if !reflect.DeepEqual(s, r.status) {
		t.System.Status(s.Line())
		if err := status.Write(t.Machine, s); err != nil {
			t.Log.Warn("cannot publish the status: " + err.Error())
			s.PID = 0 // so that the next turn tries again
			t.lookAgainIn(time.Second)
		}
		r.status = s
	}
	r.metrics.serve(t.daemon, s)
	if t.job == nil {
		if err := t.flagReboot(o.reason == status.RebootDue || (o.passing && r.outcome.reason == status.RebootDue)); err != nil {
			t.Log.Warn(err.Error())
		}
	}
	if t.cluster != nil && !t.booting {
		t.tellCluster(o, s.Summary)
	}
}

func (o outcome) sentence() string {
	if o.detail == "" {
		return o.message
	}
	return o.message + "; " + o.detail
}

// needsAttention is true for a reason that will not pass without a person.
func needsAttention(reason status.Reason) bool {
	return reason.NeedsAttention() || slices.Contains([]drain.Verdict{drain.ManyBudgets, drain.Static, drain.Refused}, drain.Verdict(reason))
}

func level(o outcome) slog.Level {
	switch {
	case o.phase == status.Failed:
		return slog.LevelError
	case needsAttention(o.reason):
		return slog.LevelWarn
	}
	return slog.LevelInfo
}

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
		s.Warnings = append(s.Warnings, "the journal cannot be written: "+err.Error())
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

// logFindings logs each error, problem and warning once, when it appears.
func (t *turn) logFindings(s status.Status) {
	serious := slices.Concat(s.ConfigErrors, s.Problems)
	all := slices.Concat(serious, s.Warnings)
	for i, line := range all {
		switch {
		case slices.Contains(t.report.logged, line):
		case i < len(serious):
			t.logIn(s.Phase).Error(line)
		default:
			t.logIn(s.Phase).Warn(line)
		}
	}
	t.report.logged = all
}

// tellCluster is where every turn's chores meet the API. A failure only brings the next turn forward.
func (t *turn) tellCluster(o outcome, summary status.Summary) {
	err := t.requestErr
	if err == nil && t.view.Err == nil {
		if o.passing {
			err = t.renew(t.report.outcome)
		} else if err = t.renew(o); err == nil {
			summary.Message = o.message
			if errs := t.config.errors(); len(errs) > 0 && o.reason != status.InvalidConfig {
				summary.Message += "; the config on disk is not used: " + firstOf(errs)
			}
			err = t.markNode(summary)
		}
		err = errors.Join(err, t.tend())
	} else if err != nil && o.reason == status.AccessDenied {
		summary.Message = o.message
		_ = t.markNode(summary) // the turn has failed already, and is tried again
	}
	if err == nil {
		t.cluster.failures = 0
		return
	}
	t.Log.Debug("a request failed: " + err.Error())
	t.lookAgainIn(backoff(250*time.Millisecond, t.cluster.failures, apiRetryLimit))
	t.cluster.failures++
}

func (t *turn) renew(o outcome) error {
	if t.leases.Err != nil || o.phase == "" {
		return nil
	}
	return t.cluster.slots.Renew(t.requests(), slot.Progress{Phase: string(o.phase), Reason: string(o.reason), Message: o.message})
}

// markNode sets the Node's condition and status, and records an Event where the phase or the trouble is new.
func (t *turn) markNode(now status.Summary) error {
	client := t.cluster.client
	node := client.Snapshot().Node
	if node == nil {
		return nil
	}
	var before status.Summary
	_ = json.Unmarshal([]byte(node.Status), &before) // anything unreadable is replaced
	if before.Phase == now.Phase && before.Reason == now.Reason && before.AppliedHash == now.AppliedHash {
		now.Since = before.Since // a reboot or an outage in between is no reason to write
	}
	text, err := json.Marshal(now)
	if err != nil {
		return err
	}
	condition := kube.Condition{Status: now.Reason == status.Configured, Reason: string(now.Reason), Message: now.Line()}
	if err := client.Publish(t.requests(), condition, string(text)); err != nil {
		return err
	}
	trouble := now.Phase == status.Failed || needsAttention(now.Reason)
	switch {
	case trouble && before.Reason != now.Reason:
		return client.Event(t.requests(), kube.Warning, "Sriov"+string(now.Reason), now.Line())
	case before.Phase != now.Phase:
		return client.Event(t.requests(), kube.Normal, "Sriov"+string(now.Phase), now.Line())
	}
	return nil
}
