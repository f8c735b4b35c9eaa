package soak

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	leaseclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
	"github.com/sriovd/sriovd/test/sim/node"
	"github.com/sriovd/sriovd/test/soak/observer"
)

const (
	// A fleet that has not converged is given up after a silence, or however busy it is, after patience.
	silence, patience = 90 * time.Second, 8 * time.Minute
	pollEvery         = 100 * time.Millisecond
	// runLabel marks a run's Nodes and pods.
	runLabel = "example.com/run"
)

// fleet is one pool of nodes under an observer.
type fleet struct {
	t        *testing.T
	log      *runLog
	pool     pool
	nodes    []*node.Node
	observer *observer.Observer
}

// pool is where a run's slots are.
type pool struct {
	namespace, name string
	size            int // max_unavailable
}

func newPool(t *testing.T, size int) pool {
	p := pool{<-plane.namespaces, fmt.Sprintf("p%d", plane.pools.Add(1)), size}
	t.Cleanup(func() {
		defer func() { plane.namespaces <- p.namespace }()
		must(t, p.leases().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return p
}

func (p pool) leases() leaseclient.LeaseInterface {
	return plane.admin.CoordinationV1().Leases(p.namespace)
}

func machineConfig() sim.Config {
	return sim.Config{
		Cards:   []sim.Card{{Model: sim.IGB, Address: ourPF}, {Model: sim.ICE, Address: foreignPF, Down: true}},
		Sysctls: map[string]string{foreignSysctl: "7"},
	}
}

func observe(t *testing.T, p pool, machines map[string]*sim.Machine) *observer.Observer {
	o, err := observer.Start(t.Context(), observer.Options{
		Client: plane.admin, Namespace: p.namespace, Pool: p.name, MaxUnavailable: p.size, Machines: machines, Sysctls: []string{ourSysctl},
		ForeignArguments: []string{foreignArgument}, ForeignSysctls: []string{foreignSysctl}, ForeignPFs: []string{foreignPF},
	})
	must(t, err)
	return o
}

// startFleet returns nodes that are at rest with the settings, each with a pod that holds a VF.
// The caller puts the observer's hooks in place.
func startFleet(t *testing.T, count, size int, first settings, vary func(index int, o *node.Options)) *fleet {
	f := &fleet{t: t, log: newRunLog(t), pool: newPool(t, size)}
	t.Cleanup(f.remove)
	for index := range count {
		o := node.Options{
			Name: fmt.Sprintf("%s-n%d", f.pool.name, index), Labels: map[string]string{runLabel: f.pool.name, roleLabel: "true"},
			Cluster: plane.Cluster, Config: first.config(f.pool), Machine: machineConfig(),
			Bootloader: bootloaders.GRUB(foreignArgument), FatalArgument: fatalArgument, Clock: plane.clock, Log: f.log,
		}
		vary(index, &o)
		n, err := node.New(o)
		must(t, err)
		f.nodes = append(f.nodes, n)
		n.Bootloader.Ignore(ignoredArgument)
		n.Machine.Refuse(ourPF, "trust", syscall.EIO)
		n.PowerOn()
	}
	f.converge(first, func() {})
	machines := map[string]*sim.Machine{}
	for _, n := range f.nodes {
		n.Machine.CreateVFs(foreignPF, 1)
		machines[n.Name] = n.Machine
		must(t, f.addPod(n, true))
	}
	f.await(func() string {
		for _, n := range f.nodes {
			if !holdsVF(n) {
				return "no pod holds a VF of " + n.Name
			}
		}
		return ""
	})
	f.observer = observe(t, f.pool, machines)
	return f
}

func holdsVF(n *node.Node) bool {
	for _, vf := range n.Machine.PF(ourPF).VFs {
		if vf.Holder != nil {
			return true
		}
	}
	return false
}

// remove keeps the control plane small, since it reads every pod for each list of one node's.
func (f *fleet) remove() {
	for _, n := range f.nodes {
		n.Close()
	}
	ctx, now, ours := context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, f.selector()
	must(f.t, plane.admin.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(ctx, now, ours))
	must(f.t, plane.admin.CoreV1().Nodes().DeleteCollection(ctx, now, ours))
}

func (f *fleet) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: runLabel + "=" + f.pool.name}
}

func podName(n *node.Node, withVF bool) string {
	if withVF {
		return n.Name + "-vf"
	}
	return n.Name + "-plain"
}

func (f *fleet) addPod(n *node.Node, withVF bool) error {
	container := corev1.Container{Name: "app", Image: "app"}
	if withVF {
		container.Resources.Limits = corev1.ResourceList{resource: quantity.MustParse("1")}
	}
	_, err := plane.admin.CoreV1().Pods(metav1.NamespaceDefault).Create(f.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName(n, withVF), Labels: map[string]string{runLabel: f.pool.name}},
		Spec:       corev1.PodSpec{NodeName: n.Name, Containers: []corev1.Container{container}},
	}, metav1.CreateOptions{})
	return err
}

