package kubelet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// runPods starts afresh from a list after any failure.
func (k *Kubelet) runPods(ctx context.Context) {
	refused := map[string]error{} // by UID, so that Admit is not asked twice
	for ok := true; ok; ok = sleep(ctx, retryAfter) {
		k.followPods(ctx, refused)
	}
}

func (k *Kubelet) followPods(ctx context.Context, refused map[string]error) {
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=" + k.opts.Name}
	var list *corev1.PodList
	if !k.call(ctx, func(ctx context.Context) (err error) {
		list, err = k.core.Pods("").List(ctx, options)
		return err
	}) {
		return
	}
	for _, pod := range k.admitted {
		if !slices.ContainsFunc(list.Items, func(p corev1.Pod) bool { return p.UID == pod.UID }) {
			k.stopPod(pod)
		}
	}
	// As in kubelet, the oldest pods get the devices.
	slices.SortStableFunc(list.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	handle := func(pod *corev1.Pod) bool {
		return ctx.Err() == nil && k.call(ctx, func(ctx context.Context) error { return k.syncPod(ctx, pod, refused) })
	}
	for i := range list.Items {
		if !handle(&list.Items[i]) {
			return
		}
	}
	options.ResourceVersion = list.ResourceVersion
	watcher, err := k.core.Pods("").Watch(ctx, options)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		switch pod, ok := event.Object.(*corev1.Pod); {
		case !ok:
			return
		case event.Type == watch.Deleted:
			k.stopPod(pod)
		case !handle(pod):
			return
		}
	}
}

func (k *Kubelet) stopPod(pod *corev1.Pod) {
	if k.admitted[string(pod.UID)] == nil {
		return
	}
	delete(k.admitted, string(pod.UID))
	delete(k.running, string(pod.UID))
	if k.opts.Stop != nil {
		k.opts.Stop(pod)
	}
}

func (k *Kubelet) syncPod(ctx context.Context, pod *corev1.Pod, refused map[string]error) error {
	uid, pods := string(pod.UID), k.core.Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		k.stopPod(pod)
		return unlessOvertaken(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(uid),
		}))
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		k.stopPod(pod)
		return nil
	}
	if !k.running[uid] && refused[uid] == nil && k.opts.Admit != nil {
		if err := k.opts.Admit(pod); err != nil {
			refused[uid] = err
		}
	}
	pod = pod.DeepCopy()
	if err := refused[uid]; err != nil {
		pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, "UnexpectedAdmissionError", "Pod was rejected: "+err.Error()
		setReady(pod, corev1.ConditionFalse)
	} else {
		k.admitted[uid], k.running[uid] = pod, true
		if changed := setReady(pod, corev1.ConditionTrue); !changed && pod.Status.Phase == corev1.PodRunning {
			return nil
		}
		pod.Status.Phase = corev1.PodRunning
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return unlessOvertaken(err)
}

// unlessOvertaken drops the errors which mean that a newer event is on its way.
func unlessOvertaken(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func setReady(pod *corev1.Pod, status corev1.ConditionStatus) (changed bool) {
	conditions := pod.Status.Conditions
	at := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	if at >= 0 && conditions[at].Status == status {
		return false
	}
	if at >= 0 {
		conditions = slices.Delete(conditions, at, at+1)
	}
	conditions = append(conditions, corev1.PodCondition{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()})
	pod.Status.Conditions = conditions
	return true
}
