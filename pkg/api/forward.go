package api

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

// callerHeader carries the identity of the client for which a follower calls the leader.
const callerHeader = "eyewall-caller"

// otherLeader is a leader that is not this controller.
type otherLeader struct {
	address string
	// deposed closes when this controller learns that leadership has changed.
	deposed <-chan struct{}
}

// findLeader returns this controller's term, or else the leader.
func (g *gate) findLeader(ctx context.Context) (*leader.Term, *otherLeader, error) {
	timeout := time.NewTimer(electionWait)
	defer timeout.Stop()
	for {
		term, termChanged := g.Terms.Watch()
		if term != nil {
			return term, nil, nil
		}
		other, known, leaderChanged := g.Store.OtherLeader()
		if known {
			return nil, &otherLeader{other.Address, leaderChanged}, nil
		}
		select {
		case <-termChanged:
		case <-leaderChanged:
		case <-timeout.C:
			return nil, nil, refusal.Unavailable.Errorf("there is no leader: quorum needs a majority of the controllers to run and reach each other")
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// forward makes a call on the leader. It gives up as soon as there is another, because a leader
// whose host died would take a keepalive's time to fail.
func (g *gate) forward(ctx context.Context, c *call, to *otherLeader, request any) (any, error) {
	name := strings.ReplaceAll(strings.TrimPrefix(c.method, "/"), "/", ".")
	method, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if err != nil {
		return nil, err
	}
	response := dynamicpb.NewMessage(method.(protoreflect.MethodDescriptor).Output())

	var watcher sync.WaitGroup
	defer watcher.Wait()
	onward, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, callerHeader, c.caller.URI().String()))
	defer cancel()
	watcher.Go(func() {
		select {
		case <-to.deposed:
			cancel()
		case <-onward.Done():
		}
	})
	err = g.Peers.To(to.address).Invoke(onward, c.method, request, response)
	if err != nil && onward.Err() != nil && ctx.Err() == nil {
		return nil, refusal.Unavailable.Errorf("the leader changed during the call")
	}
	// The leader may mean this controller, and a node that took that for itself would stop for good.
	if rpc.IsRemoved(err) {
		return nil, rpc.Redirect(to.address)
	}
	return response, err
}
