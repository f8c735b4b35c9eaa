package kube_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/test/cluster"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
)

var rig kt.Rig

func TestMain(m *testing.M) { os.Exit(rig.Main(m, cluster.Options{})) }

func awaitErr(t *testing.T, c *kube.Client, text string) {
	t.Helper()
	kt.Eventually(t, "the error says "+text, func() bool { err := c.Snapshot().Err; return err != nil && strings.Contains(err.Error(), text) })
}

func awaitNode(t *testing.T, c *kube.Client, what string, holds func(*kube.Node) bool) {
	t.Helper()
	kt.Eventually(t, what, func() bool { s := c.Snapshot(); return s.Err == nil && s.Node != nil && holds(s.Node) })
}

func named(name string) func(*kube.Node) bool {
	return func(n *kube.Node) bool { return n.Name == name }
}

func TestFollowsACredentialThatIsMissingExpiredAndRotated(t *testing.T) {
	rig.AddNode(t, "cred-1", nil)
	rig.AddNode(t, "cred-2", nil)
	root := t.TempDir()
	kt.Write(t, root+"/etc/kubernetes/kubelet.conf", "kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\n")
	c := kube.Start(t.Context(), kube.QuickRotation(kube.Options{Root: root}))
	if s := c.Snapshot(); s.HasKubeconfig || !strings.Contains(s.Err.Error(), "no kubeconfig") {
		t.Fatalf("without a kubeconfig: %+v", s)
	}
	path := root + "/var/lib/kubelet/kubeconfig"
	rig.Kubeconfig(t, path, "cred-1", cluster.KubeconfigOptions{NotAfter: time.Now().Add(-time.Minute)})
	awaitErr(t, c, "expired on")
	rig.Kubeconfig(t, path, "cred-1", cluster.KubeconfigOptions{})
	awaitNode(t, c, "the renewed credential is used", named("cred-1"))
	rig.Kubeconfig(t, path, "cred-2", cluster.KubeconfigOptions{})
	awaitNode(t, c, "the rewritten file is used", named("cred-2"))
}

func TestABrokenKubeconfigCountsAndIsNotQuoted(t *testing.T) {
	for _, content := range []string{"", "users: SECRET\n", "users:\n- user: {token: *SECRET}\n"} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		kt.Write(t, path, content)
		s := kube.Start(t.Context(), kube.Options{Kubeconfig: path}).Snapshot()
		if !s.HasKubeconfig || !strings.Contains(s.Err.Error(), path) || strings.Contains(s.Err.Error(), "SECRET") {
			t.Errorf("%q: %+v", content, s)
		}
	}
}

func TestPromiseTransientAnOutageIsNoticedAndOutlived(t *testing.T) {
	rig.AddNode(t, "outage", nil)
	proxy, err := rig.NewProxy()
	kt.Must(t, err)
	defer proxy.Close()
	path := rig.Kubeconfig(t, t.TempDir()+"/k", "outage", cluster.KubeconfigOptions{Server: proxy.URL()})
	c := rig.Client(t, "outage", kube.Options{Kubeconfig: path})
	for name, mode := range map[string]cluster.Mode{"refuse": cluster.Refuse, "hang": cluster.Hang} {
		kt.Must(t, proxy.Set(mode))
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := c.GetNode(ctx); err == nil {
			t.Fatalf("%s: the call succeeded", name)
		}
		cancel()
		awaitErr(t, c, "cannot reach the API server")
		if c.Snapshot().Node == nil {
			t.Fatalf("%s: the Node was forgotten", name)
		}
		rig.PatchNode(t, "outage", `{"metadata":{"labels":{"missed":"`+name+`"}}}`)
		kt.Must(t, proxy.Set(cluster.Pass))
		awaitNode(t, c, "the missed change is seen", func(n *kube.Node) bool { return n.Labels["missed"] == name })
	}
}

func TestPromiseMissingIsNotZeroAProxys404IsNoDeletedNode(t *testing.T) {
	rig.AddNode(t, "proxied", nil)
	var broken atomic.Bool
	c := rig.Client(t, "proxied", kube.Options{WrapTransport: kt.Interceptor(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if broken.Load() {
			return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader("no route"))}, nil
		}
		return next.RoundTrip(req)
	}).Wrap})
	broken.Store(true)
	if _, err := c.GetNode(t.Context()); err == nil || c.Snapshot().Node == nil {
		t.Fatalf("the Node passed for deleted: %v", err)
	}
	broken.Store(false)
	rig.DeleteNode(t, "proxied")
	if node, err := c.GetNode(t.Context()); node != nil || err != nil || c.Snapshot().Node != nil {
		t.Fatalf("a deleted Node: %v, %v", node, err)
	}
}

func TestCheckAccess(t *testing.T) {
	rig.AddNode(t, "doctor", nil)
	c := rig.Client(t, "doctor", kube.Options{})
	before := c.Snapshot().Node.ResourceVersion
	for _, check := range c.CheckAccess(t.Context(), "sriovd") {
		if check.Err != nil {
			t.Errorf("%s: %v", check.Name, check.Err)
		}
	}
	failed := 0
	for _, check := range c.CheckAccess(t.Context(), "elsewhere") {
		if check.Err != nil && strings.Contains(check.Remedy, "packaging/rbac.yaml") {
			failed++
		}
	}
	node, err := c.GetNode(t.Context())
	kt.Must(t, err)
	if failed != 5 || node.ResourceVersion != before {
		t.Errorf("%d checks failed without RBAC, want 5; the Node went from version %s to %s", failed, before, node.ResourceVersion)
	}
}

func TestAdminListsEveryPage(t *testing.T) {
	for _, name := range []string{"page-1", "page-2", "page-3"} {
		rig.AddNode(t, name, map[string]string{"paged": "yes"})
	}
	kt.Must(t, rig.Client(t, "page-3", kube.Options{}).Publish(t.Context(), kube.Condition{}, `{"phase":"Idle"}`))
	admin, err := kube.Admin(rig.AdminKubeconfig(), "")
	kt.Must(t, err)
	nodes, err := kube.ListNodesByTwos(t.Context(), admin, "paged")
	if err != nil || len(nodes) != 3 || nodes[2].Status != `{"phase":"Idle"}` {
		t.Fatalf("got %v, %v", nodes, err)
	}
}
