package api

import (
	"cmp"
	"context"

	"google.golang.org/grpc/tap"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

// lapsed returns why a certificate that TLS accepts does not deserve an operator's limits, or nil.
func (g *gate) lapsed(peer identity.Identity) error {
	s := g.Store.State()
	// A replica that lags may not know a new controller yet, so only a known removal counts.
	if peer.Role == identity.Controller && s.RemovedNode(peer.ID) == nil {
		return nil
	}
	return checkRecord(s, peer)
}

// Await implements rpc.Standing.
func (g *gate) Await(ctx context.Context, peer identity.Identity) {
	if peer.Role.Operates() {
		g.awaitRecord(ctx, peer)
	}
}

// Good implements rpc.Standing.
func (g *gate) Good(peer identity.Identity) bool { return g.lapsed(peer) == nil }

// screen is for the connections that have an operator's limits. If the credentials have ended since, it refuses each call
// before its message is read. gRPC calls it as it reads the connection, so it must not wait.
func (g *gate) screen(ctx context.Context, info *tap.Info) (context.Context, error) {
	peer, err := rpc.Peer(ctx)
	if err == nil {
		err = cmp.Or(g.lapsed(peer), checkIssuer(g.Store.State(), peer, peerChain(ctx)))
	}
	// The name of a method that does not exist is the caller's own text.
	if _, known := g.rules[info.FullMethodName]; err != nil && known {
		c := &call{method: info.FullMethodName, caller: peer, source: sourceOf(ctx, peer)}
		g.witness.add(c.refusal(err))
	}
	return ctx, rpc.Status(err)
}
