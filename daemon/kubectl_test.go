package daemon_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/slot"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

// What an admin would see and do with kubectl.

// object is the Node, or an empty one if there is none.
func (m *member) object() *corev1.Node {
	n, err := rig.Kubectl.CoreV1().Nodes().Get(m.t.Context(), m.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Node{}
	}
	kt.Must(m.t, err)
	return n
}

func (m *member) published() (s status.Summary) {
	_ = json.Unmarshal([]byte(m.object().Annotations[kube.AnnotationStatus]), &s) // none yet is the zero Summary
	return s
}

func (m *member) cordoned() bool { return m.object().Spec.Unschedulable }

func (m *member) setCordon(on bool) {
	rig.PatchNode(m.t, m.Name, map[bool]string{true: `{"spec":{"unschedulable":true}}`, false: `{"spec":{"unschedulable":null}}`}[on])
}

func (m *member) annotate(key, value string) { m.setMeta("annotations", key, value) }

// setMeta removes the key if the value is empty.
func (m *member) setMeta(kind, key, value string) {
	literal := "null"
	if value != "" {
		literal = fmt.Sprintf("%q", value)
	}
	rig.PatchNode(m.t, m.Name, fmt.Sprintf(`{"metadata":{%q:{%q:%s}}}`, kind, key, literal))
}

// leases leaves out the records of proofs, which stay.
func (f *fleet) leases() []coordinationv1.Lease {
	list, err := rig.Kubectl.CoordinationV1().Leases(f.namespace).List(f.t.Context(), metav1.ListOptions{})
	kt.Must(f.t, err)
	return slices.DeleteFunc(list.Items, func(l coordinationv1.Lease) bool { return strings.HasSuffix(l.Name, "-proven") })
}

func (f *fleet) admin() slot.Leases {
	api, err := kube.Admin(rig.AdminKubeconfig(), "")
	kt.Must(f.t, err)
	return slot.Leases{API: api, Namespace: f.namespace}
}

func (m *member) holdsSlot() bool {
	return slices.ContainsFunc(m.leases(), func(l coordinationv1.Lease) bool {
		return l.Spec.HolderIdentity != nil && *l.Spec.HolderIdentity == m.Name
	})
}

// pod is one on a member.
type pod struct {
	on   *member
	name string
}

// withVF gives a pod a certain VF.
func (m *member) withVF(pf string, index int) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Annotations = map[string]string{node.DevicesAnnotation: m.Machine.PF(pf).VFs[index].Address}
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{resource: quantity.MustParse("1")}
	}
}

// run starts a pod, labelled app=NAME, and waits until it runs.
func (m *member) run(name string, edits ...func(*corev1.Pod)) pod {
	m.t.Helper()
	started := m.create(name, edits...)
	m.until("pod "+name+" runs", started.running)
	return started
}

func (m *member) create(name string, edits ...func(*corev1.Pod)) pod {
	m.t.Helper()
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: m.Name, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
	for _, edit := range edits {
		edit(p)
	}
	_, err := rig.Kubectl.CoreV1().Pods(m.namespace).Create(m.t.Context(), p, metav1.CreateOptions{})
	kt.Must(m.t, err)
	return pod{m, name}
}

func (p pod) gone() bool {
	_, err := rig.Kubectl.CoreV1().Pods(p.on.namespace).Get(p.on.t.Context(), p.name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

func (p pod) running() bool {
	got, err := rig.Kubectl.CoreV1().Pods(p.on.namespace).Get(p.on.t.Context(), p.name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		kt.Must(p.on.t, err)
	}
	return err == nil && got.DeletionTimestamp == nil && got.Status.Phase == corev1.PodRunning
}

func (p pod) remove() {
	kt.Must(p.on.t, rig.Kubectl.CoreV1().Pods(p.on.namespace).Delete(p.on.t.Context(), p.name, metav1.DeleteOptions{}))
}

// guard gives the pod a budget that allows no eviction.
func (p pod) guard() pod {
	m := p.on
	kt.Must(m.t, rig.Apply(m.t.Context(), fmt.Appendf(nil,
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s-budget, namespace: %s}, spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}}", p.name, m.namespace)))
	m.until("the budget counts its pod", func() bool {
		budget, err := rig.Kubectl.PolicyV1().PodDisruptionBudgets(m.namespace).Get(m.t.Context(), p.name+"-budget", metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == 1
	})
	return p
}

func (p pod) unguard() {
	kt.Must(p.on.t, rig.Kubectl.PolicyV1().PodDisruptionBudgets(p.on.namespace).Delete(p.on.t.Context(), p.name+"-budget", metav1.DeleteOptions{}))
}

const blockedByPDB status.Reason = "BlockedByPDB"

// stuckInDrain boots a node with two VFs and a guarded pod on one, and asks for three.
func (f *fleet) stuckInDrain(settings ...string) (*member, pod) {
	m := f.boot(append(slices.Clone(settings), vfs(2, offered))...)
	return m, m.getStuck(settings...)
}

func (m *member) getStuck(settings ...string) pod {
	p := m.run("db-"+m.Name, m.withVF("enp1s0", 0)).guard()
	m.configure(append(slices.Clone(settings), vfs(3, offered))...)
	m.reaches(status.Draining, blockedByPDB)
	return p
}

// goNotReady returns once the API server has heard of it.
func (m *member) goNotReady() {
	m.t.Helper()
	m.Kubelet().SetReady(false)
	m.until("the Node is not Ready", func() bool { return !m.ready() })
}

// changesWhileNotReady makes a change that cannot verify until the Node is Ready again.
func (m *member) changesWhileNotReady(lines ...string) {
	m.t.Helper()
	m.goNotReady()
	m.configure(lines...)
	m.reaches(status.Waiting, status.NodeNotReady)
	m.retry()
	m.reaches(status.Verifying, status.NodeNotReady)
}

// revertTo writes the applied config again, and waits until the daemon has read it.
func (m *member) revertTo(lines ...string) {
	m.t.Helper()
	m.configure(lines...)
	m.until("it sees the revert", func() bool { now := m.Status(); return now.ConfigHash == now.AppliedHash })
}

func (m *member) retry() {
	kt.Must(m.t, daemon.Retry(m.Options()))
	m.Reload()
}

func (m *member) ready() bool {
	for _, condition := range m.object().Status.Conditions {
		if condition.Type == "Ready" {
			return condition.Status == "True"
		}
	}
	return false
}
