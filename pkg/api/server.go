// Package api serves Eyewall's gRPC services. Every call passes one gate, which checks the
// caller's role against a table and its certificate against the state, and brings it to the leader.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/peers"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// maxHostMessage fits the applier's report on a large cluster. Strangers get no more either.
	maxHostMessage = 1 << 20
	// maxHostStreams bounds what one connection of a stranger can hold. A node meets maxNodeCalls first, and is told so.
	maxHostStreams = 2 * maxNodeCalls
)

// Options are what the services work with.
type Options struct {
	Store    *store.Store
	Resolver *desired.Resolver
	// Terms holds the current term, or nil while this controller does not lead.
	Terms   *watch.Value[*leader.Term]
	Peers   *rpc.Peers
	Monitor *peers.Monitor
	// Now is the clock that dates the hosts' certificates.
	Now func() time.Time
	Log *slog.Logger
	// OwnLog holds the end of what Log has written, for `ctl logs`. It may be nil.
	OwnLog *logs.Recent
}

// HasLeader reports whether this controller leads, or knows which does.
func (o Options) HasLeader() bool {
	_, led, _ := o.Store.OtherLeader()
	return led || o.Terms.Get() != nil
}

// Serve answers on a port until ctx ends.
func Serve(ctx context.Context, port *rpc.Port, options Options) error {
	g := &gate{Options: options, rules: rules(), limits: newLimits(), witness: newWitness(options)}
	cluster := &clusterService{Options: options, planning: make(turns, 1), witness: g.witness}
	port.SetStanding(g)
	port.SetAwaitLead(func(ctx context.Context) error {
		_, err := options.Terms.Until(ctx, func(term *leader.Term) bool { return term != nil })
		return err
	})
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range []*tally{g.witness.reads, g.witness.refusals} {
		group.Go(func() error {
			t.run(ctx)
			return nil
		})
	}
	for listener, limits := range map[net.Listener][]grpc.ServerOption{
		port.Hosts():     {grpc.MaxRecvMsgSize(maxHostMessage), grpc.MaxConcurrentStreams(maxHostStreams)},
		port.Operators(): {grpc.MaxRecvMsgSize(rpc.MaxMessage), grpc.ForceServerCodecV2(newBoundedCodec()), grpc.InTapHandle(g.screen)},
	} {
		server := grpc.NewServer(append(append(rpc.ServerOptions(), limits...),
			grpc.UnaryInterceptor(g.unary), grpc.StreamInterceptor(g.stream), grpc.WaitForHandlers(true))...)
		pb.RegisterClusterServiceServer(server, cluster)
		pb.RegisterWatchServiceServer(server, &watchService{cluster: cluster})
		pb.RegisterSurveyServiceServer(server, &surveyService{cluster: cluster})
		pb.RegisterRotationServiceServer(server, &rotationService{cluster: cluster})
		pb.RegisterAdoptionServiceServer(server, &adoptionService{Options: options})
		pb.RegisterEtcdServiceServer(server, &etcdService{Options: options})
		pb.RegisterMaintenanceServiceServer(server, &maintenanceService{Options: options})
		pb.RegisterBackupServiceServer(server, &backupService{Options: options})
		pb.RegisterKubernetesServiceServer(server, &kubernetesService{Options: options})
		pb.RegisterDurableServiceServer(server, &durableService{Options: options})
		pb.RegisterNodeServiceServer(server, &nodeService{Options: options})
		pb.RegisterCheckServiceServer(server, &checkService{Options: options})
		pb.RegisterStandbyServiceServer(server, &standbyService{Options: options})
		pb.RegisterPeerServiceServer(server, &peerService{Options: options})
		pb.RegisterPeerLogServiceServer(server, &peerLogService{Options: options})
		pb.RegisterPeerAuditServiceServer(server, peerAuditService{})
		grpc_health_v1.RegisterHealthServer(server, &healthService{Options: options})
		reflection.RegisterV1(server)
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
		group.Go(func() error {
			// Clients repeat what is cut off, and node streams would hold a graceful stop for ever.
			<-ctx.Done()
			server.Stop()
			return nil
		})
	}
	return group.Wait()
}
