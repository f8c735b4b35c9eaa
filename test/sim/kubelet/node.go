package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// report is the part of the Node's status that changes within a boot.
type report struct {
	ready     bool
	resources map[string]int64
}

func (k *Kubelet) observe() report {
	r := report{resources: map[string]int64{}}
	if k.opts.Allocatable != nil {
		maps.Copy(r.resources, k.opts.Allocatable())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	r.ready = !k.notReady
	return r
}

// register reports false if ctx ended first.
func (k *Kubelet) register(ctx context.Context) bool {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:   k.opts.Name,
		Labels: map[string]string{corev1.LabelHostname: k.opts.Name, corev1.LabelOSStable: "linux"},
	}}
	maps.Copy(node.Labels, k.opts.Labels)
	for !k.call(ctx, func(ctx context.Context) error {
		if _, err := k.core.Nodes().Create(ctx, node, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}) {
		if !sleep(ctx, retryAfter) {
			return false
		}
	}
	return true
}

func (k *Kubelet) heartbeat(ctx context.Context) {
	var sent report
	var statusAt, leaseAt time.Time
	for pause := time.Duration(0); sleep(ctx, pause); {
		pause = lookEvery
		now := k.observe()
		if now.ready != sent.ready || !maps.Equal(now.resources, sent.resources) || time.Since(statusAt) >= 3*k.opts.Heartbeat {
			// After a failure the status is sent again, since the server may have marked the Node Unknown meanwhile.
			if statusAt = (time.Time{}); !k.call(ctx, func(ctx context.Context) error { return k.sendStatus(ctx, now) }) {
				pause = retryAfter
				continue
			}
			sent, statusAt = now, time.Now()
		}
		if time.Since(leaseAt) >= k.opts.Heartbeat {
			if k.call(ctx, k.renewLease) {
				leaseAt = time.Now()
			} else {
				pause, statusAt = retryAfter, time.Time{}
			}
		}
	}
}

func (k *Kubelet) sendStatus(ctx context.Context, r report) error {
	node, err := k.core.Nodes().Get(ctx, k.opts.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	resources := corev1.ResourceList{}
	for name := range node.Status.Capacity {
		resources[name] = resource.MustParse("0")
	}
	for name, count := range r.resources {
		resources[corev1.ResourceName(name)] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	resources[corev1.ResourceCPU] = resource.MustParse("64")
	resources[corev1.ResourceMemory] = resource.MustParse("256Gi")
	resources[corev1.ResourcePods] = resource.MustParse("110")

	now := metav1.Now()
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "simulated",
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	if !r.ready {
		ready.Status, ready.Reason = corev1.ConditionFalse, "KubeletNotReady"
	}
	for _, old := range node.Status.Conditions {
		if old.Type == ready.Type && old.Status == ready.Status {
			ready.LastTransitionTime = old.LastTransitionTime
		}
	}
	patch, err := json.Marshal(map[string]any{"status": map[string]any{
		"capacity": resources, "allocatable": resources,
		"conditions": []corev1.NodeCondition{ready},
		"nodeInfo":   map[string]string{"bootID": k.bootID},
	}})
	if err != nil {
		return err
	}
	_, err = k.core.Nodes().PatchStatus(ctx, k.opts.Name, patch)
	return err
}

func (k *Kubelet) renewLease(ctx context.Context) error {
	now := metav1.NowMicro()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	_, err := k.leases.Patch(ctx, k.opts.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = k.leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: k.opts.Name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &k.opts.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: &now},
		}, metav1.CreateOptions{})
	}
	return err
}
