package api

import (
	"context"
	"crypto/sha256"
	"slices"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// chainHeader carries the Chain of the client for which a follower calls the leader. The follower may not know of a leak yet.
const chainHeader = "eyewall-chain-bin"

// peerChain returns the Chain of the other end of a call's connection.
func peerChain(ctx context.Context) identity.Chain {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return identity.ChainOf(info.State)
		}
	}
	return nil
}

func withChain(ctx context.Context) context.Context {
	var packed []byte
	for _, key := range peerChain(ctx) {
		packed = append(packed, key[:]...)
	}
	return metadata.AppendToOutgoingContext(ctx, chainHeader, string(packed))
}

func forwarded(ctx context.Context) bool {
	return len(metadata.ValueFromIncomingContext(ctx, callerHeader)) > 0
}

// callerChain returns the Chain of whoever a call that was admitted speaks for.
func callerChain(ctx context.Context) (chain identity.Chain) {
	if !forwarded(ctx) {
		return peerChain(ctx)
	}
	for _, packed := range metadata.ValueFromIncomingContext(ctx, chainHeader) {
		for key := range slices.Chunk([]byte(packed), sha256.Size) {
			if len(key) == sha256.Size {
				chain = append(chain, [sha256.Size]byte(key))
			}
		}
	}
	return chain
}

// checkCaller refuses a caller that was revoked or removed, or has only the word of a CA that has leaked.
func checkCaller(ctx context.Context, s state.State, caller identity.Identity) error {
	if err := checkRecord(s, caller); err != nil || s.GetDistrust() == nil {
		return err
	}
	if forwarded(ctx) {
		// An honest client tries another controller.
		via, _ := rpc.Peer(ctx)
		if s.Node(via.Name).GetController().GetCompromised() || !desired.Genuine(s, via, peerChain(ctx)) {
			return refusal.Unavailable.Errorf("%s may not call for others, since it is compromised or its certificate is forged", via.Name)
		}
	}
	if !desired.Genuine(s, caller, callerChain(ctx)) {
		return errLeaked(caller)
	}
	return nil
}

// checkIssuer refuses a person whose certificate is from a generation that has leaked. Unlike checkCaller it is safe on a
// replica that lags, since it lets an issuer pass of which it has not heard.
func checkIssuer(s state.State, who identity.Identity, chain identity.Chain) error {
	if s.GetDistrust() == nil || !who.Role.Operates() || desired.Genuine(s, who, chain) {
		return nil
	}
	signed := func(generation uint32) bool { return desired.SignedBy(s, generation, chain[:min(len(chain), 2)]) }
	if slices.ContainsFunc(s.Generations(state.EyewallCA), signed) {
		return errLeaked(who)
	}
	return nil
}

func errLeaked(caller identity.Identity) error {
	if caller.Role.Operates() {
		return refusal.Unauthenticated.Errorf("the CA that signed these credentials of %s has leaked, so they were revoked; %s",
			caller, newAccess)
	}
	return refusal.Unauthenticated.Errorf("the CA that signed this certificate has leaked, and %s enrolled with another key", caller.Name)
}

// checkSoundCA refuses to sign credentials that would not work.
func checkSoundCA(s state.State) error {
	if s.AwaitsSoundCA() {
		return refusal.Precondition.Errorf("the eyewall CA has leaked, and operation %d has yet to make the new one; "+
			"try again once it has. Meanwhile only the credentials that began it work", s.RotatingAll().GetId())
	}
	return nil
}

// recheck orders a write against those that revoke, so that a call which was admitted just before one makes nothing after it.
// done must be called once the write is applied. What only keeps a record needs no right.
func (c *call) recheck(ctx context.Context, command *storage.Command) (done func(), err error) {
	switch {
	case command.GetNote() != nil, command.GetRecordCalls() != nil, command.GetRenewAccess() != nil, !c.caller.Role.Operates():
		return func() {}, nil
	case command.GetAnswerLeak() != nil || command.GetRevokeAccess() != nil:
		c.revoking.Lock()
		done = c.revoking.Unlock
	default:
		c.revoking.RLock()
		done = c.revoking.RUnlock
	}
	if err := checkCaller(ctx, c.term.Store.State(), c.caller); err != nil {
		done()
		return nil, err
	}
	return done, nil
}
