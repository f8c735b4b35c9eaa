// Package clientlog takes over the log of client-go.
package clientlog

import (
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// Route sends that log to log. It changes global state: call it once, before any client is made.
// klog's verbosity stays at 0, so the levels at which client-go prints requests are never reached.
func Route(log *slog.Logger) {
	// Not SetSlogLogger, whose logger is called directly, past klog's verbosity.
	klog.SetLogger(logr.FromSlogHandler(log.With("component", "client-go").Handler()))
}
