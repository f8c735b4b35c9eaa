package slot

import (
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sriovd/sriovd/kube"
)

const (
	// fullRecheck only keeps "last heard" fresh: the watch tells when a slot is free.
	fullRecheck = time.Minute
	// blindRecheck is how often to look when the watch cannot tell: it is down, it lags,
	// or a Lease made by hand lacks the pool's label.
	blindRecheck = 5 * time.Second
)

// waiting is the state of a node that wants a slot. Its delays are matters of the network, so they are in real time.
type waiting struct {
	pool  *kube.Cache[Slot]
	stop  context.CancelFunc
	turns *turns
	alarm *time.Timer // calls changed when our turn comes

	draw   float64 // 0 while the pool is full
	round  int     // of turns, when we drew
	turnAt time.Time
	losses int // attempts on our turn that came too late

	last    Result    // of the latest uncached look,
	staleAt time.Time // and until when to trust it over a watch that disagrees
}

func (s *Slots) startWaiting() *waiting {
	ctx, stop := context.WithCancel(s.ctx)
	w := &waiting{stop: stop, turns: newTurns(), alarm: time.AfterFunc(fullRecheck, s.changed)}
	selector := labelPool + "=" + key(s.pool)
	w.pool = kube.Watch(ctx, s.leases.API, kube.Source[lease, Slot]{
		Path:  s.leases.path(),
		Query: func(string) url.Values { return url.Values{"labelSelector": {selector}} },
		Slim: func(l *lease) (*metav1.ObjectMeta, Slot) {
			w.turns.observe(l)
			return l.slot()
		},
		Same: sameSlot, Explain: s.leases.explain, Changed: s.changed,
	})
	return w
}

// StopWaiting ends the watch of the pool. Call it when the node no longer wants a slot.
func (s *Slots) StopWaiting() {
	if s.waiting != nil {
		s.waiting.stop()
		s.waiting.alarm.Stop()
		s.waiting = nil
	}
}

// holdBack reports whether to go on waiting without a request.
func (w *waiting) holdBack(size int) (Result, bool) {
	holders, err := w.pool.Items()
	if err == nil && len(holders) >= size {
		w.draw, w.staleAt = 0, time.Time{}
		w.alarm.Stop()
		return Result{Holders: holders, RetryAfter: fullRecheck}, true
	}
	if left := time.Until(w.staleAt); left > 0 && (err != nil || w.knowsBetter(size)) {
		w.alarm.Reset(left)
		return Result{Holders: w.last.Holders, Paused: w.last.Paused, RetryAfter: left}, true
	}
	if err != nil {
		return Result{}, false
	}
	// Each claim opens a new round, or a pool with many free slots would draw in everyone at once.
	if round, crowd := w.turns.state(); w.draw == 0 || round != w.round {
		w.draw, w.round = 1-rand.Float64(), round
		w.turnAt = time.Now().Add(delay(w.draw, crowd, w.losses))
	}
	left := time.Until(w.turnAt)
	if left > 0 {
		w.alarm.Reset(left)
	}
	return Result{Holders: holders, RetryAfter: left}, left > 0
}

// knowsBetter reports whether the latest look found the pool full of Leases that the watch has not caught up with.
func (w *waiting) knowsBetter(size int) bool {
	return len(w.last.Holders) >= size && slices.ContainsFunc(w.last.Holders, func(s Slot) bool {
		return !w.pool.Passed(s.meta.ResourceVersion) || !s.labelled
	})
}

// lost notes an attempt that brought no slot, and returns when to try again.
func (w *waiting) lost(result Result) time.Duration {
	if w.draw > 0 && result.Paused == nil && !slices.ContainsFunc(result.Holders, func(s Slot) bool { return !s.labelled }) {
		w.losses++
	}
	blind := wait.Jitter(blindRecheck, 1)
	w.draw, w.last, w.staleAt = 0, result, time.Now().Add(blind)
	w.alarm.Reset(0) // the next Take draws again, if a slot is still free
	return blind
}
