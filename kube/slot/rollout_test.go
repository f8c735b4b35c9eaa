package slot_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/slot"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

func TestPromiseBudgetHoldsInACrowd(t *testing.T) {
	const crowd, size = 20, 2
	var nodes []*node
	for i := range crowd {
		nodes = append(nodes, newNode(t, fmt.Sprint("crowd-", i), "crowd", kube.Options{}))
	}
	var holding atomic.Int32
	var all sync.WaitGroup
	for _, n := range nodes {
		all.Go(func() {
			for { // woken only by the callback, which must therefore never be missed
				result, err := n.Take(t.Context(), size, draining)
				if err != nil {
					t.Error(err)
					return
				}
				if result.Slot != nil {
					break
				}
				<-n.wake
			}
			if now := holding.Add(1); now > size {
				t.Errorf("%d nodes hold the %d slots", now, size)
			}
			time.Sleep(100 * time.Millisecond) // the work
			holding.Add(-1)
			if err := n.Release(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestAWaiterLearnsOfProgressWithoutBeingWokenForEachStep(t *testing.T) {
	const steps = 30
	a, b := newNode(t, "news-a", "news", kube.Options{}), newNode(t, "news-b", "news", kube.Options{})
	a.await(1)
	kt.Eventually(t, "b watches the pool", func() bool { return b.take(1).RetryAfter == time.Minute })
	wakes, seen := 0, ""
	hear := func() {
		select {
		case <-b.wake:
			wakes, seen = wakes+1, b.take(1).Holders[0].Message
		default:
		}
	}
	for step := range steps {
		kt.Must(t, a.Renew(t.Context(), slot.Progress{Message: fmt.Sprint(step + 1)}))
		hear()
	}
	kt.Eventually(t, "b is woken for the last step", func() bool { hear(); return seen == fmt.Sprint(steps) })
	if wakes > steps/2 {
		t.Errorf("%d steps woke the waiter %d times", steps, wakes)
	}
}
