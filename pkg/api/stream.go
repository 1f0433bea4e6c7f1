package api

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// holding is what a node last said of its bundle.
type holding struct {
	parts    []string
	received uint64
}

func (n *nodeService) Connect(stream pb.NodeService_ConnectServer) error {
	call := callOf(stream.Context())
	hello, err := stream.Recv()
	if err != nil {
		return err
	}
	node, err := self(n.Store.State(), call)
	if err != nil {
		return err
	}
	if hello.GetEpoch() > n.Store.State().GetEpoch() {
		return refusal.Unavailable.Errorf("this controller is from before the cluster was restored or recovered; stop it")
	}
	session := call.term.Connect(node, hello.GetReport())
	defer session.Close()
	clockSet := call.term.ClockSet()
	if err := stream.Send(&pb.ConnectResponse{Time: timestamppb.New(n.Now())}); err != nil {
		return err
	}

	var held watch.Value[holding]
	held.Set(holding{parts: hello.GetHeldParts()})
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	// Recv cannot be interrupted but by the handler's return, so this goroutine ends just after it.
	go func() {
		for {
			request, err := stream.Recv()
			if err != nil {
				cancel(err)
				return
			}
			held.Set(holding{request.GetHeldParts(), request.GetReceived()})
			session.Report(request.GetReport())
		}
	}()
	if err := n.deliver(ctx, stream, session, &held, clockSet); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// deliver keeps the node's bundle current. It sends the next only when the node has read the last,
// and then the newest, so a slow node skips versions and holds no queue.
func (n *nodeService) deliver(ctx context.Context, stream pb.NodeService_ConnectServer, session *leader.Session, held *watch.Value[holding], clockSet <-chan struct{}) error {
	call := callOf(ctx)
	var sent uint64
	var last bundle.Version
	for {
		s, stateChanged := n.Store.Watch()
		holds, heldChanged := held.Watch()
		node, err := self(s, call)
		if err != nil {
			return err
		}
		// A bundle that cannot be rendered shows in the status. The node keeps the one that it has.
		if parts, err := n.Resolver.Parts(s, node); err == nil && holds.received >= sent {
			next := &pb.Bundle{Epoch: s.GetEpoch(), Serial: s.GetSerial(), Parts: bundle.Thin(parts, holds.parts)}
			// A node that has refused this very version would refuse it again.
			refused := last == bundle.VersionOf(next)
			if !slices.Equal(bundle.PartHashes(next), holds.parts) && !refused {
				if err := stream.Send(&pb.ConnectResponse{Bundle: next, Time: timestamppb.New(n.Now())}); err != nil {
					return err
				}
				sent, last = sent+1, bundle.VersionOf(next)
			}
		}
		select {
		case <-stateChanged:
		case <-heldChanged:
		case <-clockSet:
			clockSet = call.term.ClockSet()
			if err := stream.Send(&pb.ConnectResponse{Time: timestamppb.New(n.Now())}); err != nil {
				return err
			}
		case <-session.Replaced():
			return refusal.Conflict.Errorf("another nodelet has connected as %s; was this host's disk cloned?", node.GetName())
		case <-call.term.Done():
			return refusal.Unavailable.Errorf("this controller no longer leads")
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
