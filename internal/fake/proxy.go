package fake

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy is the network between a client and a server. It can cut connections at a chosen moment.
type Proxy struct {
	listener net.Listener
	conns    sync.Map
	down     atomic.Bool
	cutAfter atomic.Pointer[func([]byte) bool]
}

// NewProxy forwards a free port to target.
func NewProxy(target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(client, target)
		}
	}()
	return p, nil
}

// Address returns the proxy's host and port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// CutAfter ends a client's connection whenever when says so of what it sent. The server still gets those bytes, and
// the client never hears the reply.
func (p *Proxy) CutAfter(when func(sent []byte) bool) { p.cutAfter.Store(&when) }

// SetDown ends every connection, and refuses new ones for as long as down is true.
func (p *Proxy) SetDown(down bool) {
	p.down.Store(down)
	p.conns.Range(func(conn, _ any) bool {
		_ = conn.(net.Conn).Close()
		return true
	})
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.SetDown(true)
}

func (p *Proxy) forward(client net.Conn, target string) {
	defer client.Close()
	p.conns.Store(client, nil)
	defer p.conns.Delete(client)
	if p.down.Load() {
		return
	}
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		when := p.cutAfter.Load()
		cut := when != nil && (*when)(buffer[:n])
		if cut {
			_ = client.Close()
		}
		if _, failed := server.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
		if cut {
			<-replied
			return
		}
	}
}
