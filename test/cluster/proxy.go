package cluster

import (
	"errors"
	"fmt"
	"net"
	"sync"
)

// Mode is what a Proxy does with traffic.
type Mode int

const (
	// Pass forwards everything, including what Hang held back.
	Pass Mode = iota
	// Refuse cuts open connections and refuses new ones.
	Refuse
	// Hang keeps and accepts connections, but moves no byte.
	Hang
)

// Proxy stands between some clients and the API server, so that they alone can lose it.
type Proxy struct {
	target string
	port   *Port

	mu       sync.Mutex
	changed  *sync.Cond
	mode     Mode
	listener net.Listener
	conns    map[net.Conn]struct{}
	closed   bool
}

// NewProxy starts a proxy in Pass mode. The caller closes it.
func (c *Cluster) NewProxy() (*Proxy, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: c.Addr(), port: port, conns: map[net.Conn]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	if err := p.Set(Pass); err != nil {
		port.Release()
		return nil, err
	}
	return p, nil
}

// Addr is the proxy's host:port.
func (p *Proxy) Addr() string { return p.port.Addr() }

// URL is the value for KubeconfigOptions.Server.
func (p *Proxy) URL() string { return "https://" + p.Addr() }

// Set switches the mode, for open connections too.
func (p *Proxy) Set(mode Mode) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return errors.New("the proxy is closed")
	case mode == Refuse:
		p.cut()
	case p.listener == nil:
		listener, err := net.Listen("tcp", p.Addr())
		if err != nil {
			return fmt.Errorf("proxy: %w", err)
		}
		p.listener = listener
		go p.accept(listener)
	}
	p.mode = mode
	p.changed.Broadcast()
	return nil
}

// Close cuts every connection and frees the port.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.port.Release()
	p.mode, p.closed = Refuse, true
	p.changed.Broadcast()
}

func (p *Proxy) cut() {
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
	}
	for conn := range p.conns {
		conn.Close()
	}
	clear(p.conns)
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serve(client)
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.drop(client)
	if !p.track(client) || !p.flows(client) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.drop(server)
	if !p.track(server) {
		return
	}
	ended := make(chan struct{}, 2)
	go func() { p.forward(server, client); ended <- struct{}{} }()
	go func() { p.forward(client, server); ended <- struct{}{} }()
	<-ended
}

func (p *Proxy) forward(to, from net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buf)
		if !p.flows(from) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// flows waits out a Hang and reports whether conn survived it.
func (p *Proxy) flows(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mode == Hang {
		p.changed.Wait()
	}
	_, open := p.conns[conn]
	return open
}

func (p *Proxy) track(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode == Refuse {
		return false
	}
	p.conns[conn] = struct{}{}
	return true
}

func (p *Proxy) drop(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.Close()
	delete(p.conns, conn)
}
