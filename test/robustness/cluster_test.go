package robustness

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const controllers = 3

// cluster is three voters. Its slices are indexed by controller.
type cluster struct {
	network network
	daemons []*service
	servers []string
	admin   *identity.Credentials
	// asAdmin, asPeer and asStranger each reach one controller and never move on to another, so a
	// controller that has lost its peers is still asked.
	asAdmin    []pb.ClusterServiceClient
	asPeer     []pb.PeerServiceClient
	asStranger []pb.NodeServiceClient
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	c, site := &cluster{}, loopback.New(t)
	var hosts []*loopback.Host
	for i := range controllers {
		hosts = append(hosts, site.Host(t, controllerName(i)))
		c.servers = append(c.servers, hosts[i].Server())
	}
	serve := func(i int) {
		relays := map[string]string{}
		for peer, server := range c.servers {
			relays[server] = c.network.relay(t, site.Address(200), i, peer, server)
		}
		routes, err := json.Marshal(relays)
		check(t, err)
		c.daemons = append(c.daemons, startService(t, hosts[i].Name, site.Dir,
			loopback.Command{Program: relayedProgram, Args: []string{hosts[i].DataDir(), string(routes)}}))
	}

	founder := hosts[0]
	file := site.File(t, "cluster.yaml", loopback.ClusterFile(fmt.Sprintf("rollout: {timeout: %s}\n", firstTimeout)))
	runToEnd(t, site.Dir, founder.ControlPlaneCommand("init", "-f", file, "--name", founder.Name, "--address", founder.Address))
	serve(0)
	// Changes need an applier to finish, and the cluster takes only so many unfinished ones.
	startService(t, "nodelet", site.Dir, founder.NodeletCommand("run"))

	var err error
	c.admin, err = identity.ReadCredentials(filepath.Join(founder.DataDir(), layout.AdminFile))
	check(t, err)
	var token string
	c.await(t, "the founder makes a token", func(ctx context.Context, api *client.Client) error {
		response, err := api.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{
			RequestId: "controllers", Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Uses: new(uint32(controllers - 1)),
		})
		token = response.GetToken()
		return err
	})
	for i := 1; i < controllers; i++ {
		runToEnd(t, site.Dir, hosts[i].ControlPlaneCommand(hosts[i].JoinArgs(founder.Server(), token)...))
		serve(i)
	}
	c.connect(t, founder, token)
	c.awaitLeader(t)
	return c
}

func controllerName(i int) string { return fmt.Sprint("c", i+1) }

func (c *cluster) connect(t *testing.T, founder *loopback.Host, token string) {
	t.Helper()
	adminTLS, err := c.admin.ClientTLS()
	check(t, err)
	peer, err := identity.ReadCredentials(filepath.Join(founder.DataDir(), "controller.yaml"))
	check(t, err)
	peerTLS, err := peer.ClientTLS()
	check(t, err)
	// All tokens of a cluster pin the same CA.
	pinned, err := identity.ParseJoinToken(token)
	check(t, err)
	admins, peers := rpc.NewPeers(adminTLS, rpc.Direct), rpc.NewPeers(peerTLS, rpc.Direct)
	strangers := rpc.NewPeers(pinned.ClientTLS(), rpc.Direct)
	t.Cleanup(func() { _, _, _ = admins.Close(), peers.Close(), strangers.Close() })
	for _, server := range c.servers {
		c.asAdmin = append(c.asAdmin, pb.NewClusterServiceClient(admins.To(server)))
		c.asPeer = append(c.asPeer, pb.NewPeerServiceClient(peers.To(server)))
		c.asStranger = append(c.asStranger, pb.NewNodeServiceClient(strangers.To(server)))
	}
}

// withClient lends a new SDK client that tries one controller first, as a run of ctl has. Clients
// that lived on would all gather at the controller that failed least recently.
func (c *cluster) withClient(first int, use func(*client.Client) error) error {
	api, err := client.New(c.admin, slices.Concat(c.servers[first:], c.servers[:first])...)
	if err != nil {
		return err
	}
	defer api.Close()
	return use(api)
}

// await repeats look until it returns nil.
func (c *cluster) await(t *testing.T, what string, look func(context.Context, *client.Client) error) {
	t.Helper()
	loopback.Eventually(t, what, func() error {
		// Longer than the SDK's own patience, whose error says more than a deadline's.
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		return c.withClient(0, func(api *client.Client) error { return look(ctx, api) })
	})
}

// awaitLeader returns the leader once it reaches three voters. They need not have caught up.
func (c *cluster) awaitLeader(t *testing.T) (leader int) {
	t.Helper()
	c.await(t, "a leader reaches three voters", func(ctx context.Context, api *client.Client) error {
		// The leader's view of who is reachable lags, and a fault needs a victim that runs.
		for _, one := range c.asAdmin {
			if _, err := one.GetVersion(ctx, &pb.GetVersionRequest{}); err != nil {
				return err
			}
		}
		response, err := api.GetStatus(ctx, &pb.GetStatusRequest{})
		if err != nil {
			return err
		}
		members := response.GetStatus().GetControllers()
		notVoting := func(m *pb.Controller) bool { return !m.GetVoter() || !m.GetReachable() }
		if len(members) != controllers || slices.ContainsFunc(members, notVoting) {
			return fmt.Errorf("the controllers are %v", members)
		}
		leader = slices.IndexFunc(c.daemons, func(s *service) bool { return s.name == response.GetStatus().GetLeader() })
		return nil
	})
	return leader
}

// powerCycle kills every controller at once, so only what is on the disks survives.
func (c *cluster) powerCycle() {
	var killers sync.WaitGroup
	for _, daemon := range c.daemons {
		killers.Go(daemon.kill)
	}
	killers.Wait()
	for _, daemon := range c.daemons {
		daemon.start()
	}
}
