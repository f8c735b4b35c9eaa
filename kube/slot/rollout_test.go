package slot_test

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sriovd/sriovd/kube"
)

var (
	crowd = flag.Int("crowd", 20, "nodes in the rollout test")
	size  = flag.Int("size", 2, "slots in the rollout test")
)

// With -v, this also prints what a rollout costs.
func TestPromiseBudgetHoldsInACrowd(t *testing.T) {
	var nodes []*node
	for i := range *crowd {
		nodes = append(nodes, newNode(t, fmt.Sprint("crowd-", i), "crowd", kube.Options{}))
	}
	var (
		mu         sync.Mutex
		holding    int
		releasedAt time.Time
		handoffs   []time.Duration
		all        sync.WaitGroup
	)
	count := func(delta int) {
		mu.Lock()
		defer mu.Unlock()
		if holding += delta; holding > *size {
			t.Errorf("%d nodes hold the %d slots", holding, *size)
		}
		if delta < 0 {
			releasedAt = time.Now()
		} else if !releasedAt.IsZero() {
			handoffs = append(handoffs, time.Since(releasedAt))
		}
	}
	for _, n := range nodes {
		all.Go(func() {
			for { // woken only by the callback, which must therefore never be missed
				result, err := n.Take(t.Context(), *size, draining)
				if err != nil {
					t.Error(err)
					return
				}
				if result.Slot != nil {
					break
				}
				<-n.wake
			}
			count(+1)
			time.Sleep(100 * time.Millisecond) // the work
			count(-1)
			if err := n.Release(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	requests := 0
	for _, n := range nodes {
		requests += n.Requests()
	}
	slices.Sort(handoffs)
	t.Logf("%.1f requests a node, median hand-off %v", float64(requests)/float64(*crowd), handoffs[len(handoffs)/2])
}
