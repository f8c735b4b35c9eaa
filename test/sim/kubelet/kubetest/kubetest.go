// Package kubetest sets up what the tests of the kube packages share: one control plane with the shipped RBAC, and nodes in it.
package kubetest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/packaging"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim/kubelet"
)

// patience is generous, because it is spent only by a test that fails.
const patience = 90 * time.Second

// Rig is a control plane and an admin's client of it.
type Rig struct {
	*cluster.Cluster
	Kubectl kubernetes.Interface
}

// Main fills in the Rig, runs the tests, and returns their exit status.
func (r *Rig) Main(m *testing.M, opts cluster.Options, manifests ...string) int {
	ctx := context.Background()
	var err error
	if r.Cluster, err = cluster.Start(ctx, opts); err == nil {
		defer r.Stop()
		r.Kubectl, err = kubernetes.NewForConfig(r.Admin())
	}
	for _, manifest := range append(manifests, packaging.RBAC()) {
		if err == nil {
			err = r.Apply(ctx, []byte(manifest))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// Kubeconfig writes a node's kubeconfig to path.
func (r *Rig) Kubeconfig(t *testing.T, path, node string, opts cluster.KubeconfigOptions) string {
	t.Helper()
	data, err := r.NodeKubeconfig(node, opts)
	Must(t, err)
	Write(t, path, string(data))
	return path
}

// AddNode creates a Node that has no kubelet.
func (r *Rig) AddNode(t *testing.T, name string, labels map[string]string) {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := r.Kubectl.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	Must(t, err)
}

// DeleteNode deletes a Node.
func (r *Rig) DeleteNode(t *testing.T, name string) {
	t.Helper()
	Must(t, r.Kubectl.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// PatchNode changes a Node as a person would.
func (r *Rig) PatchNode(t *testing.T, name, patch string) {
	t.Helper()
	_, err := r.Kubectl.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl"})
	Must(t, err)
}

// Kubelet starts a kubelet, with the boot ID "boot-1", for the length of the test.
func (r *Rig) Kubelet(t *testing.T, opts kubelet.Options) *kubelet.Kubelet {
	t.Helper()
	var err error
	opts.Kubeconfig, err = r.NodeKubeconfig(opts.Name, cluster.KubeconfigOptions{})
	Must(t, err)
	k, err := kubelet.New(opts)
	Must(t, err)
	k.Start("boot-1")
	t.Cleanup(k.Stop)
	return k
}

// Client starts a client with a node's identity, and waits until it sees the Node.
func (r *Rig) Client(t *testing.T, node string, opts kube.Options) *kube.Client {
	t.Helper()
	opts.LeaseUser = "sriovd"
	if opts.Kubeconfig == "" {
		opts.Kubeconfig = r.Kubeconfig(t, filepath.Join(t.TempDir(), "kubeconfig"), node, cluster.KubeconfigOptions{})
	}
	client := kube.Start(t.Context(), opts)
	Eventually(t, "the client sees Node "+node, func() bool { s := client.Snapshot(); return s.Err == nil && s.Node != nil })
	return client
}

// Interceptor stands in the way of a client's requests.
type Interceptor func(req *http.Request, next http.RoundTripper) (*http.Response, error)

// Wrap is a value for kube.Options.WrapTransport.
func (i Interceptor) Wrap(next http.RoundTripper) http.RoundTripper { return intercepted{i, next} }

type intercepted struct {
	intercept Interceptor
	next      http.RoundTripper
}

func (i intercepted) RoundTrip(req *http.Request) (*http.Response, error) {
	return i.intercept(req, i.next)
}

// Write writes a file and its folders.
func Write(t *testing.T, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until a condition holds.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
