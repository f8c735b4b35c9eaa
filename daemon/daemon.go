// Package daemon joins the parts: one loop that looks at the config, the host,
// the cluster and the journal, and takes the next step. machine.go is the place to start reading.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/systemd"
)

// resync is the longest time between two looks, in case an event was missed.
const resync = time.Minute

// Machine is the seam to the kernel.
type Machine interface {
	host.Kernel
	bootloader.Seam
	journal.Files
	Persistent(path string) bool
}

// System is the seam to systemd.
type System interface {
	Ready()
	Status(line string)
	Alive()
	Stopping()
	Booting(ctx context.Context, kubeletUnits []string) (bool, error)
	Kubelet(ctx context.Context, units []string) (systemd.KubeletState, error)
	Reboot(ctx context.Context) error
	ShuttingDown(ctx context.Context) (bool, error)
}

// Options is what sriovd runs on.
type Options struct {
	ConfigPath string
	Machine    Machine
	System     System
	Clock      clock.Clock
	Log        *slog.Logger
	// Reload, which may be nil, asks for another look at once.
	Reload <-chan struct{}
	// Root is put before the paths of kubelet's kubeconfigs and sockets.
	Root string
	// WrapTransport, which may be nil, sees every API request.
	WrapTransport func(http.RoundTripper) http.RoundTripper
}

// ErrRunning is returned if another sriovd is at work on this host.
var ErrRunning = errors.New("another sriovd is running on this host")

// daemon is what lasts from one turn of the loop to the next. Only the loop's goroutine uses it.
// Whatever must outlast the process is in the journal instead.
type daemon struct {
	Options
	life    context.Context
	host    *host.Host
	journal *journal.Journal
	wakeup  chan struct{}

	// resumable is set while the journal on disk may hold an operation that a boot would go on with.
	resumable bool
	// filesWritten is what ensureFiles last wrote.
	filesWritten string

	config   configured
	cluster  *cluster
	plugin   plugin
	job      *job
	nextBoot nextBootCache
	boot     bootProgress
	drift    driftWatch
	unnamed  unnamedPFs
	phase    phaseMemory
	report   reporter
}

func newDaemon(ctx context.Context, o Options) *daemon {
	d := &daemon{Options: o, life: ctx, host: host.New(o.Machine, o.Clock, o.Log), wakeup: make(chan struct{}, 1)}
	d.boot.over = true
	return d
}

// open makes a daemon that holds the journal, and so the right to change this host.
func open(ctx context.Context, o Options) (*daemon, error) {
	d := newDaemon(ctx, o)
	var err error
	if d.journal, err = journal.Open(o.Machine, o.Clock); errors.Is(err, kernel.ErrLocked) {
		return nil, ErrRunning
	} else if err != nil {
		return nil, fmt.Errorf("cannot take sriovd's lock, which needs root: %w", err)
	}
	if d.journal.Damage != nil {
		o.Log.Error(d.journal.Damage.Error() + "; relearning from the host and the cluster")
	}
	return d, nil
}

// Run is the daemon. It returns once ctx has ended, leaving any operation for the next start to resume.
func Run(ctx context.Context, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d, err := open(ctx, o)
	if err != nil {
		return err
	}
	defer d.journal.Close()
	d.resume()
	var watchers sync.WaitGroup
	watchers.Go(d.watchConfig)
	watchers.Go(func() { d.host.Watch(ctx, d.wake) })
	o.System.Ready()

	pulse := time.NewTicker(systemd.AliveEvery) // real time, as the watchdog's is
	defer pulse.Stop()
	for ctx.Err() == nil {
		o.System.Alive()
		if pause := d.turn(); pause > 0 {
			d.sleep(pause, pulse.C)
		}
	}
	o.System.Stopping()
	d.awaitJob()
	d.plugin.stop()
	d.report.metrics.stop()
	watchers.Wait()
	return nil
}

// wake asks for another turn. Any goroutine may call it.
func (d *daemon) wake() {
	select {
	case d.wakeup <- struct{}{}:
	default:
	}
}

func (d *daemon) sleep(pause time.Duration, pulse <-chan time.Time) {
	timer := d.Clock.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-pulse:
			d.System.Alive()
			continue
		case <-d.Reload:
			d.config.changed.Store(true)
		case <-d.wakeup:
		case <-timer.C():
		case <-d.life.Done():
		}
		return
	}
}
