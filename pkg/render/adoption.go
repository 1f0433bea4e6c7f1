package render

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// OldHosts is what the hosts of a cluster that is being adopted have from their old tool.
type OldHosts struct {
	// EtcdNames holds, by controller, the DNS name at which others call its etcd member, if they use one.
	EtcdNames map[string]string
	// Files are those that each controller reports the digests of.
	Files []string
}

// mixed reports whether some hosts may still rest on what the old tool set up.
func (t *Target) mixed() bool { return adoption.Before(t.Stage, adoption.Done) }

// usesLocalProxy is false while an old apiserver may serve, since its certificate lacks the proxy's address.
func (t *Target) usesLocalProxy(c *config.Cluster) bool {
	return c.APIServer.UsesLocalProxy() && !t.mixed()
}

// kubeletClientGroups lets an apiserver call kubelets before the applier has bound a role to it.
func (t *Target) kubeletClientGroups() []string {
	if t.mixed() {
		return []string{AdminGroup}
	}
	return nil
}

// oldEtcdNames returns those that n's member must answer to, while the old apiservers and members call it so.
func (t *Target) oldEtcdNames(n Node) []string {
	if name := t.Old.EtcdNames[n.Name]; name != "" && t.mixed() {
		return []string{name}
	}
	return nil
}

// adoptionOrder returns nil for a host that is all Eyewall's.
func adoptionOrder(t *Target, pool string) *pb.AdoptionOrder {
	if !t.mixed() {
		return nil
	}
	order, controller := &pb.AdoptionOrder{Tool: t.AdoptedFrom, Stage: t.Stage}, pool == config.ControllerPool
	switch {
	case t.Stage == adoption.ControlPlane && !controller:
		// That stage asks nothing of a worker, so its bundle stays as it is.
		order.Stage = adoption.Kubelets
	case t.Stage == adoption.Watching && controller:
		order.Files = t.Old.Files
	}
	return order
}

// watchOnly renders the whole bundle of a host that its old tool runs.
func watchOnly(t *Target, pool string) *pb.Spec {
	return &pb.Spec{
		Adoption: adoptionOrder(t, pool), Servers: slices.Clone(t.Servers), Trust: eyewallTrust(t),
		Requirements: bundledRequirements(t.Configs.Kubelet, pool),
	}
}
