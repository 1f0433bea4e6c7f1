package addons

import (
	"maps"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// plan answers the questions that span addons. It never changes.
type plan struct {
	manifests []*manifest
	// byName is keyed by refs without their namespace. Each list is in the order of manifests.
	byName map[inventory.Ref][]*object
	kept   []string
	// customGroups are the API groups whose CRDs are among the objects.
	customGroups map[string]bool
}

// newPlan takes the addons in order of precedence.
func newPlan(manifests []*manifest) *plan {
	p := &plan{manifests: manifests, byName: map[inventory.Ref][]*object{}, customGroups: map[string]bool{}}
	for _, m := range manifests {
		if m.keep {
			p.kept = append(p.kept, m.name)
		}
		for _, o := range m.objects {
			key := o.ref
			key.Namespace = ""
			p.byName[key] = append(p.byName[key], o)
			if o.is(kindCRD) {
				_, group, _ := strings.Cut(o.ref.Name, ".")
				p.customGroups[group] = true
			}
		}
	}
	return p
}

// owner returns the first definition of the object that ref names, or nil if no addon wants it.
func (p *plan) owner(ref inventory.Ref, resource conn.Resource) *object {
	namespace := resource.Namespace(ref.Namespace)
	ref.Namespace = ""
	for _, o := range p.byName[ref] {
		if resource.Namespace(o.ref.Namespace) == namespace {
			return o
		}
	}
	return nil
}

func (p *plan) claim(version bundle.Version) inventory.Claim {
	claim := inventory.Claim{Version: version, Objects: map[string][]inventory.Ref{}, Kept: p.kept}
	for _, m := range p.manifests {
		claim.Objects[m.name] = slices.Collect(maps.Keys(m.refs))
	}
	return claim
}
