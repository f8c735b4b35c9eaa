package daemon

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube/drain"
)

// reporter remembers what people have been told, so that nothing is said twice.
type reporter struct {
	// outcome is the last one that was news.
	outcome outcome
	status  status.Status
	// findings are the planner's, from the last turn that looked at the host.
	problems, warnings []string
	logged             []string
	metrics            metricsServer
}

// publish tells the log, systemd, the status file, the Node and the Lease.
func (t *turn) publish(o outcome) {
	r := &t.report
	if op := t.op(); op != nil && op.Failure != nil && !op.Failure.Kept && o.phase != status.Failed {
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
