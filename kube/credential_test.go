package kube_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sriovd/sriovd/kube"
)

func TestABadProxyURLDoesNotShowItsPassword(t *testing.T) {
	const kubeconfig = `
apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", proxy-url: "http://me:100%secret@127.0.0.1:1"}}]
`
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	text := fmt.Sprint(kube.Start(t.Context(), kube.Options{Kubeconfig: path, NodeName: "a"}).Snapshot().Err)
	if !strings.Contains(text, "proxy-url") || strings.Contains(text, "secret") {
		t.Fatalf("got %q", text)
	}
}
