package kube

import (
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// RouteKlog sends client-go's own log to log. It changes global state: call it once, before Start.
// klog's verbosity stays at 0, so the levels at which client-go prints requests are never reached.
func RouteKlog(log *slog.Logger) {
	// Not SetSlogLogger, whose logger is called directly, past klog's verbosity.
	klog.SetLogger(logr.FromSlogHandler(log.With("component", "client-go").Handler()))
}
