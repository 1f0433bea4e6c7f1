package leader

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/plan"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// PlanAdoption asks Kubernetes and etcd who their members are now, and sets that against the hosts that have enrolled.
func (t *Term) PlanAdoption(ctx context.Context) (*pb.AdoptionPlan, error) {
	s := t.Store.State()
	running := plan.Running{Etcd: t.EtcdStatus(ctx), APIServers: map[string]string{}}
	running.NodesErr = t.listNodes(ctx, s, &running)
	running.PeerURLs, running.PeersErr = t.listPeers(ctx, s)
	for _, peer := range t.peers(s, t.Monitor.Health) {
		running.APIServers[peer.Record.GetName()] = t.apiServerVersion(ctx, s, peer.Record)
		if !peer.Voter {
			running.WithoutVote = append(running.WithoutVote, peer.Record.GetName())
		}
	}
	return plan.Adoption(t.Survey(), running)
}

// listNodes also lists the endpoints that they have.
func (t *Term) listNodes(ctx context.Context, s state.State, running *plan.Running) error {
	client, err := t.dialKubernetes(s)
	if err != nil {
		return err
	}
	defer client.Close()
	if running.Nodes, err = client.Nodes(ctx); err == nil {
		running.Endpoints, err = client.EndpointSlices(ctx)
	}
	return err
}

// apiServerVersion returns "" for one that does not answer.
func (t *Term) apiServerVersion(ctx context.Context, s state.State, node *storage.Node) string {
	ctx, cancel := context.WithTimeout(ctx, patience.For(t.patientWith(ctx, bundle.APIServer, node), askTimeout))
	defer cancel()
	client, err := t.dialAPIServer(s, node)
	if err != nil {
		return ""
	}
	defer client.Close()
	version, _ := client.Version(ctx)
	return version
}

func (t *Term) listPeers(ctx context.Context, s state.State) (urls []string, err error) {
	client, err := t.dialEtcd(s, etcdVoters(s)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	members, err := client.Members(t.patientWith(ctx, bundle.Etcd, etcdVoters(s)...))
	for _, member := range members {
		urls = append(urls, member.PeerURL)
	}
	return urls, err
}

// etcdEndpoint is where a controller's member answers. An old one's certificate may hold its DNS name alone.
func etcdEndpoint(s state.State, node *storage.Node) string {
	if name := desired.OldEtcdName(s, node.GetName()); name != "" && s.Adopting() {
		return "https://" + net.JoinHostPort(name, strconv.Itoa(bundle.EtcdClientPort))
	}
	return render.EtcdClientURL(desired.Addresses(node)[0])
}

// memberOf finds a controller's member, which may still have the peer URL that its old tool gave it.
func memberOf(s state.State, members []etcd.Member, node *storage.Node) (etcd.Member, bool) {
	if member, found := etcd.Find(members, peerURL(node)); found {
		return member, true
	}
	old := s.GetAdoption().GetHosts()[node.GetName()].GetEtcdPeerUrl()
	member, found := etcd.Find(members, old)
	return member, found && old != ""
}

// addressPeers replaces the peer URLs that are names. Every member listens at its address by now, and has that in its certificate.
func (t *Term) addressPeers(ctx context.Context, s state.State, _ *storage.Operation) error {
	client, err := t.dialEtcd(s, etcdVoters(s)...)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	for _, node := range etcdVoters(s) {
		member, found := memberOf(s, members, node)
		if !found {
			return fmt.Errorf("etcd to have a member at %s, for %s", peerURL(node), node.GetName())
		}
		if member.PeerURL == peerURL(node) {
			continue
		}
		if err := client.SetPeerURL(ctx, member, peerURL(node)); err != nil {
			return err
		}
		t.Log.Info("changed etcd's peer URL", "from", member.PeerURL, "to", peerURL(node))
	}
	return nil
}

// releaseController ends the removal of a controller that Eyewall has only watched. Its etcd member is the old tool's, and stays.
func (t *Term) releaseController(ctx context.Context, s state.State) error {
	for _, node := range s.Controllers() {
		if _, inRaft := t.Monitor.Member(node); state.Leaving(node) && !inRaft {
			return t.propose(ctx, finishRemoval(node))
		}
	}
	return nil
}
