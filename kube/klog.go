package kube

import (
	"log/slog"

	"k8s.io/klog/v2"
)

// RouteKlog sends client-go's own log to log. It changes global state: call it once, before Start.
// klog's verbosity stays at 0, so the levels at which client-go prints requests are never reached.
func RouteKlog(log *slog.Logger) {
	klog.SetSlogLogger(log.With("component", "client-go"))
	klog.EnableContextualLogging(false) // a contextual logger would bypass klog's verbosity
}
