package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/systemd"
)

const (
	// stageBudget bounds a bootloader's tools. rpm-ostree can take minutes.
	stageBudget = 10 * time.Minute
	// stopGrace is how long a stopping daemon waits for a write to return.
	stopGrace = 10 * time.Second
)

// job is slow work on the host. It runs beside the loop, which meanwhile only reports on it.
type job struct {
	showing  outcome
	progress atomic.Pointer[string]
	beats    atomic.Int64
	result   chan error
	// finish runs on the loop's goroutine.
	finish func(error)
}

func (j *job) outcome() outcome {
	o := j.showing
	if line := j.progress.Load(); line != nil {
		o.detail = *line
	}
	return o
}

func (d *daemon) startJob(showing outcome, work func(ctx context.Context, progress func(string)) error, finish func(error)) outcome {
	showing.again = 0
	j := &job{showing: showing, result: make(chan error, 1), finish: finish}
	d.job = j
	go func() {
		j.result <- work(d.life, func(line string) {
			j.progress.Store(&line)
			j.beats.Add(1)
			d.wake()
		})
		d.wake()
	}()
	return showing
}

// jobRunning takes in a job that has ended, and reports whether one still runs.
func (d *daemon) jobRunning() bool {
	j := d.job
	if j == nil {
		return false
	}
	d.boot.advance(int(j.beats.Swap(0)), d.Clock.Now())
	select {
	case err := <-j.result:
		d.job = nil
		// Work that was cut short by a stop has not been refused.
		if d.life.Err() == nil {
			j.finish(err)
		}
		return false
	default:
		return true
	}
}

func (d *daemon) awaitJob() {
	if d.job != nil {
		select {
		case <-d.job.result:
		case <-time.After(stopGrace):
		}
	}
}

// startSteps carries out steps that lead to a state.
func (t *turn) startSteps(showing outcome, steps plan.Steps, state plan.State, finish func(error)) outcome {
	d, log, work, loader := t.daemon, t.logIn(showing.phase), t.prepare(steps, state), t.loader()
	return t.startJob(showing, func(ctx context.Context, progress func(string)) error {
		return d.perform(ctx, loader, work, progress)
	}, func(err error) {
		if steps.Has(plan.Stage) {
			d.nextBoot = nextBootCache{}
		}
		if err != nil {
			log.Warn(oneLine(err))
		} else {
			d.boot.advance(1, d.Clock.Now())
		}
		finish(err)
	})
}

// prepare logs the steps, one line for each change, and returns their work.
func (t *turn) prepare(steps plan.Steps, state plan.State) plan.Work {
	for _, line := range steps.Lines() {
		log := t.log()
		if line.PF != "" {
			log = log.With("pf", t.inventory.PF(line.PF).Name, "pci", string(line.PF))
		}
		log.Log(t.life, systemd.LevelNotice, line.String())
	}
	work := steps.Work()
	if len(work.PFs) > 0 {
		// The rules go in before the VFs exist, or a network manager gets to them first.
		work.Unmanaged, t.filesWritten = state.Unmanaged(), ""
	}
	return work
}

func (d *daemon) perform(ctx context.Context, loader *bootloader.Loader, work plan.Work, progress func(string)) error {
	if work.Cmdline != nil {
		ctx, done := context.WithTimeout(ctx, stageBudget)
		defer done()
		if err := loader.Stage(ctx, *work.Cmdline); err != nil {
			return err
		}
	}
	return d.host.Apply(ctx, work.Set, progress)
}
