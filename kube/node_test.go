package kube_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/test/sim/kubelet"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

const cordon, uncordon = `{"spec":{"unschedulable":true}}`, `{"spec":{"unschedulable":null}}`

func TestPromiseOwnershipLiftsOnlyOurCordon(t *testing.T) {
	rig.AddNode(t, "cordon", nil) // so bare that it starts without managedFields
	c, ctx := rig.Client(t, "cordon", kube.Options{}), t.Context()
	admin := func(patches ...string) error {
		for _, patch := range patches {
			rig.PatchNode(t, "cordon", patch)
		}
		_, err := c.GetNode(ctx)
		return err
	}
	want := func(step string, err error, cordon kube.Cordon, marked bool) {
		t.Helper()
		if n := c.Snapshot().Node; err != nil || n.Cordon != cordon || n.Marked != marked {
			t.Fatalf("%s: %v, cordon %v, marked %v", step, err, n.Cordon, n.Marked)
		}
	}
	node := func() *kube.Node { return c.Snapshot().Node }
	want("cordon", c.Cordon(ctx, node()), kube.CordonOurs, true)
	want("publish", c.Publish(ctx, kube.Condition{}, "{}"), kube.CordonOurs, true)
	want("uncordon", c.Uncordon(ctx, node(), false), kube.CordonNone, false)
	want("cordon", c.Cordon(ctx, node()), kube.CordonOurs, true)
	want("an admin uncordons", admin(uncordon), kube.CordonNone, true)
	want("cordon again", c.Cordon(ctx, node()), kube.CordonOurs, true)
	stale := node()
	want("an admin uncordons and cordons", admin(uncordon, cordon), kube.CordonForeign, true)
	if err := c.Uncordon(ctx, stale, false); !apierrors.IsConflict(err) {
		t.Fatalf("uncordon from a stale Node: %v", err)
	}
	want("uncordon theirs", c.Uncordon(ctx, node(), false), kube.CordonForeign, false)
	want("an admin uncordons", admin(uncordon), kube.CordonNone, false)
	want("cordon", c.Cordon(ctx, node()), kube.CordonOurs, true)
	want("keep", c.Uncordon(ctx, node(), true), kube.CordonForeign, false)
	want("cordon a kept one", c.Cordon(ctx, node()), kube.CordonForeign, false)
}

func TestPromiseResumeAFencedCordonCannotLand(t *testing.T) {
	rig.AddNode(t, "fence", nil)
	var late kt.Late
	c := rig.Client(t, "fence", kube.Options{WrapTransport: late.Wrap})
	for range 2 {
		late.HoldNext(http.MethodPatch)
		if c.Cordon(t.Context(), c.Snapshot().Node) == nil {
			t.Fatal("the cordon did not time out")
		}
		kt.Must(t, c.Fence(t.Context()))
		if code, notes := late.Land(t), c.Snapshot().Node.Annotations; code != http.StatusConflict || len(notes) != 1 {
			t.Fatalf("the late cordon got %d; annotations %v", code, notes)
		}
	}
}

func TestPublishesOnceAndIgnoresHeartbeats(t *testing.T) {
	rig.Kubelet(t, kubelet.Options{Name: "status", Heartbeat: 50 * time.Millisecond})
	var late kt.Late
	var changes atomic.Int32
	c, ctx := rig.Client(t, "status", kube.Options{WrapTransport: late.Wrap, Changed: func() { changes.Add(1) }}), t.Context()
	heartbeat := func() {
		version := c.Snapshot().Node.ResourceVersion
		awaitNode(t, c, "a heartbeat", func(n *kube.Node) bool { return n.ResourceVersion != version })
	}
	awaitNode(t, c, "it is Ready", func(n *kube.Node) bool { return n.Ready && n.BootID == "boot-1" && n.Allocatable["pods"] == 110 })
	condition, before := kube.Condition{Status: true, Reason: "Applied", Message: "fine"}, late.Requests()
	for range 2 {
		kt.Must(t, c.Publish(ctx, condition, `{"a":1}`))
	}
	heartbeat()
	settled := changes.Load()
	heartbeat()
	if n := c.Snapshot().Node; late.Requests() != before+1 || changes.Load() != settled || !n.Ready || *n.Condition != condition || n.Status != `{"a":1}` {
		t.Fatalf("%d requests, %d changes from a heartbeat, Node %+v", late.Requests()-before, changes.Load()-settled, n)
	}
	kt.Must(t, c.Fence(ctx))
	kt.Must(t, c.Unpublish(ctx))
	if n := c.Snapshot().Node; n.Condition != nil || len(n.Annotations) > 0 || !n.Ready {
		t.Fatalf("after Unpublish: %+v", n)
	}
	kt.Must(t, c.Event(ctx, kube.EventWarning, "Failed", "why"))
	events, err := rig.Kubectl.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=status"})
	if err != nil || len(events.Items) != 1 || events.Items[0].Message != "why" {
		t.Fatalf("Events: %v, %v", events, err)
	}
}
