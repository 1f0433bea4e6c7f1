package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/api"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// Run serves the cluster in a data directory until ctx ends. It never creates one.
func Run(ctx context.Context, directory string, log *slog.Logger) (err error) {
	dir := dataDir(directory)
	if held, err := dir.holdsCluster(); !held {
		return errors.Join(err, fmt.Errorf("%s holds no cluster; run `controlplane-d init` or `controlplane-d join` first, or check --data-dir", dir))
	}
	lock, err := dir.claim()
	if err != nil {
		return err
	}
	defer lock.Close()

	keys, err := dir.readSealingKeys()
	if err != nil {
		return err
	}
	credentials, err := identity.ReadCredentials(dir.path(credentialsFile))
	if err != nil {
		return err
	}
	self, selfErr := credentials.Identity()
	serverTLS, serverErr := credentials.ServerTLS()
	clientTLS, clientErr := credentials.ClientTLS()
	if err := errors.Join(selfErr, serverErr, clientErr); err != nil {
		return err
	}
	if self.Role != identity.Controller || len(credentials.Addresses) == 0 {
		return fmt.Errorf("%s does not hold a controller's credentials", dir.path(credentialsFile))
	}

	address := net.JoinHostPort(credentials.Addresses[0], strconv.Itoa(credentials.Port))
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; this controller was created with that address and port, so they must be free on this host", err)
	}
	defer listener.Close()
	port := rpc.NewPort(listener, serverTLS)
	replica, err := store.Open(store.Options{Dir: dir.path(raftDir), ID: self.ID, Listener: port.Raft(), Dial: rpc.RaftDialer(clientTLS), Log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	resolver, peers := desired.NewResolver(keys), rpc.NewPeers(clientTLS)
	defer peers.Close()
	if s := replica.State(); s.Exists() {
		if _, err := resolver.Newest(s); err != nil {
			return fmt.Errorf("%s does not fit the data: %w", dir.path(sealingFile), err)
		}
	}

	log.Info("serving", "cluster", credentials.Cluster, "name", self.Name, "address", address, "version", version.String())
	var terms watch.Value[*leader.Term]
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// A replica that lags may not know a new controller yet, so only a known removal shuts one out.
		port.Serve(ctx, func(peer identity.Identity) bool { return replica.State().GetRemovedNodes()[peer.ID] == nil })
		return nil
	})
	group.Go(func() error {
		return api.Serve(ctx, port, api.Options{Store: replica, Resolver: resolver, Terms: &terms, Peers: peers, Log: log})
	})
	group.Go(func() error {
		return replica.Run(ctx, func(ctx context.Context) {
			log.Info("leading")
			defer log.Info("no longer leading")
			term := leader.NewTerm(leader.Options{Name: self.Name, Store: replica, Resolver: resolver, Log: log})
			terms.Set(term)
			defer terms.Set(nil)
			term.Run(ctx)
		})
	})
	return group.Wait()
}
