package kubetest

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"sync"
	"testing"
)

// Late makes one write time out, and keeps it so that it can land later. It also counts requests.
type Late struct {
	mu       sync.Mutex
	method   string
	land     func(*testing.T) int
	requests int
}

// HoldNext makes the next request of that method fail without reaching the server.
func (l *Late) HoldNext(method string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.method = method
}

// Land sends the held request, and returns the status code.
func (l *Late) Land(t *testing.T) int {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.land == nil {
		t.Fatal("no request was held")
	}
	return l.land(t)
}

// Requests counts all requests so far.
func (l *Late) Requests() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests
}

// Wrap is a value for kube.Options.WrapTransport.
func (l *Late) Wrap(next http.RoundTripper) http.RoundTripper {
	return Interceptor(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if l.holds(req, next) {
			return nil, os.ErrDeadlineExceeded
		}
		return next.RoundTrip(req)
	}).Wrap(next)
}

func (l *Late) holds(req *http.Request, next http.RoundTripper) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests++
	if req.Method != l.method {
		return false
	}
	body, err := io.ReadAll(req.Body)
	l.method, l.land = "", func(t *testing.T) int {
		Must(t, err)
		again := req.Clone(t.Context())
		again.Body = io.NopCloser(bytes.NewReader(body))
		resp, err := next.RoundTrip(again)
		Must(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	return true
}
