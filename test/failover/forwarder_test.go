package failover

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// forwarder passes each connection to a port of 127.0.0.1 on to an address that can be changed.
type forwarder struct {
	net.Listener
	to watch.Value[string]
}

func forward(t *testing.T, to string) *forwarder {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	f := &forwarder{Listener: listener}
	f.to.Set(to)
	var copies sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		copies.Wait()
	})
	pass := func(to, from net.Conn) {
		defer context.AfterFunc(t.Context(), func() { _ = from.Close() })()
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	copies.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", f.to.Get())
			if err != nil {
				_ = client.Close()
				continue
			}
			copies.Go(func() { pass(client, server) })
			copies.Go(func() { pass(server, client) })
		}
	})
	return f
}
