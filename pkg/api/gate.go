package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// electionWait is how long a call waits for there to be a leader: about one election.
	electionWait = 2 * time.Second
	// replicationWait is many times what a follower takes to apply a write that the leader has acknowledged.
	replicationWait = time.Second
)

// call is what the gate found out for a handler.
type call struct {
	method string
	caller identity.Identity
	// source is the caller's IP address.
	source string
	// admitted says that it has passed the gate, and that this controller answers it.
	admitted bool
	// term is nil for a local call, and for one that allows a stale answer when there is no leader.
	term *leader.Term
	// revoking is the gate's.
	revoking *sync.RWMutex
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// receiptKey ties a request ID to its caller and method, so that two callers' IDs cannot collide.
func (c *call) receiptKey(requestID string) string {
	if requestID == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(c.caller.ID + "\x00" + c.method + "\x00" + requestID))
	return hex.EncodeToString(sum[:16])
}

// write replicates a command on the caller's behalf.
func (c *call) write(ctx context.Context, command *storage.Command) (string, error) {
	done, err := c.recheck(ctx, command)
	if err != nil {
		return "", err
	}
	defer done()
	command.Actor = c.caller.String()
	return c.term.Store.Apply(ctx, command)
}

// asksUnknown reports whether a request has a field that would be skipped. A host's newer fields only
// tell more, but an operator's ask for something.
func (c *call) asksUnknown(request any) bool {
	message, ok := request.(proto.Message)
	return ok && c.caller.Role.Operates() && format.HasUnknown(message)
}

func errUnknownField() error {
	return refusal.Invalid.Errorf("the request has a field that this release, %s, does not know, so nothing was done; "+
		"upgrade the controllers, or use the ctl or SDK of their release", version.String())
}

type gate struct {
	Options
	rules   map[string]rule
	limits  *limits
	witness *witness
	// revoking is held by a write that ends credentials, and shared by people's other writes.
	revoking sync.RWMutex
}

// begin finds out who calls, and applies the limits at the controller that the client is connected to.
func (g *gate) begin(ctx context.Context, method string) (c *call, end func(), err error) {
	peer, _ := rpc.Peer(ctx) // admit refuses one that has no identity.
	c = &call{method: method, caller: peer, source: sourceOf(ctx, peer), revoking: &g.revoking}
	if end, err = g.limits.begin(peer); err != nil {
		g.noteRefusal(ctx, c, err)
	}
	return c, end, rpc.Status(err)
}

func (g *gate) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c, end, err := g.begin(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	defer end()
	join, joining := request.(interface{ GetCandidate() *pb.Candidate })
	reissue, reissuing := request.(*pb.ReissueRequest)
	switch {
	case c.caller.Role != identity.Anonymous:
		return g.answer(ctx, c, request, handler)
	case joining:
		err = g.limits.screenJoin(addressOf(ctx), g.Store.State(), join.GetCandidate())
	case reissuing:
		err = g.limits.screenReissue(addressOf(ctx), g.Store.State(), reissue)
	}
	if err != nil {
		g.noteRefusal(ctx, c, err)
		watch.Sleep(ctx, refusalPause)
		return nil, rpc.Status(err)
	}
	response, err := g.answer(ctx, c, request, handler)
	if (joining || reissuing) && status.Code(err) == codes.Unauthenticated {
		g.limits.noteFailedJoin(addressOf(ctx))
	}
	return response, err
}

func (g *gate) answer(ctx context.Context, c *call, request any, handler grpc.UnaryHandler) (any, error) {
	stale, _ := request.(interface{ GetAllowStale() bool })
	elsewhere, err := g.admit(ctx, c, stale != nil && stale.GetAllowStale())
	var response any
	switch {
	case err != nil:
		g.noteRefusal(ctx, c, err)
	case elsewhere == nil && c.asksUnknown(request):
		err = errUnknownField()
	case elsewhere != nil:
		response, err = g.forward(ctx, c, elsewhere, request)
	default:
		c.admitted = true
		if response, err = handler(context.WithValue(ctx, callKey{}, c), request); err != nil {
			g.noteRefusal(ctx, c, err)
		} else {
			g.noteAnswer(ctx, c, request, response)
		}
	}
	if s := g.Store.State(); err == nil && c.caller.Role.Operates() && s.Exists() {
		_ = grpc.SetHeader(ctx, metadata.Pairs(
			rpc.ServersHeader, strings.Join(s.Servers(), ","), rpc.AuthoritiesHeader, identity.Fingerprint(desired.Trusted(s, state.EyewallCA))))
	}
	return response, rpc.Status(err)
}

func (g *gate) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx := stream.Context()
	c, end, err := g.begin(ctx, info.FullMethod)
	if err != nil {
		return err
	}
	defer end()
	elsewhere, err := g.admit(ctx, c, false)
	switch {
	case err != nil:
		g.noteRefusal(ctx, c, err)
	case elsewhere != nil && c.caller.Role.Operates():
		err = g.forwardStream(c, elsewhere, stream)
	case elsewhere != nil:
		err = rpc.Redirect(elsewhere.address)
	default:
		err = handler(server, admittedStream{stream, context.WithValue(ctx, callKey{}, c), g.Store})
	}
	return rpc.Status(err)
}

