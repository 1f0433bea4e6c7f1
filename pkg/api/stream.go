package api

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// acknowledgement is what a node last said of its bundle.
type acknowledgement struct {
	parts    []string
	received uint64
	// format is the newest that its nodelet obeys.
	format uint32
}

func acknowledgementIn(request *pb.ConnectRequest) acknowledgement {
	return acknowledgement{request.GetHeldParts(), request.GetReceived(), request.GetReport().GetBundleFormat()}
}

func (n *nodeService) Connect(stream pb.NodeService_ConnectServer) error {
	call := callOf(stream.Context())
	node, err := self(n.Store.State(), call)
	if err != nil {
		return err
	}
	hello, err := receive(stream, node)
	if err != nil {
		return err
	}
	if hello.GetEpoch() > n.Store.State().GetEpoch() {
		return refusal.Unavailable.Errorf("this controller is from before the cluster was restored or recovered; stop it")
	}
	session := call.term.Connect(node, hello.GetReport())
	defer session.Close()
	clockSet := call.term.ClockSet()
	turn := durationpb.New(health.ReconnectDelay(n.Store.State(), node))
	if err := stream.Send(&pb.ConnectResponse{Time: timestamppb.New(n.Now()), ReconnectDelay: turn}); err != nil {
		return err
	}

	var held watch.Value[acknowledgement]
	held.Set(acknowledgementIn(hello))
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	// Recv cannot be interrupted but by the handler's return, so this goroutine ends just after it.
	go func() {
		for {
			request, err := receive(stream, node)
			if err != nil {
				cancel(err)
				return
			}
			held.Set(acknowledgementIn(request))
			session.Report(request.GetReport())
			session.Wake()
		}
	}()
	if err := n.deliver(ctx, stream, session, &held, clockSet); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// receive holds a worker to a smaller report than a controller, which may list every node. The leader keeps them all in memory.
func receive(stream pb.NodeService_ConnectServer, node *storage.Node) (*pb.ConnectRequest, error) {
	request, err := stream.Recv()
	if size := proto.Size(request.GetReport()); node.GetController() == nil && size > rpc.MaxReport {
		return nil, refusal.Exhausted.Errorf("the report has %d bytes, and a worker's may have %d; run fewer static pods on it", size,
			rpc.MaxReport)
	}
	return request, err
}

// deliver keeps the node's bundle current. It sends the next only when the node has read the last,
// and then the newest, so a slow node skips versions and holds no queue.
func (n *nodeService) deliver(
	ctx context.Context, stream pb.NodeService_ConnectServer, session *leader.Session,
	held *watch.Value[acknowledgement], clockSet <-chan struct{},
) error {
	call := callOf(ctx)
	var sent uint64
	var last bundle.Version
	for {
		s, holds := n.Store.State(), held.Get()
		node, err := self(s, call)
		if err != nil {
			return err
		}
		// A bundle that cannot be rendered, or that the nodelet is too old for, shows in the status. The node keeps the one that it has.
		if wanted, err := n.Resolver.Bundle(s, node); err == nil && holds.received >= sent && n.Resolver.Obeys(holds.format, wanted) {
			next := &pb.Bundle{Epoch: s.GetEpoch(), Serial: s.GetSerial(), Parts: bundle.Thin(wanted.Parts, holds.parts)}
			// A node that has refused this very version would refuse it again.
			refused := last == bundle.VersionOf(next)
			if !slices.Equal(bundle.PartHashes(next), holds.parts) && !refused {
				delay := durationpb.New(call.term.ReportDelay(s, node))
				if err := stream.Send(&pb.ConnectResponse{Bundle: next, Time: timestamppb.New(n.Now()), ReportDelay: delay}); err != nil {
					return err
				}
				sent, last = sent+1, bundle.VersionOf(next)
			}
		}
		select {
		case <-session.Woken():
		case <-clockSet:
			clockSet = call.term.ClockSet()
			if err := stream.Send(&pb.ConnectResponse{Time: timestamppb.New(n.Now())}); err != nil {
				return err
			}
		case request := <-session.LogRequests():
			if err := stream.Send(&pb.ConnectResponse{LogRequest: request, Time: timestamppb.New(n.Now())}); err != nil {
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
