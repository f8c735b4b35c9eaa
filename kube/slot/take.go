package slot

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/kube"
)

// Result is the outcome of Take.
type Result struct {
	Slot    *Slot  // ours; nil if there is none yet
	Holders []Slot // otherwise, who has the pool's slots
	Paused  *Pause // or the pause that stands in the way
	// RetryAfter is when to call Take again at the latest. The changed callback tells of any earlier chance.
	RetryAfter time.Duration
}

// maxNamed is how many holders one sentence names.
const maxNamed = 3

// Describe says in one sentence why there is no slot.
func (r Result) Describe(now time.Time) string {
	switch {
	case r.Paused != nil:
		return fmt.Sprintf("pool %q is paused; lift that with sriovd fleet resume", r.Paused.Pool)
	case len(r.Holders) == 0:
		return "a slot is free, and the waiting nodes are taking turns"
	}
	// Those silent for longest are the likeliest to need a person.
	holders := slices.SortedStableFunc(slices.Values(r.Holders), func(a, b Slot) int { return a.LastHeard.Compare(b.LastHeard) })
	var parts []string
	for _, holder := range holders[:min(len(holders), maxNamed)] {
		parts = append(parts, holder.Describe(now))
	}
	if more := len(holders) - maxNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

// Take tries for one of the pool's size slots. If the node has a slot already, in any pool, that is the result.
// Otherwise the node waits: it watches the pool until it has a slot, or until StopWaiting or Release.
// While it waits, Take makes requests only when a slot is free and it is this node's turn, so call it freely.
//
// After an error a claim may be left, or land later. It shows in the View; Take and Release both deal with it.
func (s *Slots) Take(ctx context.Context, size int, progress Progress) (Result, error) {
	if view := s.View(); s.waiting != nil && len(view.Own) == 0 {
		if view.Paused != nil && view.Err == nil {
			s.waiting.sitOut()
			return Result{Paused: view.Paused, RetryAfter: fullRecheck}, nil
		}
		if result, wait := s.waiting.holdBack(size); wait {
			return result, nil
		}
	}
	result, err := s.try(ctx, size, progress)
	switch {
	case err != nil:
		return Result{}, err
	case result.Slot != nil:
		s.StopWaiting()
		return result, nil
	case s.waiting == nil:
		result.RetryAfter = s.startWaiting(size, result)
	default:
		result.RetryAfter = s.waiting.lost(size, result)
	}
	return result, nil
}

// try claims a slot, counts the pool again, and only then confirms the claim. A name can be created just once,
// but that alone is not enough when there are slots beyond the last index. Of any nodes that confirm,
// the last one to count has seen the claims of all the others.
func (s *Slots) try(ctx context.Context, size int, progress Progress) (Result, error) {
	slots, pauses, err := s.look(ctx)
	if err != nil {
		return Result{}, err
	}
	if len(s.ours(slots)) == 0 {
		result, open := s.room(slots, pauses, size)
		if !open {
			return result, nil
		}
		switch err := s.claim(ctx, slots, progress); {
		case apierrors.IsAlreadyExists(err):
			return result, nil // the watch will tell who won
		case err != nil:
			return Result{}, err
		}
		if slots, pauses, err = s.look(ctx); err != nil {
			return Result{}, err
		}
	}
	own := s.ours(slots)
	if held := confirmed(own); held != nil {
		if err = s.giveBack(ctx, own, held); err == nil && s.renewedAt.IsZero() {
			held, err = s.write(ctx, *held, progress, false) // defeats a release that is still on its way
		}
		return Result{Slot: held}, err
	}
	others := slices.DeleteFunc(slots, func(slot Slot) bool { return slot.Holder == s.leases.API.NodeName() })
	result, open := s.room(others, pauses, size)
	at := slices.IndexFunc(own, func(slot Slot) bool { return slot.poolKey == key(s.pool) })
	if !open || at < 0 {
		return result, s.giveBack(ctx, own, nil)
	}
	if err := s.giveBack(ctx, own, &own[at]); err != nil {
		return Result{}, err
	}
	result.Slot, err = s.write(ctx, own[at], progress, true)
	return result, err
}

// room reports whether the pool can take one holder more.
func (s *Slots) room(slots []Slot, pauses []Pause, size int) (result Result, open bool) {
	poolKey := key(s.pool)
	for _, slot := range slots {
		if slot.poolKey == poolKey {
			result.Holders = append(result.Holders, slot)
		}
	}
	for i, pause := range pauses {
		if pause.Pool == s.pool || pause.Pool == poolKey {
			result.Paused = &pauses[i]
		}
	}
	return result, result.Paused == nil && len(result.Holders) < size
}

// claim creates the free slot with the lowest index.
func (s *Slots) claim(ctx context.Context, slots []Slot, progress Progress) error {
	taken := map[string]bool{}
	for _, slot := range slots {
		taken[slot.Name] = true
	}
	index := 0
	for taken[slotName(s.pool, index)] {
		index++
	}
	node := s.leases.API.NodeName()
	claim := lease{Metadata: metav1.ObjectMeta{
		Name:        slotName(s.pool, index),
		Labels:      map[string]string{labelPool: key(s.pool), labelHolder: key(node)},
		Annotations: progress.annotations(),
	}}
	claim.Metadata.Annotations[annotationPool] = s.pool
	if s.waiting != nil && s.waiting.attempt > 0 {
		claim.Metadata.Annotations[annotationDraw] = strconv.FormatFloat(s.waiting.attempt, 'g', 3, 64)
	}
	claim.Spec.HolderIdentity = node
	claim.Spec.RenewTime = metav1.NewMicroTime(s.leases.API.Clock().Now())
	err := s.leases.API.Do(ctx, kube.Request{Method: http.MethodPost, Path: s.leases.path(), Body: claim}, nil)
	if err != nil {
		return fmt.Errorf("cannot take slot %s: %w", claim.Metadata.Name, s.leases.explain(err))
	}
	return nil
}
