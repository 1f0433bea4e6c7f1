package uplink

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// standbySpread stretches a node's turn into its wait before it calls another controller, so that 5,000 nodes spread their
	// handshakes over 40 seconds, and a small cluster waits for nothing.
	standbySpread = 8
	// standbyRetry is about the least pause between two calls to one controller.
	standbyRetry = 2 * time.Second
	// crowdedTurn is the turn from which so many nodes are ahead in the queue that a needless handshake holds others up.
	crowdedTurn = 100 * time.Millisecond
	// crowdedHold is added to such a node's wait, so that those behind it have their streams first.
	crowdedHold = 15 * time.Second
)

var errOtherLeader = errors.New("another controller leads")

// standby keeps a call waiting at each controller that does not lead, which it answers once it does. A frozen leader keeps its
// connections open, and pings that found that out as soon would load every leader, and drive nodes from a slow one.
type standby struct {
	conn        *rpc.Conn
	controllers watch.Value[controllers]
	place       watch.Value[place]
	// turn is the node's place in the queue after a failover, as a time.Duration.
	turn atomic.Int64
}

// controllers are those that the node's bundle names.
type controllers struct {
	addresses []string
	epoch     uint64
}

// place is where the node has its stream, or is opening one. It is zero between attempts.
type place struct {
	address  string
	accepted bool
	abandon  context.CancelCauseFunc
}

func (s *standby) crowded() bool { return time.Duration(s.turn.Load()) >= crowdedTurn }

func (s *standby) follow(held Held) {
	next, last := controllers{held.Spec.GetServers(), held.Bundle.GetEpoch()}, s.controllers.Get()
	if next.epoch != last.epoch || !slices.Equal(next.addresses, last.addresses) {
		s.controllers.Set(next)
	}
}

func (s *standby) run(ctx context.Context) {
	for ctx.Err() == nil {
		known, changed := s.controllers.Watch()
		round, end := context.WithCancel(ctx)
		var calls sync.WaitGroup
		for _, address := range known.addresses {
			calls.Go(func() { s.attend(round, address, known.epoch) })
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		end()
		calls.Wait()
	}
}

// awaitTurn returns once the node may call a controller, or false if ctx ends. In a crowd, a node that loses its stream meanwhile
// waits anew, since the handshakes of those that have no stream come first.
func (s *standby) awaitTurn(ctx context.Context, elsewhere func(place) bool, pause time.Duration) bool {
	for {
		at, moved := s.place.Watch()
		var due <-chan time.Time
		if elsewhere(at) {
			wait := standbySpread*time.Duration(s.turn.Load()) + pause/2 + rand.N(pause+1)
			if s.crowded() {
				wait += crowdedHold
			} else {
				moved = nil
			}
			due = time.After(wait)
		}
		select {
		case <-due:
			return true
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

// attend moves the node to one controller whenever that leads and the node is elsewhere, until ctx ends.
func (s *standby) attend(ctx context.Context, address string, epoch uint64) {
	elsewhere := func(at place) bool { return at.accepted && at.address != address }
	for pause := time.Duration(0); ; {
		if !s.awaitTurn(ctx, elsewhere, pause) {
			return
		}
		asked, moved := s.place.Watch()
		if asked.accepted && !elsewhere(asked) {
			continue
		}
		var response *pb.AwaitLeadershipResponse
		err := s.conn.On(ctx, address, func(conn grpc.ClientConnInterface) (err error) {
			response, err = pb.NewStandbyServiceClient(conn).AwaitLeadership(ctx, &pb.AwaitLeadershipRequest{Epoch: epoch})
			return err
		})
		switch pause = standbyRetry; {
		case status.Code(err) == codes.Unimplemented:
			pause = standbyPause
		case err != nil:
		case response.GetConnected():
			// While that stream lasts, there is nothing to ask.
			select {
			case <-moved:
			case <-ctx.Done():
			}
		default:
			s.conn.Prefer(address)
			if at := s.place.Get(); at.abandon != nil && at.address != address {
				at.abandon(errOtherLeader)
			}
		}
	}
}
