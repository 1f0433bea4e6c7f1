package rpc

import (
	"crypto/tls"
	"errors"
	"sync"
)

// Peers holds a controller's connections to the others.
type Peers struct {
	tls   *tls.Config
	dial  Dialer
	mu    sync.Mutex
	conns map[string]*Conn
}

// NewPeers connects lazily.
func NewPeers(config *tls.Config, dial Dialer) *Peers {
	return &Peers{tls: config, dial: dial, conns: map[string]*Conn{}}
}

// To returns the connection to one controller. Its calls are tried once.
func (p *Peers) To(address string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns[address] == nil {
		p.conns[address] = NewConn([]string{address}, p.tls, 0)
		p.conns[address].dial = p.dial
	}
	return p.conns[address]
}

// Close ends every call.
func (p *Peers) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, conn := range p.conns {
		errs = append(errs, conn.Close())
	}
	return errors.Join(errs...)
}
