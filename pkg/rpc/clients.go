package rpc

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
)

// clients holds a Port's open connections. TLS checks a certificate only at the handshake, so those
// of a CA that is retired have to be closed.
type clients struct {
	mu     sync.Mutex
	config *tls.Config
	open   map[*trackedConn]*tls.Conn
}

type trackedConn struct {
	net.Conn
	all *clients
}

func (c *trackedConn) Close() error {
	c.all.mu.Lock()
	delete(c.all.open, c)
	c.all.mu.Unlock()
	return c.Conn.Close()
}

// shake makes the handshake of a new connection.
func (c *clients) shake(ctx context.Context, raw net.Conn) (*tls.Conn, error) {
	c.mu.Lock()
	config := c.config
	c.mu.Unlock()
	tracked := &trackedConn{raw, c}
	conn := tls.Server(tracked, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config != config && !identity.StillTrusts(c.config, conn.ConnectionState()) {
		return nil, identity.ErrOtherCA
	}
	c.open[tracked] = conn
	return conn, nil
}

func (c *clients) setTLS(config *tls.Config) {
	c.mu.Lock()
	if c.config = config; c.open == nil {
		c.open = map[*trackedConn]*tls.Conn{}
	}
	open := maps.Clone(c.open)
	c.mu.Unlock()
	for tracked, conn := range open {
		if !identity.StillTrusts(config, conn.ConnectionState()) {
			_ = tracked.Close()
		}
	}
}
