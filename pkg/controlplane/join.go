package controlplane

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Join enrols this host as a controller, and returns the cluster's name. It is safe to repeat;
// already is true if there was nothing to do.
func Join(ctx context.Context, directory string, request enroll.Request) (cluster string, already bool, err error) {
	dir := dataDir(directory)
	held, err := dir.holdsCluster()
	if err != nil {
		return "", false, err
	}
	own, ownErr := identity.ReadCredentials(dir.path(credentialsFile))
	_, draftErr := os.Stat(dir.path(raftDraft))
	switch {
	case held && ownErr != nil:
		return "", false, ownErr
	case held && !own.Trusts(request.Token.Pin):
		return "", false, fmt.Errorf("%s holds the cluster %q, and the token is for a cluster with another CA; check the token and --data-dir",
			dir, own.Cluster)
	case held && dir.removed() != nil:
		return "", false, dir.removed()
	case held && !sameHost(own, request):
		return "", false, fmt.Errorf("%s holds a controller with another name, address or port, and those cannot change; "+
			"repeat the first join, or remove the node and join anew", dir)
	case held:
		return own.Cluster, true, nil
	case ownErr == nil && draftErr != nil:
		// A voter that has forgotten its votes and its log could elect a leader that lacks acknowledged writes.
		return "", false, fmt.Errorf("%s has a controller's identity but its raft data is gone; "+
			"remove the node with `ctl node remove`, empty the directory and join again", dir)
	}

	request.CredentialsPath, request.ControllerPath = dir.path(layout.EnrolmentFile), dir.path(credentialsFile)
	join, err := enroll.Begin(ctx, request)
	if err != nil {
		return "", false, err
	}
	defer join.Close()
	lock, err := dir.claim()
	if err != nil {
		return "", false, err
	}
	defer lock.Close()
	if err := os.MkdirAll(dir.path(raftDraft), 0o700); err != nil {
		return "", false, err
	}
	response, err := join.Finish(ctx)
	if err != nil {
		return "", false, err
	}
	if err := dir.fetchKeys(ctx, append(request.Servers, response.GetServers()...)); err != nil {
		return "", false, fmt.Errorf("%w; run the same join again to finish it", err)
	}
	return response.GetCluster(), false, dir.commitRaft()
}

func sameHost(own *identity.Credentials, request enroll.Request) bool {
	self, _ := own.Identity()
	return self.Name == request.Name && slices.Equal(own.Addresses, request.Addresses) && own.Port == int(request.Port)
}

// fetchKeys gets the sealing keys as the controller that the host has just become. They never go to
// the mere holder of a token.
func (d dataDir) fetchKeys(ctx context.Context, servers []string) error {
	own, err := identity.ReadCredentials(d.path(credentialsFile))
	if err != nil {
		return err
	}
	config, err := own.ClientTLS()
	if err != nil {
		return err
	}
	conn := rpc.NewConn(servers, config, time.Duration(math.MaxInt64/2))
	defer conn.Close()
	response, err := pb.NewPeerServiceClient(conn).GetSealingKeys(ctx, &pb.GetSealingKeysRequest{})
	if err != nil {
		return fmt.Errorf("get the sealing key: %w", err)
	}
	keys, err := seal.Import(response.GetKeys())
	if err != nil {
		return err
	}
	return errors.Join(d.writeSealingKeys(keys), d.draftLineage(response.GetLineage()))
}
