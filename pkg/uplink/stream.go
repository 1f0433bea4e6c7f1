package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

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
	// standbyPause is about how often a node connects to the controllers that do not lead, so that the
	// next leader needs no handshakes. It is long enough to spread a large fleet's.
	standbyPause = 40 * time.Second
	// maxDelay bounds the waits that a leader can ask for.
	maxDelay = 20 * time.Second
	// renewalCheck is a small part of the shortest lifetime that a cluster file allows.
	renewalCheck = 5 * time.Second
	// logTimeout bounds how long the sending of a log can hold up the next bundle. The host bounds its reading.
	logTimeout = 5 * time.Second
)

// Run keeps a stream to the leader. It returns when ctx ends, or with the news that the node was removed.
func (l *Link) Run(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.standby.follow(l.host.Held())
	watching.Go(func() { l.standby.run(ctx) })

	pause := minRedial
	for {
		began := time.Now()
		attempt, abandon := context.WithCancelCause(ctx)
		turn, err := l.stream(attempt, abandon)
		summoned := errors.Is(context.Cause(attempt), errOtherLeader)
		abandon(nil)
		l.standby.place.Set(place{})
		if err = rpc.Readable(err); summoned {
			err = errOtherLeader
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if rpc.IsRemoved(err) {
			return err
		}
		before := l.State.Get()
		if before.Err == nil || before.Err.Error() != err.Error() {
			l.log.Warn("no stream to the leader; the host keeps its last bundle", "cause", err)
		}
		l.State.Set(State{err, before.leaderTime, before.heard})
		l.host.Disconnected()
		if time.Since(began) > maxRedial || summoned {
			pause = minRedial
		}
		if !watch.Sleep(ctx, turn+pause/2+rand.N(pause/2)) {
			return nil
		}
		if pause = min(2*pause, maxRedial); l.standby.crowded() && !summoned {
			l.conn.SeekLeader(ctx)
		}
	}
}

// stream runs one stream to its end. turn is the wait that its leader asked for before the next.
func (l *Link) stream(ctx context.Context, abandon context.CancelCauseFunc) (turn time.Duration, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stream pb.NodeService_ConnectClient
	var accepted *pb.ConnectResponse
	var hello *pb.ConnectRequest
	var at place
	err = l.conn.Try(ctx, func(conn grpc.ClientConnInterface) (err error) {
		at = place{address: rpc.AddressOf(conn), abandon: abandon}
		l.standby.place.Set(at)
		if stream, err = pb.NewNodeServiceClient(conn).Connect(ctx); err != nil {
			return err
		}
		// A refused stream makes Send say only EOF. Recv has the reason.
		hello = l.request(0)
		_ = stream.Send(hello)
		accepted, err = stream.Recv()
		if status.Code(err) == codes.Unauthenticated && !rpc.IsRemoved(err) {
			// A controller that was restored or founded anew may not know this node when another does.
			return status.Error(codes.Unavailable,
				status.Convert(err).Message()+"; if the cluster was restored from an older backup, stop nodelet, run `nodelet join` again and start it")
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	l.log.Info("connected to the leader")
	l.State.Set(hear(accepted))
	turn, at.accepted = min(accepted.GetReconnectDelay().AsDuration(), maxDelay), true
	l.standby.turn.Store(int64(turn))
	l.standby.place.Set(at)

	responses := make(chan *pb.ConnectResponse)
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, cancel)
	group.Go(func() error {
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			// A log is most wanted when a bundle is stuck, so it does not wait behind one.
			if request := response.GetLogRequest(); request != nil {
				l.sendLog(ctx, request)
				continue
			}
			select {
			case responses <- response:
			case <-ctx.Done():
			}
		}
	})
	group.Go(func() error {
		for watch.Sleep(ctx, standbyPause/2+rand.N(standbyPause)) {
			l.conn.Warm(ctx)
		}
		return nil
	})
	group.Go(func() error { return l.converse(ctx, stream, hello.GetReport(), responses) })
	return turn, group.Wait()
}

// converse takes bundles, renews certificates, and tells the leader of each change.
func (l *Link) converse(
	ctx context.Context, stream pb.NodeService_ConnectClient, told *pb.Report, responses <-chan *pb.ConnectResponse,
) error {
	// The first check comes soon, for a host that was off until its certificates expired.
	renewal := time.NewTimer(renewalCheck / 10)
	defer renewal.Stop()
	var received, acknowledged uint64
	// quiet is not nil while the leader has asked the node to wait.
	var quiet <-chan time.Time
	for {
		report, reported := l.host.Report()
		if quiet == nil && (report != told || received != acknowledged) {
			request := l.request(received)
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
			if l.State.Set(hear(response)); response.GetBundle() == nil {
				renewal.Reset(0)
				continue
			}
			received, quiet = received+1, time.After(min(response.GetReportDelay().AsDuration(), maxDelay))
			err = l.accept(ctx, response.GetBundle())
		case <-renewal.C:
			held := l.host.Held()
			err = l.hold(ctx, held.Bundle, held.Spec)
			renewal.Reset(renewalCheck)
		case <-quiet:
			quiet = nil
		case <-reported:
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) sendLog(ctx context.Context, request *pb.LogRequest) {
	lines, err := l.host.ReadLog(request)
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	answer := &pb.SendLogsRequest{Id: request.GetId(), Lines: lines}
	if err != nil {
		answer.Error = strings.ToValidUTF8(err.Error(), "?")
	}
	if _, err := pb.NewNodeServiceClient(l.conn).SendLogs(ctx, answer); err != nil {
		l.log.Warn("cannot send a log to the leader", "cause", err)
	}
}

func (l *Link) request(received uint64) *pb.ConnectRequest {
	held := l.host.Held().Bundle
	report, _ := l.host.Report()
	return &pb.ConnectRequest{HeldParts: bundle.PartHashes(held), Epoch: held.GetEpoch(), Report: report, Received: received}
}

// accept takes a bundle, unless it is older than the one held.
func (l *Link) accept(ctx context.Context, b *pb.Bundle) error {
	held := l.host.Held().Bundle
	if offered, have := bundle.VersionOf(b), bundle.VersionOf(held); offered.Before(have) {
		return fmt.Errorf("refused bundle %s, which is older than the %s held; was the controller's data directory put back from a copy?",
			offered, have)
	}
	bundle.Fill(b, held)
	spec, err := l.opener.open(b.GetParts())
	if err != nil {
		return err
	}
	if err := l.renewIdentity(ctx, spec.GetTrust()); err != nil {
		return err
	}
	return l.hold(ctx, b, spec)
}

// hold makes b the bundle held, once it has all its certificates.
func (l *Link) hold(ctx context.Context, b *pb.Bundle, spec *pb.Spec) error {
	held, now := l.host.Held(), l.State.Get().Now()
	if l.good.covers(held, now) && slices.EqualFunc(spec.GetCertificates(), held.Spec.GetCertificates(), sameDescription) {
		l.take(held, Held{b, spec, held.Certificates}, 0)
		return nil
	}
	certificates, issued, err := certify(ctx, pb.NewNodeServiceClient(l.conn), spec, held.Certificates, now)
	if err != nil {
		return err
	}
	if issued > 0 {
		l.noteMisdated(held.Certificates, now)
	}
	l.good = spanOf(certificates)
	l.take(held, Held{b, spec, certificates}, issued)
	return nil
}

func sameDescription(a, b *pb.Certificate) bool { return a == b || proto.Equal(a, b) }

func (l *Link) take(before, next Held, issued int) {
	if l.good.bundle = next.Bundle; next.Bundle != before.Bundle || issued > 0 {
		l.log.Info("holding a bundle", "version", bundle.VersionOf(next.Bundle), "newCertificates", issued)
		l.conn.SetServers(l.servers(next.Spec))
		l.standby.follow(next)
		l.host.Hold(next)
	}
}
