package clientlog_test

import (
	"log/slog"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/sriovd/sriovd/kube/clientlog"
)

func TestClientGosLogGoesOurWayWithoutItsRequests(t *testing.T) {
	defer klog.CaptureState().Restore()
	var out strings.Builder
	clientlog.Route(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.Level(-100)})))
	klog.FromContext(t.Context()).V(8).Info("Authorization: Bearer secret")
	klog.Error("the watch ended")
	if got := out.String(); !strings.Contains(got, `level=ERROR msg="the watch ended" component=client-go`) || strings.Contains(got, "secret") {
		t.Errorf("it logged %q", got)
	}
}
