package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const manifest = `# A comment and an empty document come first.
---
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {pods: "10"}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: shop}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: main, image: pause}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: example.com/v1
kind: Pool
metadata: {name: workers}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nodeClient(t *testing.T, c *Cluster, name string, opts KubeconfigOptions) *kubernetes.Clientset {
	t.Helper()
	kubeconfig, err := c.NodeKubeconfig(name, opts)
	must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func getWorker(ctx context.Context, client *kubernetes.Clientset) error {
	return client.CoreV1().RESTClient().Get().Resource("nodes").Name("worker").MaxRetries(0).Do(ctx).Error()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), pollInterval, time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func TestCluster(t *testing.T) {
	ctx := t.Context()
	c, err := Start(ctx, Options{Controllers: true, Scheduler: true})
	must(t, err)
	defer c.Stop()
	admin := kubernetes.NewForConfigOrDie(c.Admin())
	must(t, c.Apply(ctx, []byte(manifest)))

	t.Run("a DaemonSet's pod is made and placed", func(t *testing.T) {
		eventually(t, "worker has a pod", func() bool {
			pods, err := admin.CoreV1().Pods("shop").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=worker"})
			return err == nil && len(pods.Items) == 1
		})
	})
	t.Run("a bad document is named", func(t *testing.T) {
		err := c.Apply(ctx, []byte("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n---\nmetadata: {name: x}\n"))
		if err == nil || !strings.Contains(err.Error(), "document 2") {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("a node is confined to itself", func(t *testing.T) {
		worker := nodeClient(t, c, "worker", KubeconfigOptions{})
		must(t, getWorker(ctx, worker))
		_, err := worker.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})
		if !apierrors.IsForbidden(err) {
			t.Fatalf("creating another Node: %v", err)
		}
	})
	t.Run("an expired credential is refused", func(t *testing.T) {
		err := getWorker(ctx, nodeClient(t, c, "worker", KubeconfigOptions{NotAfter: time.Now().Add(-time.Hour)}))
		if !apierrors.IsUnauthorized(err) {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("a proxy cuts off its own clients only", func(t *testing.T) {
		proxy, err := c.NewProxy()
		must(t, err)
		defer proxy.Close()
		worker := nodeClient(t, c, "worker", KubeconfigOptions{Server: proxy.URL()})
		must(t, getWorker(ctx, worker))

		must(t, proxy.Set(Hang))
		short, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if err := getWorker(short, worker); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("while hanging: %v", err)
		}
		must(t, getWorker(ctx, admin))
		must(t, proxy.Set(Pass))
		must(t, getWorker(ctx, worker))

		must(t, proxy.Set(Refuse))
		eventually(t, "connections are refused", func() bool { return errors.Is(getWorker(ctx, worker), syscall.ECONNREFUSED) })
		must(t, proxy.Set(Pass))
		must(t, getWorker(ctx, worker))
	})
	t.Run("the API server returns with its data", func(t *testing.T) {
		c.StopAPI()
		if getWorker(ctx, admin) == nil {
			t.Fatal("a stopped API server answered")
		}
		must(t, c.StartAPI(ctx))
		must(t, getWorker(ctx, admin))
	})
	t.Run("Stop leaves nothing", func(t *testing.T) {
		c.Stop()
		left := []string{c.dir}
		for _, p := range append(c.others, c.api) {
			left = append(left, fmt.Sprint("/proc/", p.PID()))
		}
		for _, path := range left {
			if _, err := os.Stat(path); err == nil {
				t.Errorf("%s still exists", path)
			}
		}
	})
}