func (f *fleet) configure(n *node.Node, s settings) {
	f.observer.Instructed(n.Name, s.argument)
	if err := n.WriteConfig(s.config(f.pool)); err != nil {
		f.t.Error(err)
	}
	n.Reload()
}

// hash is the one that the daemons give the settings, or empty if they are invalid.
func (f *fleet) hash(s settings) string {
	parsed, err := config.Parse([]config.Source{{Name: "config.toml", Text: s.config(f.pool)}})
	if err != nil {
		return ""
	}
	return parsed.Hash
}

// patchNode writes as an admin. A Node that is deleted just now is no error.
func patchNode(t *testing.T, name, patch string) {
	_, err := plane.admin.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl"})
	if err != nil && !apierrors.IsNotFound(err) {
		t.Error(err)
	}
}

func adminCordon(t *testing.T, name string, cordon bool) {
	patchNode(t, name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{"unschedulable":%t}}`, observer.AdminAnnotation, rand.Text(), cordon))
}

func (f *fleet) await(lack func() string) {
	f.t.Helper()
	for start := time.Now(); ; time.Sleep(pollEvery) {
		what := lack()
		if what == "" {
			return
		}
		if waited := time.Since(start); waited > patience || min(waited, f.log.quietFor()) > silence {
			for _, n := range f.nodes {
				what += fmt.Sprintf("\n%s: %s", n.Name, n.Status().Line())
			}
			f.t.Errorf("after %s, %s", waited.Round(time.Second), what)
			f.judge()
			f.t.FailNow()
		}
	}
}

// converge waits until every node has the settings and says so, and no cordon or slot is left.
func (f *fleet) converge(s settings, meanwhile func()) {
	f.t.Helper()
	hash := f.hash(s)
	f.await(func() string {
		meanwhile()
		for _, n := range f.nodes {
			if now := n.Status(); now.Reason != status.Configured || now.AppliedHash != hash || now.Operation != "" {
				return n.Name + " has not applied config " + hash
			}
		}
		for _, n := range f.nodes {
			if lack := s.lack(n); lack != "" {
				return n.Name + " says that it is done, but " + lack
			}
		}
		return f.leftInCluster(s)
	})
}

func (f *fleet) leftInCluster(s settings) string {
	nodes, err := plane.admin.CoreV1().Nodes().List(f.t.Context(), f.selector())
	must(f.t, err)
	if len(nodes.Items) != len(f.nodes) {
		return "a Node is missing"
	}
	for _, n := range nodes.Items {
		if n.Spec.Unschedulable || n.Annotations["sriovd.io/cordoned"] != "" {
			return n.Name + " is left cordoned, or marked so"
		}
		if offered := n.Status.Allocatable[resource]; offered.Value() != int64(s.vfs) {
			return fmt.Sprintf("%s offers %d VFs of %d", n.Name, offered.Value(), s.vfs)
		}
	}
	leases, err := f.pool.leases().List(f.t.Context(), metav1.ListOptions{})
	must(f.t, err)
	for _, lease := range leases.Items {
		// A daemon that is killed in a queue leaves its ticket, and so the Lease, which grants nothing.
		if lease.Name != f.pool.name+"-proven" && !strings.HasPrefix(lease.Name, f.pool.name+"-queue.") {
			return "the Lease " + lease.Name + " is left"
		}
	}
	return ""
}

// judge ends the observation, and fails the test for each broken promise.
func (f *fleet) judge() {
	f.t.Helper()
	if f.observer == nil {
		return
	}
	violations, err := f.observer.Finish()
	for _, violation := range violations {
		f.t.Error(violation)
	}
	must(f.t, err)
}
