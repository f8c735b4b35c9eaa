package slot_test

import (
	"math"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/slot"
	"github.com/sriovd/sriovd/test/cluster"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

var rig kt.Rig

func TestMain(m *testing.M) { os.Exit(rig.Main(m, cluster.Options{})) }

var draining = slot.Progress{Phase: "Draining"}

type node struct {
	*slot.Slots
	kt.Late
	t      *testing.T
	client *kube.Client
	wake   chan struct{}
}

func newNode(t *testing.T, name, pool string, opts kube.Options) *node {
	t.Helper()
	rig.AddNode(t, name, nil)
	n := &node{t: t, wake: make(chan struct{}, 1)}
	if opts.WrapTransport == nil {
		opts.WrapTransport = n.Wrap
	}
	n.client = rig.Client(t, name, opts)
	n.start(pool)
	return n
}

func (n *node) start(pool string) {
	n.Slots = slot.Start(n.t.Context(), n.client, "sriovd", pool, func() {
		select {
		case n.wake <- struct{}{}:
		default:
		}
	})
	kt.Eventually(n.t, "the slots are watched", func() bool { return n.View().Err == nil })
}

func (n *node) take(size int) slot.Result {
	n.t.Helper()
	result, err := n.Take(n.t.Context(), size, draining)
	kt.Must(n.t, err)
	return result
}

func (n *node) await(size int) slot.Slot {
	n.t.Helper()
	var held *slot.Slot
	kt.Eventually(n.t, "the node has a slot", func() bool { held = n.take(size).Slot; return held != nil })
	return *held
}

func (n *node) holds() bool {
	n.t.Helper()
	held, err := n.Held(n.t.Context())
	kt.Must(n.t, err)
	return held
}

func TestPromiseResumeARestartFindsItsSlotAndWaitersAreQuiet(t *testing.T) {
	a, b := newNode(t, "re-a", "re", kube.Options{}), newNode(t, "re-b", "re", kube.Options{})
	a.await(1)
	kt.Must(t, a.Renew(t.Context(), slot.Progress{Phase: "Rebooting"}))
	kt.Eventually(t, "the holder is named", func() bool {
		r := b.take(1)
		return r.RetryAfter == time.Minute && r.Describe(r.Holders[0].LastHeard.Add(4*time.Minute)) == "slot re-0 is held by re-a (Rebooting, last heard 4m ago)"
	})
	before := a.Requests() + b.Requests()
	kt.Must(t, a.Renew(t.Context(), slot.Progress{Phase: "Rebooting"}))
	if b.take(1).Slot != nil || a.Requests()+b.Requests() != before {
		t.Fatal("a full pool or an unchanged renewal drew a request")
	}
	a.start("another")
	if got := a.await(1); got.Name != "re-0" {
		t.Fatalf("after a restart in another pool: %+v", got)
	}
	kt.Must(t, a.Release(t.Context()))
	if len(a.View().Own) > 0 {
		t.Fatal("the View still has the slot")
	}
	b.await(1)
}

func TestPromiseBudgetALateClaimIsCountedBeforeItCounts(t *testing.T) {
	a, b, c := newNode(t, "late-a", "late", kube.Options{}), newNode(t, "late-b", "late", kube.Options{}), newNode(t, "late-c", "late", kube.Options{})
	a.HoldNext(http.MethodPost)
	if _, err := a.Take(t.Context(), 1, draining); err == nil {
		t.Fatal("the claim did not time out")
	}
	b.await(2)
	c.await(2)
	kt.Must(t, b.Release(t.Context())) // which leaves late-1, beyond a's size
	a.Land(t)
	kt.Eventually(t, "the late claim is noticed", func() bool { return len(a.View().Own) == 1 })
	kt.Must(t, a.Renew(t.Context(), draining))
	if a.holds() || a.take(1).Slot != nil || len(a.View().Own) > 0 {
		t.Fatalf("a pool of 1 got a second holder, or kept the claim: %+v", a.View())
	}
}

func TestPromiseBudgetALateReleaseSparesASlotInUse(t *testing.T) {
	a := newNode(t, "undo-a", "undo", kube.Options{})
	a.await(1)
	a.HoldNext(http.MethodDelete)
	if a.Release(t.Context()) == nil {
		t.Fatal("the release did not time out")
	}
	a.await(1)
	if code := a.Land(t); !a.holds() {
		t.Fatalf("the late release got %d and took the slot", code)
	}
}

func TestPromiseBudgetARenewalNeitherRevivesNorSteals(t *testing.T) {
	a, b := newNode(t, "lost-a", "lost", kube.Options{}), newNode(t, "lost-b", "lost", kube.Options{})
	held := a.await(1)
	a.HoldNext(http.MethodPatch)
	if a.Renew(t.Context(), slot.Progress{Phase: "Verifying"}) == nil {
		t.Fatal("the renewal did not time out")
	}
	kt.Must(t, b.Leases().Free(t.Context(), held))
	if a.Land(t); a.holds() {
		t.Fatal("the renewal brought the Lease back")
	}
	b.await(1)
	if a.Land(t); !b.holds() || b.View().Held().Progress != draining {
		t.Fatalf("the renewal hit the next holder: %+v", b.View())
	}
}

func TestAnyPoolNameHasItsOwnSlotAndPause(t *testing.T) {
	a, ctx := newNode(t, "a."+strings.Repeat("long", 15)+".example.com", "x", kube.Options{}), t.Context()
	seen := map[string]bool{}
	for _, pool := range []string{"gpu", "GPU", "gpu_", "gpu-0", "gpu-paused", "a.b", "", "-", "机架", strings.Repeat("x", 300)} {
		a.SetPool(pool)
		_, err := a.Leases().Pause(ctx, pool, "why")
		kt.Must(t, err)
		if r := a.take(1); r.Slot != nil || r.Paused.Pool != pool {
			t.Fatalf("%q, paused: %+v", pool, r)
		}
		kt.Eventually(t, "the pause is seen", func() bool { return a.View().Paused != nil })
		_, err = a.Leases().Resume(ctx, pool)
		kt.Must(t, err)
		got := a.await(1)
		if seen[got.Name] || got.Pool != pool {
			t.Fatalf("%q: %+v", pool, got)
		}
		seen[got.Name] = true
		kt.Must(t, a.Release(ctx))
	}
}

func TestMissingRBACNamesTheManifest(t *testing.T) {
	rig.AddNode(t, "rbac", nil)
	s := slot.Start(t.Context(), rig.Client(t, "rbac", kube.Options{}), "absent", "p", func() {})
	if _, err := s.Take(t.Context(), 1, draining); err == nil || !strings.Contains(err.Error(), "packaging/rbac.yaml") {
		t.Fatal(err)
	}
	kt.Eventually(t, "the View says so too", func() bool { return strings.Contains(s.View().Err.Error(), "packaging/rbac.yaml") })
}

func (n *node) reaps(orphanAfter time.Duration, name string) bool {
	n.t.Helper()
	freed, _, err := n.Reap(n.t.Context(), orphanAfter)
	kt.Must(n.t, err)
	for _, s := range freed {
		if s.Name == name {
			return true
		}
	}
	return false
}

func TestPromiseBudgetTimeFreesOnlyTheSlotOfADeletedNode(t *testing.T) {
	const after = 30 * time.Minute
	clock := clocktesting.NewFakeClock(time.Now().Add(24 * time.Hour)) // a day ahead of the holder's
	a, b := newNode(t, "orphan-a", "orphan", kube.Options{}), newNode(t, "orphan-b", "orphan", kube.Options{Clock: clock})
	a.await(1)
	kt.Eventually(t, "b watches the pool", func() bool { return b.take(1).RetryAfter == time.Minute })
	step := func(d time.Duration) bool { clock.Step(d); return b.reaps(after, "orphan-0") }
	if step(0) || step(100*time.Hour) {
		t.Fatal("the slot of a Node that exists was freed")
	}
	kt.Must(t, a.Renew(t.Context(), slot.Progress{Phase: "Verifying"}))
	kt.Eventually(t, "b sees the renewal", func() bool { return b.take(1).Holders[0].Phase == "Verifying" })
	rig.DeleteNode(t, "orphan-a")
	before := b.Requests()
	if step(0) || step(after/2) || b.Requests() != before {
		t.Fatal("the slot was looked at early")
	}
	if !step(after / 2) {
		t.Fatal("the orphan was not freed")
	}
	b.await(1)
}

func TestANodeThatStartsFreesAnOrphanOfAnyPool(t *testing.T) {
	newNode(t, "old-a", "old", kube.Options{}).await(1)
	rig.DeleteNode(t, "old-a")
	if b := newNode(t, "old-b", "new", kube.Options{}); b.reaps(math.MaxInt64, "old-0") || !b.reaps(0, "old-0") {
		t.Fatal("want the slot kept for never, and freed for 0s")
	}
}
