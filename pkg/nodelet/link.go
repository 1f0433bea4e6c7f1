package nodelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// The pause between streams grows from minRedial to maxRedial, with jitter, so that a new leader
	// is found quickly and a fleet does not arrive in step.
	minRedial = 100 * time.Millisecond
	maxRedial = 2 * time.Second
	// renewalCheck is a small part of the shortest lifetime that a cluster file allows.
	renewalCheck = 5 * time.Second
)

// linkState is how the stream to the leader is.
type linkState struct {
	// err is nil while there is a stream.
	err error
	// leaderTime is what the leader's clock said when the host heard from it. Both are zero before the first stream.
	leaderTime, heard time.Time
}

func hear(response *pb.ConnectResponse) linkState {
	return linkState{leaderTime: response.GetTime().AsTime(), heard: time.Now()}
}

// now returns the leader's time, which runs on from its last message whatever is done to the host's
// clock. With no stream it returns the zero time.
func (l linkState) now() time.Time {
	if l.err != nil {
		return time.Time{}
	}
	return l.leaderTime.Add(time.Since(l.heard))
}

// skew returns how far the host's clock is ahead of the leader's.
func (l linkState) skew() time.Duration { return time.Since(l.leaderTime) - time.Since(l.heard) }

// link keeps a stream to the leader. It returns when ctx ends, or with the news that the node was removed.
func (a *agent) link(ctx context.Context) error {
	pause := minRedial
	for {
		began := time.Now()
		err := rpc.Readable(a.stream(ctx))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if rpc.IsRemoved(err) {
			return err
		}
		before := a.linkState.Get()
		if before.err == nil || before.err.Error() != err.Error() {
			a.log.Warn("no stream to the leader; the host keeps its last bundle", "cause", err)
		}
		a.linkState.Set(linkState{err, before.leaderTime, before.heard})
		a.fallBack()
		if time.Since(began) > maxRedial {
			pause = minRedial
		}
		if !watch.Sleep(ctx, pause/2+rand.N(pause/2)) {
			return nil
		}
		pause = min(2*pause, maxRedial)
	}
}

// fallBack undoes a change that has failed while no server can be told, perhaps because of it. The
// bundle keeps its version, so nothing older is accepted afterwards.
func (a *agent) fallBack() {
	on, ailing := a.preparation.Get().ready, a.ailing.Get()
	limit := on.spec.GetTrial().GetRevertAfter()
	if limit == nil || on.fallback == nil || on.bundle != a.holding.Get().bundle || ailing.since.IsZero() ||
		!ailing.hopeless && time.Since(ailing.since) < limit.AsDuration() {
		return
	}
	a.log.Warn("going back to the previous bundle: the change is unhealthy, and no server can be reached")
	back := &pb.Bundle{Epoch: on.bundle.GetEpoch(), Serial: on.bundle.GetSerial(), Parts: on.fallback.bundle.GetParts()}
	a.holding.Set(newHolding(back, on.fallback.spec, on.fallback.certificates))
}

// stream runs one stream to its end.
func (a *agent) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stream pb.NodeService_ConnectClient
	var accepted *pb.ConnectResponse
	var hello *pb.ConnectRequest
	err := a.conn.Try(ctx, func(conn grpc.ClientConnInterface) (err error) {
		if stream, err = pb.NewNodeServiceClient(conn).Connect(ctx); err != nil {
			return err
		}
		// A refused stream makes Send say only EOF. Recv has the reason.
		hello = a.request(0)
		_ = stream.Send(hello)
		accepted, err = stream.Recv()
		if status.Code(err) == codes.Unauthenticated && !rpc.IsRemoved(err) {
			// A controller that was restored or founded anew may not know this node when another does.
			return status.Error(codes.Unavailable, status.Convert(err).Message()+"; if the cluster was restored from an older backup, stop nodelet, run `nodelet join` again and start it")
		}
		return err
	})
	if err != nil {
		return err
	}
	a.log.Info("connected to the leader")
	a.linkState.Set(hear(accepted))

	responses := make(chan *pb.ConnectResponse)
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, cancel)
	group.Go(func() error {
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			select {
			case responses <- response:
			case <-ctx.Done():
			}
		}
	})
	group.Go(func() error { return a.converse(ctx, stream, hello.GetReport(), responses) })
	return group.Wait()
}

// converse takes bundles, renews certificates, and tells the leader of each change.
func (a *agent) converse(ctx context.Context, stream pb.NodeService_ConnectClient, told *pb.Report, responses <-chan *pb.ConnectResponse) error {
	// The first check comes soon, for a host that was off until its certificates expired.
	renewal := time.NewTimer(renewalCheck / 10)
	defer renewal.Stop()
	var received, acknowledged uint64
	for {
		report, reported := a.report.Watch()
		if report != told || received != acknowledged {
			request := a.request(received)
			if err := stream.Send(request); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			told, acknowledged = request.GetReport(), received
		}
		var err error
		select {
		case response := <-responses:
			if a.linkState.Set(hear(response)); response.GetBundle() == nil {
				renewal.Reset(0)
				continue
			}
			received++
			err = a.accept(ctx, response.GetBundle())
		case <-renewal.C:
			held := a.holding.Get()
			err = a.hold(ctx, held.bundle, held.spec)
			renewal.Reset(renewalCheck)
		case <-reported:
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (a *agent) request(received uint64) *pb.ConnectRequest {
	held := a.holding.Get().bundle
	return &pb.ConnectRequest{HeldParts: bundle.PartHashes(held), Epoch: held.GetEpoch(), Report: a.report.Get(), Received: received}
}

// accept takes a bundle, unless it is older than the one held.
func (a *agent) accept(ctx context.Context, b *pb.Bundle) error {
	held := a.holding.Get().bundle
	if offered, have := bundle.VersionOf(b), bundle.VersionOf(held); offered.Before(have) {
		return fmt.Errorf("refused bundle %s, which is older than the %s held; was the controller's data directory put back from a copy?", offered, have)
	}
	bundle.Fill(b, held)
	spec, err := bundle.Open(b.GetParts())
	if err != nil {
		return err
	}
	if err := a.renewIdentity(ctx, spec.GetTrust()); err != nil {
		return err
	}
	return a.hold(ctx, b, spec)
}

// hold makes b the bundle held, once it has all its certificates.
func (a *agent) hold(ctx context.Context, b *pb.Bundle, spec *pb.Spec) error {
	held, now := a.holding.Get(), a.linkState.Get().now()
	certificates, issued, err := certify(ctx, pb.NewNodeServiceClient(a.conn), spec, held.certificates, now)
	if err != nil || b == held.bundle && issued == 0 {
		return err
	}
	a.noteMisdated(held.certificates, now)
	a.log.Info("holding a bundle", "version", bundle.VersionOf(b), "newCertificates", issued)
	a.conn.SetServers(a.servers(spec))
	a.holding.Set(newHolding(b, spec, certificates))
	return nil
}
