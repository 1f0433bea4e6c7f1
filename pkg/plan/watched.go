package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

// checkWatched refuses the changes that a cluster cannot take until it is adopted.
func checkWatched(s state.State, live, next *config.Cluster) error {
	switch {
	case !s.Adopting():
		return nil
	case !s.Watching():
		return s.CheckAdopted("a change")
	case versionsOf(live) != versionsOf(next):
		return refusal.Precondition.Errorf("an adoption keeps the running versions of Kubernetes and etcd, so that it can be undone; " +
			"upgrade after `ctl adopt`")
	case sharedWithOldAPIServers(live) != sharedWithOldAPIServers(next):
		return refusal.Precondition.Errorf("apiServer: the first of hosts, externalPort, aggregation and the service-account issuer must be " +
			"those of the old apiservers, which serve beside the new ones; change them after `ctl adopt`")
	}
	return desired.CheckAdoptable(next)
}

// versionsOf takes an image's tag or digest for its version, so that its registry can be mended.
func versionsOf(c *config.Cluster) string {
	versions := c.KubernetesVersion
	for _, program := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		image := c.Images.Overrides[program]
		versions += " " + image[strings.LastIndex(image, ":")+1:]
	}
	return versions
}

func sharedWithOldAPIServers(c *config.Cluster) string {
	a := c.APIServer
	return fmt.Sprint(a.Hosts[:min(1, len(a.Hosts))], a.ExternalPort, a.Aggregation, render.IssuersOf(a).Names[0])
}

// record completes the proposal for a cluster that Eyewall only watches: the revision is stored, and no host changes.
func (p *Proposal) record(s state.State, resolver *desired.Resolver) (err error) {
	for _, command := range append(slices.Clip(p.Uploads), p.Accept) {
		if s, _, err = state.Apply(s, command); err != nil {
			return err
		}
	}
	// A config that cannot be rendered must not be stored.
	own := desired.NewResolver(resolver.SealingKeys())
	for _, node := range s.SortedNodes() {
		if _, err := own.OnceAdopted(s, node); err != nil {
			return err
		}
	}
	p.Plan.Phases = []string{p.Accept.GetAddRevision().GetOperation().GetPhases()[0].GetName()}
	p.Plan.Consequences = append(p.Plan.Consequences, "no host changes until `ctl adopt`")
	return nil
}
