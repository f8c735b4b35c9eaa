package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/packaging"
	"github.com/sriovd/sriovd/test/cluster"
)

// controlPlane is a real one, which scripts take turns to use.
type controlPlane struct {
	turn sync.Mutex
	*cluster.Cluster
	kubectl kubernetes.Interface
}

func (p *controlPlane) start(ctx context.Context) (err error) {
	if p.Cluster != nil {
		return nil
	}
	if p.Cluster, err = cluster.Start(ctx, cluster.Options{Controllers: true, NodeGracePeriod: time.Hour}); err != nil {
		return err
	}
	if p.kubectl, err = kubernetes.NewForConfig(p.Admin()); err != nil {
		return err
	}
	return p.Apply(ctx, []byte(packaging.RBAC()))
}

func (p *controlPlane) stop() {
	if p.Cluster != nil {
		p.Stop()
	}
}

// onCluster sets the stage:
//
//	start                                       take the control plane, empty
//	join                                        the same, and make the script's node a member
//	node NAME PHASE REASON MESSAGE [TRAIT…]     a Node whose sriovd said so; - for none
//	nodes N PREFIX PHASE REASON MESSAGE         many such
//	slot NAME HOLDER PHASE SILENCE              a slot, last renewed that long ago
//	apply FILE                                  kubectl apply
//	get PATH                                    kubectl get --raw
//	until PATH RE                               the same, until it matches
//	api down|up
func (s *script) onCluster(args []string) {
	ctx, p := context.Background(), s.plane
	get := func() (string, string) {
		body, err := p.kubectl.CoreV1().RESTClient().Get().AbsPath(args[1]).DoRaw(ctx)
		s.Check(err)
		return string(body), ""
	}
	switch args[0] {
	case "start", "join":
		p.turn.Lock()
		s.Defer(p.turn.Unlock)
		s.Check(p.start(ctx))
		s.Check(p.StartAPI(ctx))
		now, all := metav1.DeleteOptions{GracePeriodSeconds: new(int64)}, metav1.ListOptions{}
		s.Check(p.kubectl.CoreV1().Nodes().DeleteCollection(ctx, now, all))
		s.Check(p.kubectl.CoreV1().Pods("default").DeleteCollection(ctx, now, all))
		s.Check(p.kubectl.CoordinationV1().Leases("sriovd").DeleteCollection(ctx, now, all))
		if s.joined = true; args[0] == "join" {
			s.options.Cluster = p.Cluster
		}
	case "node":
		s.putNode(ctx, args[1], args[2:])
	case "nodes":
		for i := range s.number(args[1]) {
			s.putNode(ctx, fmt.Sprintf("%s-%03d", args[2], i), args[3:])
		}
	case "slot":
		silence, err := time.ParseDuration(args[4])
		s.Check(err)
		heard := metav1.NewMicroTime(time.Now().Add(-silence))
		_, err = p.kubectl.CoordinationV1().Leases("sriovd").Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Name: args[1], Labels: map[string]string{"sriovd.io/holder": args[2]},
				Annotations: map[string]string{"sriovd.io/phase": args[3], "sriovd.io/message": "the kernel refused"},
			},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &args[2], AcquireTime: &heard, RenewTime: &heard},
		}, metav1.CreateOptions{})
		s.Check(err)
	case "apply":
		s.Check(p.Apply(ctx, []byte(s.ReadFile(args[1]))))
	case "get":
		s.show(get())
	case "until":
		s.await(args[2], get)
	case "api":
		if args[1] == "down" {
			p.StopAPI()
		} else {
			s.Check(p.StartAPI(ctx))
		}
	default:
		s.Fatalf("a cluster cannot %s", args[0])
	}
}

func (s *script) putNode(ctx context.Context, name string, args []string) {
	summary := status.Summary{
		Node: name, Phase: status.Phase(args[0]), Reason: status.Reason(args[1]), Message: args[2],
		Since: time.Now().Add(-50 * time.Hour), ConfigHash: "222222222222", AppliedHash: "111111111111", Pool: "default",
	}
	if summary.Reason == status.Configured {
		summary.AppliedHash = summary.ConfigHash
	}
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}}}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	for _, trait := range args[3:] {
		switch trait {
		case "not-ready":
			ready.Status = corev1.ConditionUnknown
		case "cordoned":
			n.Spec.Unschedulable, n.Annotations[kube.AnnotationCordoned] = true, "true"
		case "old-config":
			summary.ConfigHash, summary.AppliedHash = "111111111111", "111111111111"
		case "edge":
			summary.Pool, n.Labels = "edge", map[string]string{"site": "edge"}
		default:
			s.Fatalf("a Node cannot be %s", trait)
		}
	}
	if args[0] != "-" {
		text, err := json.Marshal(summary)
		s.Check(err)
		n.Annotations[kube.AnnotationStatus] = string(text)
	}
	n.Status.Conditions = []corev1.NodeCondition{ready}
	nodes := s.plane.kubectl.CoreV1().Nodes()
	_, err := nodes.Create(ctx, n, metav1.CreateOptions{})
	if err != nil {
		_, err = nodes.Update(ctx, n, metav1.UpdateOptions{})
	}
	s.Check(err)
}
