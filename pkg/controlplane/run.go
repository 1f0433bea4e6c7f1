package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/api"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/metrics"
	"github.com/eyewall-k8s/eyewall/pkg/peers"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// handOverTimeout bounds a planned stop. Past it, an ordinary election is quicker.
const handOverTimeout = 2 * time.Second

// RunOptions are the settings of Run.
type RunOptions struct {
	DataDir string
	// MetricsAddress is empty to serve none.
	MetricsAddress string
	Log            *slog.Logger
	// Dial reaches the other controllers, and Now dates the hosts' certificates. Tests set them to inject faults.
	Dial rpc.Dialer
	Now  func() time.Time
}

// Run serves the cluster in a data directory until ctx ends or the controller is removed. It never creates one.
func Run(ctx context.Context, run RunOptions) (err error) {
	if run.Dial == nil {
		run.Dial = rpc.Direct
	}
	if run.Now == nil {
		run.Now = time.Now
	}
	dir, dial, ownLog := dataDir(run.DataDir), run.Dial, &logs.Recent{}
	log := slog.New(slog.NewMultiHandler(run.Log.Handler(), slog.NewTextHandler(ownLog, nil)))
	lock, own, err := dir.open()
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", own.address)
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("%w; this host does not have the controller's address. Give it back, or if it is gone for good, "+
			"use `controlplane-d change-address` on a sole controller, and replace one of several", err)
	} else if err != nil {
		return fmt.Errorf("%w; this controller was created with that address and port, so they must be free on this host", err)
	}
	terms := &watch.Value[*leader.Term]{}
	var loops []func(context.Context) error
	if servers := dir.formerServers(); len(servers) > 0 {
		all := listenAtFormer(ctx, listener, servers, log)
		listener, loops = all, append(loops, func(ctx context.Context) error { return all.untilFollowed(ctx, dir, terms, log) })
	}
	defer listener.Close()

	port := rpc.NewPort(listener, own.serverTLS, own.lineage)
	replica, err := openWhenThereIsRoom(ctx, store.Options{
		Dir: dir.path(raftDir), ID: own.self.ID, Listener: port.Raft(), Dial: rpc.RaftDialer(own.clientTLS, own.lineage, dial), Log: log,
		Lean: true,
	})
	if replica == nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	if err := checkMoveComplete(replica.State(), own); err != nil {
		return err
	}
	options := api.Options{
		Store: replica, Resolver: desired.NewResolver(own.keys), Terms: terms, Peers: rpc.NewPeers(own.clientTLS, dial),
		Now: run.Now, Log: log, OwnLog: ownLog,
	}
	defer options.Peers.Close()
	options.Monitor = peers.NewMonitor(own.self.ID, replica, options.Peers)
	// A generation that is missing comes from the other controllers.
	if s := replica.State(); s.Exists() && own.keys.Has(s.GetSealingGeneration()) {
		if _, err := options.Resolver.Newest(s); err != nil {
			return fmt.Errorf("%s does not fit the data: %w", dir.path(sealingFile), err)
		}
	}

	log.Info("serving", "cluster", own.credentials.Cluster, "name", own.self.Name, "address", own.address, "version", version.String())
	keeper := &keyFollower{Options: options, dir: dir, self: own.self, wallet: own.wallet, port: port}
	figures := func(ctx context.Context) error {
		return metrics.Serve(ctx, run.MetricsAddress, func(m metrics.Sheet) { collect(m, options) })
	}
	err = serve(ctx, port, options, leader.Options{
		Name: own.self.Name, Store: replica, Resolver: options.Resolver, Monitor: options.Monitor, TempDir: run.DataDir,
		MakeSealingKey: keeper.makeSealingKey, Now: run.Now, Log: log,
	}, append(loops, keeper.run, figures, diskMinder{options}.report, diskMinder{options}.giveWay)...)
	if rpc.IsRemoved(err) {
		log.Info("stopping: " + err.Error())
		return disk.WritePrivate(dir.path(removedFile), []byte(err.Error()))
	}
	return err
}

func serve(stop context.Context, port *rpc.Port, options api.Options, leading leader.Options, loops ...func(context.Context) error) error {
	// All goes on serving after a stop signal, for as long as the handover takes.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	replica, log := options.Store, options.Log
	group, ctx := errgroup.WithContext(ctx)
	port.Genuine = func(peer identity.Identity, chain identity.Chain) bool {
		return desired.Genuine(replica.State(), peer, chain)
	}
	group.Go(func() error {
		// A replica that lags may not know a new controller yet, so only a known removal shuts one out.
		port.Serve(ctx, func(peer identity.Identity) bool { return replica.State().RemovedNode(peer.ID) == nil })
		return nil
	})
	group.Go(func() error { return api.Serve(ctx, port, options) })
	for _, loop := range append(loops, options.Monitor.Run) {
		group.Go(func() error { return loop(ctx) })
	}
	group.Go(func() error {
		return replica.Run(ctx, func(ctx context.Context) {
			log.Info("leading")
			defer log.Info("no longer leading")
			term := leader.NewTerm(leading)
			options.Terms.Set(term)
			var working sync.WaitGroup
			defer working.Wait()
			working.Go(func() { term.Run(ctx) })
			// Callers go elsewhere at once, even if the term's work is waiting for the disk.
			<-ctx.Done()
			options.Terms.Set(nil)
		})
	})

	select {
	case <-ctx.Done():
	case <-stop.Done():
		if successor, ok := options.Monitor.Successor(); ok && options.Terms.Get() != nil {
			handing, done := context.WithTimeout(ctx, handOverTimeout)
			if err := replica.HandOver(handing, successor); err != nil {
				log.Warn("cannot hand over leadership; the others will hold an election", "to", successor.Address, "error", err)
			} else {
				log.Info("handed over leadership", "to", successor.Address)
			}
			done()
		}
		cancel()
	}
	return group.Wait()
}
