// Package slot limits how many nodes of a pool change at once.
//
// A pool of N is the Leases <pool>-0 to <pool>-(N-1). Creating one claims it, and deleting it gives it back.
// A Lease does not expire: time alone never frees the slot of a Node that exists.
package slot

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sriovd/sriovd/kube"
)

// Slots is one node's dealings with slots. Use it from one goroutine.
type Slots struct {
	ctx     context.Context // bounds the watches
	client  *kube.Client
	leases  Leases
	changed func()

	pool      string
	own       *kube.Cache[Slot]
	pause     *kube.Cache[Pause]
	stopPause context.CancelFunc
	waiting   *waiting // nil unless the node waits for a slot

	renewedAt time.Time // zero at start, and once a release was tried
	surveyed  bool      // Reap has had its look at all pools
	suspects  map[types.UID]*suspect
}

// View is what the watches show.
type View struct {
	Err    error  // nil only while both watches are synced and alive
	Own    []Slot // this node's Leases in any pool, bare claims included
	Paused *Pause // nil unless the pool is paused
}

// Start watches this node's Leases, and the pause marker of pool, until ctx ends. It returns at once.
// changed is called, from any goroutine, when the View changes or Take is worth calling again. It must not block.
func Start(ctx context.Context, client *kube.Client, namespace, pool string, changed func()) *Slots {
	s := &Slots{
		ctx: ctx, client: client, leases: Leases{client.Shared(), namespace}, changed: changed,
		pool: pool, suspects: map[types.UID]*suspect{},
	}
	s.own = kube.Watch(ctx, s.leases.API, kube.Source[lease, Slot]{
		Path: s.leases.path(), Query: heldBy, Slim: (*lease).slot, Same: sameSlot,
		Explain: s.leases.explain, Changed: changed,
	})
	s.watchPause()
	return s
}

// sameSlot ignores a renewal that brings no news.
func sameSlot(a, b Slot) bool {
	return a.meta.UID == b.meta.UID && a.Holder == b.Holder && a.Confirmed == b.Confirmed && a.Progress == b.Progress
}

// Leases returns uncached access to the same Leases.
func (s *Slots) Leases() Leases { return s.leases }

// SetPool moves the node to another pool. A slot that it holds in the old one stays its slot.
func (s *Slots) SetPool(pool string) {
	if pool == s.pool {
		return
	}
	s.StopWaiting()
	s.stopPause()
	s.pool = pool
	s.watchPause()
}

func (s *Slots) watchPause() {
	name := pauseName(s.pool)
	var ctx context.Context
	ctx, s.stopPause = context.WithCancel(s.ctx)
	s.pause = kube.Watch(ctx, s.leases.API, kube.Source[lease, Pause]{
		Path:  s.leases.path(),
		Query: func(string) url.Values { return kube.SelectName(name) },
		Slim:  (*lease).pause, Same: func(a, b Pause) bool { return a.Message == b.Message },
		Explain: s.leases.explain, Changed: s.changed,
	})
}

// View never blocks. It reflects every write that s has made.
func (s *Slots) View() View {
	own, ownErr := s.own.Items()
	pauses, pauseErr := s.pause.Items()
	view := View{Err: cmp.Or(ownErr, pauseErr), Own: s.ours(own)}
	if len(pauses) > 0 {
		view.Paused = &pauses[0]
	}
	return view
}

// Held returns the confirmed slot among Own, or nil.
func (v View) Held() *Slot { return confirmed(v.Own) }

func confirmed(slots []Slot) *Slot {
	for i := range slots {
		if slots[i].Confirmed {
			return &slots[i]
		}
	}
	return nil
}

func (s *Slots) ours(slots []Slot) (own []Slot) {
	node := s.leases.API.NodeName()
	for _, slot := range slots {
		if slot.Holder == node && node != "" {
			own = append(own, slot)
		}
	}
	return own
}

// look lists all Leases uncached, and brings the view of our own up to date.
func (s *Slots) look(ctx context.Context) ([]Slot, []Pause, error) {
	before, _ := s.own.Items()
	slots, pauses, err := s.leases.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	present := map[types.UID]bool{}
	for _, slot := range s.ours(slots) {
		present[slot.meta.UID] = true
		s.own.Put(&slot.meta, slot)
	}
	for _, slot := range before {
		if !present[slot.meta.UID] {
			s.own.Forget(slot.meta.UID)
		}
	}
	return slots, pauses, nil
}
