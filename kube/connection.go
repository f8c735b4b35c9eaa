package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	dialTimeout = 10 * time.Second
	// A connection that has been quiet for pingAfter is pinged, and closed if it stays so for pingTimeout.
	pingAfter   = 20 * time.Second
	pingTimeout = 10 * time.Second
	// idleTimeout closes what a replaced connection's last calls leave open.
	idleTimeout = time.Minute
	// rotationCheck is how often the credential's files are looked at. Kubelet rotates days ahead of expiry.
	rotationCheck = 10 * time.Second
)

var errRotated = errors.New("the credential was rotated")

// connection is one credential's way to the API server.
type connection struct {
	*credential
	base      *url.URL
	client    *http.Client
	transport *http.Transport
	// inService ends, with the cause, when the connection is replaced. That ends its watches; calls run on.
	inService context.Context
	retire    context.CancelCauseFunc
}

// connect builds its own transport, because client-go shares its transports, hung sockets included,
// between all clients of one credential.
func connect(cred *credential, wrap func(http.RoundTripper) http.RoundTripper) (*connection, error) {
	config := rest.CopyConfig(cred.config)
	config.UserAgent = manager
	config.Wrap(wrap)
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:               config.Proxy,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     idleTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	if transport.Proxy == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	wrapped, err := rest.HTTPWrappersForConfig(config, transport)
	if err != nil {
		return nil, err
	}
	conn := &connection{credential: cred, base: base, transport: transport, client: &http.Client{
		Transport: wrapped,
		// Following a redirect would hand a bearer token to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	conn.inService, conn.retire = context.WithCancelCause(context.Background())
	return conn, nil
}

// connector keeps the current connection, and makes a new one when that is no good any more.
type connector struct {
	find func() (*credential, error)
	wrap func(http.RoundTripper) http.RoundTripper

	connecting sync.Mutex // held while files are read, so that mu never is

	mu       sync.Mutex
	current  *connection
	known    identity
	serverAt time.Time // the Date of the latest reply,
	localAt  time.Time // and when that came
}

// identity outlasts a kubeconfig that goes missing: the host is a cluster member all the same.
type identity struct {
	hasKubeconfig bool
	path, node    string
}

func (c *connector) state() (*connection, identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current, c.known
}

func (c *connector) get() (*connection, error) {
	c.connecting.Lock()
	defer c.connecting.Unlock()
	if conn, _ := c.state(); conn != nil {
		return conn, nil
	}
	cred, err := c.find()
	var conn *connection
	if err == nil {
		if conn, err = connect(cred, c.wrap); err != nil {
			err = fmt.Errorf("kubeconfig %s: %w", cred.path, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.known.hasKubeconfig = c.known.hasKubeconfig || !errors.Is(err, errNoKubeconfig)
		return nil, err
	}
	c.current, c.known = conn, identity{true, cred.path, cred.node}
	return conn, nil
}

// drop takes conn out of service. The next request reads the kubeconfig again.
func (c *connector) drop(conn *connection, cause error) {
	c.mu.Lock()
	if c.current == conn {
		c.current = nil
	}
	c.mu.Unlock()
	conn.retire(cause)
	conn.transport.CloseIdleConnections()
}

// followRotation replaces the connection when its files change, until ctx ends.
// A half-written or missing file leaves a working connection alone.
func (c *connector) followRotation(ctx context.Context, every time.Duration) {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-tick.C:
			if conn, _ := c.state(); conn != nil && conn.changed() {
				if _, err := c.find(); err == nil {
					c.drop(conn, errRotated)
				}
			}
		}
	}
	if conn, _ := c.state(); conn != nil {
		c.drop(conn, ctx.Err())
	}
}

func (c *connector) noteDate(header http.Header) {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.serverAt, c.localAt = date, time.Now()
	}
}