type admittedStream struct {
	grpc.ServerStream
	ctx   context.Context
	store *store.Store
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (s admittedStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	if err == nil && callOf(s.ctx).asksUnknown(message) {
		return errUnknownField()
	}
	return err
}

// SendMsg gives nothing more to a caller whose credentials were revoked after the stream began.
func (s admittedStream) SendMsg(message any) error {
	if err := checkCaller(s.ctx, s.store.State(), callOf(s.ctx).caller); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(message)
}

// admit checks a call, and completes it. If another controller must answer it, admit names that one, and leaves the
// check against the state to it: a follower's state may not know the caller yet.
func (g *gate) admit(ctx context.Context, c *call, allowStale bool) (*otherLeader, error) {
	peer, err := rpc.Peer(ctx)
	if err != nil {
		return nil, err
	}
	caller, forwarded, err := callerOf(ctx, peer)
	if err != nil {
		return nil, err
	}
	c.caller = caller
	rule := g.rules[c.method]
	if !slices.Contains(rule.roles, caller.Role) {
		name := path.Base(c.method)
		if caller.Role == identity.Anonymous {
			return nil, refusal.Unauthenticated.Errorf("%s needs a client certificate, such as the one in admin.yaml", name)
		}
		return nil, refusal.Denied.Errorf("the role %s may not call %s, %s", caller.Role, name, rule.needs())
	}

	if !rule.local && (!allowStale || g.HasLeader()) {
		var elsewhere *otherLeader
		if c.term, elsewhere, err = g.findLeader(ctx); err != nil {
			return nil, err
		}
		if elsewhere != nil && forwarded {
			return nil, refusal.Unavailable.Errorf("the leader has just changed")
		}
		if elsewhere != nil {
			return elsewhere, nil
		}
		if err := g.Store.Verify(ctx); err != nil {
			return nil, err
		}
	}
	if c.term == nil && caller.Role.Operates() && !rule.newcomers {
		g.awaitRecord(ctx, caller)
	}
	s := g.Store.State()
	if rule.newcomers && s.RemovedNode(caller.ID) == nil {
		return nil, nil
	}
	if err := checkRecord(s, peer); err != nil {
		return nil, err
	}
	return nil, checkCaller(ctx, s, caller)
}

// awaitRecord gives a follower the time to learn of credentials that the leader has just issued.
func (g *gate) awaitRecord(ctx context.Context, who identity.Identity) {
	timeout := time.After(replicationWait)
	for {
		s, changed := g.Store.Watch()
		if _, follows, _ := g.Store.OtherLeader(); !follows || s.GetAccess()[who.Name].GetId() == who.ID {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// callerOf believes a claim to speak for another only if a controller makes it.
func callerOf(ctx context.Context, peer identity.Identity) (caller identity.Identity, forwarded bool, err error) {
	claims := metadata.ValueFromIncomingContext(ctx, callerHeader)
	if len(claims) == 0 {
		return peer, false, nil
	}
	uri, err := url.Parse(claims[0])
	if err != nil || peer.Role != identity.Controller {
		return caller, true, refusal.Denied.Errorf("only a controller may call for another")
	}
	caller, err = identity.FromURI(uri)
	return caller, true, err
}

// sourceHeader carries the address of the client for which a follower calls the leader.
const sourceHeader = "eyewall-source"

// sourceOf returns the caller's address, which only a controller may give for another.
func sourceOf(ctx context.Context, peer identity.Identity) string {
	address := addressOf(ctx)
	if claims := metadata.ValueFromIncomingContext(ctx, sourceHeader); len(claims) > 0 && peer.Role == identity.Controller {
		if claimed, err := netip.ParseAddr(claims[0]); err == nil {
			address = claimed
		}
	}
	return address.Unmap().String()
}

const newAccess = "get new ones with `ctl access create`, or as root on a controller with `controlplane-d admin-config`"

// checkRecord is what makes removal immediate, although certificates last for years.
func checkRecord(s state.State, who identity.Identity) error {
	switch who.Role {
	case identity.Anonymous:
		return nil
	case identity.Node, identity.Controller:
		node := s.Node(who.Name)
		if node.GetId() == who.ID && (who.Role == identity.Node || node.GetController() != nil) {
			return nil
		}
		if removed := s.RemovedNode(who.ID); removed != nil {
			return rpc.Removed("the node " + who.Name + " was removed from the cluster: " + removed.GetReason())
		}
	default:
		switch access := s.GetAccess()[who.Name]; {
		case !s.Exists():
		case access.GetId() != who.ID || access.GetRole() != string(who.Role):
			return refusal.Unauthenticated.Errorf("the cluster has no record of %s, so these credentials were revoked, "+
				"or issued after the backup that it was restored from; %s", who, newAccess)
		case state.AccessExpired(access, time.Now()):
			return refusal.Unauthenticated.Errorf("the credentials of %s expired at %s; %s", who,
				access.GetExpireTime().AsTime().Format(time.RFC3339), newAccess)
		default:
			return nil
		}
	}
	if !s.Exists() {
		return refusal.Unavailable.Errorf("this controller has not yet received the cluster's state")
	}
	return refusal.Unauthenticated.Errorf("the cluster has no record of %s", who)
}
