package desired

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Inheritance is what was read from a cluster that another tool runs.
type Inheritance struct {
	Record *storage.Adoption
	// Keys are by name. One that is missing is made.
	Keys map[string]render.Key
}

// Inherit is Found for a cluster that runs already. The state has that cluster's keys, and its hosts are only watched.
func (r *Resolver) Inherit(
	c *config.Cluster, founder *storage.Node, admin identity.Identity, from Inheritance, now time.Time,
) (state.State, error) {
	return r.found(c, founder, admin, &from, now)
}

func (from *Inheritance) keyOr(name string, made render.Key) render.Key {
	if from == nil || from.Keys[name].Secret == nil {
		return made
	}
	key := from.Keys[name]
	key.Generation = made.Generation
	return key
}

// enter completes a state that is being founded.
func (from *Inheritance) enter(s state.State, c *config.Cluster, founder *storage.Node) error {
	s.Adoption, s.Target.Stage = from.Record, adoption.Watching
	return cmp.Or(CheckAdoptable(c), AdoptHost(s, c, founder))
}

// AdoptHost gives the record of a host that another tool runs its pool and its place in etcd, or says why it is not such a host.
func AdoptHost(s state.State, c *config.Cluster, node *storage.Node) error {
	name, tool := node.GetName(), s.GetAdoption().GetTool()
	known := s.GetAdoption().GetHosts()[name]
	switch {
	case known == nil && node.GetController() == nil:
		// It has joined since the cluster was read. The adoption's plan holds it to its Node.
		return nil
	case known == nil:
		return refusal.Precondition.Errorf("%s was no controller of %s's when `controlplane-d adopt` read the cluster; "+
			"give the name of this host's Node with --name. Add new controllers after the adoption", name, tool)
	case known.GetRole() != node.GetRole() && node.GetController() == nil:
		return refusal.Precondition.Errorf("%s runs a control plane; join it with `controlplane-d join --adopt` and a controller's token", name)
	case known.GetRole() != node.GetRole():
		return refusal.Precondition.Errorf("%s runs no control plane; join it with `nodelet join --adopt` and a worker's token", name)
	case !slices.Equal(known.GetAddresses(), node.GetAddresses()):
		return refusal.Precondition.Errorf("the Node %s has another address, which must stay; repeat the command with --address %s",
			name, strings.Join(known.GetAddresses(), ","))
	}
	if node.GetController() != nil {
		if ours := render.EtcdPeerURL(Addresses(node)[0]); known.GetEtcdPeerUrl() != ours && OldEtcdName(s, name) == "" {
			return refusal.Precondition.Errorf("the etcd member of %s is at %s, and Eyewall's would listen at %s, its Node's address; "+
				"give the kubelet etcd's address with --node-ip, and begin again", name, known.GetEtcdPeerUrl(), ours)
		}
		node.Controller.Serving, node.Controller.Etcd = true, &storage.EtcdMember{Started: true}
		return nil
	}
	// A token for a named pool overrules the plan.
	if node.GetPool() != config.DefaultPool {
		return nil
	}
	if _, found := c.Pool(known.GetPool()); !found {
		return refusal.Precondition.Errorf("the kubelet of %s needs the pool %s, which the cluster file no longer has; "+
			"put it back with `ctl apply`, or join with a token for another pool", name, known.GetPool())
	}
	node.Pool = known.GetPool()
	return nil
}

// CheckAdoptable refuses the settings that would replace a part of the running cluster outside the adoption's gates.
func CheckAdoptable(c *config.Cluster) error {
	for _, setting := range []struct {
		path string
		set  bool
	}{
		{"components.coredns.enable", c.Components.CoreDNS.Enable},
		{"components.kubeProxy.enable", c.Components.KubeProxy.Enable},
		{"apiServer.virtualIP", c.APIServer.VirtualIP != ""},
	} {
		if setting.set {
			return refusal.Precondition.Errorf("%s: the cluster keeps its own while it is adopted; "+
				"leave this off, and turn it on after `ctl adopt`", setting.path)
		}
	}
	return nil
}

// OnceAdopted returns what a node will have when the newest config is in force and the adoption is done.
func (r *Resolver) OnceAdopted(s state.State, node *storage.Node) (*pb.Spec, error) {
	n := s.GetRevision()
	all := &storage.Revisions{Etcd: n, Apiserver: n, Managers: n, Kubelet: n, Addons: n}
	parts, err := r.PartsFor(s, state.Overlay(s.GetTarget(), &storage.Target{Revisions: all, Stage: adoption.Done}), node)
	if err != nil {
		return nil, err
	}
	return bundle.Open(parts)
}

// OldEtcdName returns the DNS name by which the old tool knows a controller's etcd member, or "".
func OldEtcdName(s state.State, controller string) string {
	peer, err := url.Parse(s.GetAdoption().GetHosts()[controller].GetEtcdPeerUrl())
	if err != nil {
		return ""
	}
	if _, err := netip.ParseAddr(peer.Hostname()); err == nil {
		return ""
	}
	return peer.Hostname()
}

func oldHosts(s state.State) (old render.OldHosts) {
	old.Files, old.EtcdNames = slices.Sorted(maps.Keys(s.GetAdoption().GetFileDigests())), map[string]string{}
	for name, host := range s.GetAdoption().GetHosts() {
		if host.GetEtcdPeerUrl() != "" {
			old.EtcdNames[name] = OldEtcdName(s, name)
		}
	}
	return old
}
