package addons

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/admission"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// keeper is who stands behind a gate.
type keeper struct {
	// addon is empty for a gate of somebody else.
	addon string
	// leaving says that the addon no longer has the object through which it keeps the gate.
	leaving bool
	// groups are those of the addon's CRDs.
	groups []string
	// orphan says that the gate calls a Service which does not exist, as when a removed addon's controller made it.
	orphan bool
	// needed says that the author of the write depends on the addon.
	needed bool
}

// yields reports whether a write may pass a gate that has refused it, with a verdict or for want of one.
func (k keeper) yields(write conn.Write, gate admission.Gate, dead bool) bool {
	switch {
	case write.Author == inventory.Author:
		return dead || k.addon != ""
	case k.leaving && k.addon == write.Author:
		// Pruning would delete the gate, but may have to wait for this very write.
		return true
	case !dead || k.addon == "" && !k.orphan:
		return false
	case write.Deletes:
		return true
	case k.needed:
		return false
	case builtIn(write.Group):
		// The webhook's own pods may need any such object.
		return true
	}
	// A custom resource waits for the webhook that is meant for it.
	return k.addon != write.Author && !slices.Contains(gate.Groups, write.Group) && !slices.Contains(k.groups, write.Group)
}

// keeperOf finds the addon that has the gate itself or, if a controller made that, its Service or its owner.
func (m *Manager) keeperOf(ctx context.Context, client *conn.Client, gate admission.Gate, author string) (k keeper) {
	clues := []inventory.Ref{gate.Ref, gate.Service}
	for _, owner := range gate.Owners {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		clues = append(clues, inventory.Ref{Group: kind.Group, Kind: kind.Kind, Name: owner.Name})
	}
	plan := m.plan.Load()
	for _, ref := range clues {
		scope := conn.Resource{Namespaced: ref.Namespace != ""}
		if o := plan.owner(ref, scope); o != nil {
			return keeper{addon: o.addon, groups: plan.groupsOf(o.addon), needed: m.declaresNeed(author, o.addon)}
		}
		if addon := m.listerOf(plan, ref, scope); addon != "" {
			return keeper{addon: addon, leaving: true}
		}
	}
	if gate.Service.Name != "" {
		services := client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("services"))
		_, err := services.Namespace(gate.Service.Namespace).Get(ctx, gate.Service.Name, metav1.GetOptions{})
		k.orphan = apierrors.IsNotFound(err)
	}
	return k
}

func (m *Manager) declaresNeed(addon, other string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.byName[addon]
	return r != nil && slices.Contains(r.spec.GetDependsOn(), other)
}

// listerOf names an addon for which the inventory lists an object, and which is not being handed over.
func (m *Manager) listerOf(p *plan, ref inventory.Ref, scope conn.Resource) string {
	for _, addon := range slices.Sorted(slices.Values(m.config.Inventory.Addons())) {
		listed, _ := m.config.Inventory.Objects(addon)
		if !slices.Contains(p.kept, addon) && slices.ContainsFunc(listed, func(other inventory.Ref) bool {
			other.Namespace = scope.Namespace(other.Namespace)
			return other == ref
		}) {
			return addon
		}
	}
	return ""
}

// groupsOf returns the API groups that an addon's CRDs define.
func (p *plan) groupsOf(addon string) (groups []string) {
	for _, m := range p.manifests {
		for _, o := range m.objects {
			if o.addon == addon && o.is(kindCRD) {
				_, group, _ := strings.Cut(o.ref.Name, ".")
				groups = append(groups, group)
			}
		}
	}
	return groups
}
