package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/deviceplugin"
	"github.com/sriovd/sriovd/kube/slot"
	"github.com/sriovd/sriovd/systemd"
)

// systemBudget bounds a question to systemd or kubelet.
const systemBudget = 5 * time.Second

// turn is one pass of the loop: what it saw, and what follows from that.
type turn struct {
	*daemon
	// requests is the context of this turn's API requests. Its budget starts with the first.
	requests func() context.Context
	// kubelet is the state of kubelet's unit, asked for at most once.
	kubelet  func() (systemd.KubeletState, error)
	now      time.Time
	settings *config.Settings
	booting  bool
	// busy says that an earlier turn's job still runs, so nothing is planned.
	busy bool

	view   kube.Snapshot
	leases slot.View

	// inventory is nil if the host was not looked at.
	inventory *inventory.Inventory
	// nextBootErr says why the bootloader could not be read.
	nextBootErr error
	holdings    []deviceplugin.Holding
	// holdersErr says why it is unknown which VFs kubelet has given out.
	holdersErr error

	goal plan.Goal
	// plan leads to the target of the operation under way, or else to the goal.
	plan plan.Plan
	// kept leads back to the state in force, and so holds the drift.
	kept plan.Plan

	// heldBack is the gate that keeps the operation from following a changed config.
	heldBack *outcome
	// counted is since when the phase's timeout has been running, if it has.
	counted    time.Time
	withdrawn  map[inventory.VFAddress]bool
	requestErr error
	pause      time.Duration
}

func (t *turn) lookAgainIn(pause time.Duration) {
	if pause > 0 {
		t.pause = min(t.pause, pause)
	}
}

func (d *daemon) newTurn() (*turn, context.CancelFunc) {
	t := &turn{daemon: d, now: d.Clock.Now(), settings: d.config.settings, withdrawn: map[inventory.VFAddress]bool{}, pause: resync}
	cancel := func() {}
	t.requests = sync.OnceValue(func() (ctx context.Context) {
		ctx, cancel = context.WithTimeout(d.life, requestBudget)
		return ctx
	})
	t.kubelet = sync.OnceValues(t.askKubeletUnit)
	return t, func() { cancel() }
}

// turn takes one step, and returns how long to sleep unless something happens.
func (d *daemon) turn() time.Duration {
	if d.config.changed.Swap(false) {
		d.loadConfig()
	}
	busy := d.jobRunning()
	d.resumable = d.op().UnderWay() || (d.resumable && d.journal.Err() != nil)
	t, done := d.newTurn()
	defer done()
	t.busy = busy
	var known bool
	if t.booting, known = d.stillBooting(); !known {
		return time.Second
	}
	t.observeCluster()

	var o outcome
	if t.busy {
		o = d.job.outcome()
	} else {
		t.counted, d.phase.counting = d.phase.counting, time.Time{}
		o = t.decide()
		t.offer(o)
	}
	if o.atOnce || d.life.Err() != nil {
		return 0
	}
	t.publish(o)
	t.lookAgainIn(o.again)
	return t.pause
}

func (d *daemon) state() *journal.State { return &d.journal.State }

// op is the journal's operation, or nil. Edits replace it, so ask again after one.
func (d *daemon) op() *journal.Operation { return d.journal.State.Operation }

// note edits the operation, whether or not that can be written.
func (d *daemon) note(message string, edit func(*journal.Operation)) {
	d.journal.Note(message, func(s *journal.State) { edit(s.Operation) })
}

// announce records what is about to be done. Unless it returns nil, that must not be done.
func (t *turn) announce(message string, edit func(*journal.Operation)) *outcome {
	if err := t.journal.Commit(message, func(s *journal.State) { edit(s.Operation) }); err != nil {
		return new(t.unwritable(err))
	}
	return nil
}

func (t *turn) unwritable(err error) outcome {
	return t.waitFor(status.JournalUnwritable, "no change starts while the journal cannot be written: "+err.Error()).after(10 * time.Second)
}

func (t *turn) askKubeletUnit() (systemd.KubeletState, error) {
	if t.booting {
		return systemd.KubeletState{}, nil
	}
	ctx, done := context.WithTimeout(t.life, systemBudget)
	defer done()
	return t.System.Kubelet(ctx, t.settings.Kubernetes.KubeletUnits)
}

// log returns a logger whose lines can be found by operation and phase.
func (d *daemon) log() *slog.Logger {
	if op := d.op(); op != nil {
		return d.logIn(op.Phase)
	}
	return d.logIn(status.Idle)
}

func (d *daemon) logIn(phase status.Phase) *slog.Logger {
	if op := d.op(); op != nil {
		return d.Log.With("phase", string(phase), "operation", op.ID)
	}
	return d.Log.With("phase", string(phase))
}
