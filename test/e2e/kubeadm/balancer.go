package kubeadm

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const (
	checkInterval = time.Second
	// checkTimeout is long because an apiserver on a busy machine is slow, not dead.
	checkTimeout = 5 * time.Second
	// connectTimeout is how long a host without power holds up a connection, until its check has failed.
	connectTimeout = time.Second
)

// A Balancer is the TCP load balancer of kubeadm's guide to high availability. It takes turns among the apiservers whose /healthz
// answers 200 to a client with no credentials, and tries the next if one refuses the connection. It is on the lab's bridge.
type Balancer struct {
	Address string

	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	backends []*backend
	turn     atomic.Int64
}

type backend struct {
	address string
	healthy atomic.Bool
}

func balance(t testing.TB, c *cluster.Cluster) *Balancer {
	t.Helper()
	// Not 6443, so that whatever mistakes one port for the other fails.
	listener, err := c.Lab.Listen("tcp", ":8443")
	cluster.Check(t, err)
	b := &Balancer{Address: listener.Addr().String(), dial: c.Lab.DialContext}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	for _, n := range c.Controllers() {
		server := &backend{address: n.IPv4.String() + ":6443"}
		b.backends = append(b.backends, server)
		running.Go(func() { b.check(ctx, server) })
	}
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { b.relay(ctx, client) })
		}
	})
	t.Cleanup(func() {
		cancel()
		listener.Close()
		running.Wait()
	})
	return b
}

// Healthy returns how many apiservers passed their last check.
func (b *Balancer) Healthy() (count int) {
	for _, server := range b.backends {
		if server.healthy.Load() {
			count++
		}
	}
	return count
}

func (b *Balancer) check(ctx context.Context, server *backend) {
	client := &http.Client{Timeout: checkTimeout, Transport: &http.Transport{
		DialContext: b.dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
	}}
	for watch.Sleep(ctx, checkInterval) {
		response, err := client.Get("https://" + server.address + "/healthz")
		server.healthy.Store(err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK)
	}
}

func (b *Balancer) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server := b.connect(ctx)
	if server == nil {
		return
	}
	end := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, end)()
	var directions sync.WaitGroup
	for to, from := range map[net.Conn]net.Conn{client: server, server: client} {
		directions.Go(func() {
			defer end()
			_, _ = io.Copy(to, from) // either end sees a failure as a closed connection
		})
	}
	directions.Wait()
}

func (b *Balancer) connect(ctx context.Context) net.Conn {
	first := int(b.turn.Add(1))
	for i := range b.backends {
		if server := b.backends[(first+i)%len(b.backends)]; server.healthy.Load() {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			conn, err := b.dial(ctx, "tcp", server.address)
			cancel()
			if err == nil {
				return conn
			}
		}
	}
	return nil
}
