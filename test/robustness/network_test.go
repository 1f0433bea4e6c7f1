package robustness

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

// network carries all traffic between controllers. Clients do not use it, so they still reach a
// controller that its peers cannot.
type network struct {
	// cuts[a][b] stops the bytes that flow from a to b, whichever of the two dialled.
	cuts [controllers][controllers]atomic.Pointer[cut]
}

// cut is silent: neither end sees an error or a close while it lasts.
type cut struct {
	// lossy drops what was sent meanwhile, and breaks those connections when the cut heals. Otherwise
	// it all arrives late, as when TCP's retransmissions outlast an outage.
	lossy  bool
	healed chan struct{}
	// bit is set once the cut has stopped something.
	bit atomic.Bool
}

// relay returns the address at which one controller reaches another.
func (n *network) relay(t *testing.T, host string, from, to int, target string) string {
	t.Helper()
	ctx := t.Context()
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	check(t, err)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { n.join(ctx, near, from, to, target) })
		}
	})
	return listener.Addr().String()
}

func (n *network) join(ctx context.Context, near net.Conn, from, to int, target string) {
	defer near.Close()
	far, err := rpc.Direct(ctx, target)
	if err != nil {
		return
	}
	defer far.Close()
	var pumps sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	pumps.Go(func() { defer cancel(); pump(ctx, near, far, &n.cuts[from][to]) })
	pumps.Go(func() { defer cancel(); pump(ctx, far, near, &n.cuts[to][from]) })
	<-ctx.Done()
	_, _ = near.Close(), far.Close()
	pumps.Wait()
}

func pump(ctx context.Context, source, sink net.Conn, direction *atomic.Pointer[cut]) {
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := source.Read(buffer)
		if c := direction.Load(); c != nil {
			c.bit.Store(true)
			select {
			case <-c.healed:
			case <-ctx.Done():
				return
			}
			if c.lossy {
				return
			}
		}
		if _, err := sink.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

// sever cuts each direction that is chosen.
func (n *network) sever(lossy bool, chosen func(from, to int) bool) injection {
	c := &cut{lossy: lossy, healed: make(chan struct{})}
	set := func(c *cut) {
		for from := range controllers {
			for to := range controllers {
				if chosen(from, to) {
					n.cuts[from][to].Store(c)
				}
			}
		}
	}
	set(c)
	return injection{felt: c.bit.Load, heal: func() {
		set(nil)
		close(c.healed)
	}}
}
