// Package release holds what a release of Eyewall adds to a config when it renders it. Each revision
// stores its own, so installing another release changes nothing on any host.
package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The versions of the renderer. Any change to what a config renders as, or to a default image, needs a
// new one, and pkg/render/versions.go says how the older ones differ.
const (
	First  = 1
	Newest = 7
)

// Release is never modified. Nil stands for this program's own, which a config has until it is stored.
type Release struct {
	renderer uint32
	images   map[string]string
}

// first is what revisions of format 1, which store no release, are rendered with. It never changes.
func first() *Release {
	return &Release{First, map[string]string{
		"etcd":            "registry.k8s.io/etcd:3.6.17-0",
		"coredns":         "registry.k8s.io/coredns/coredns:v1.14.7",
		"flannel":         "ghcr.io/flannel-io/flannel:v0.28.10",
		"flannel-cni":     "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3",
		"cilium-agent":    "quay.io/cilium/cilium:v1.20.5",
		"cilium-operator": "quay.io/cilium/operator-generic:v1.20.5",
	}}
}

// Own returns this program's release. Its default images are still those of the first.
func Own() *Release { return &Release{Newest, first().images} }

// FromProto reads a stored release. None means the first.
func FromProto(stored *pb.Release) *Release {
	if stored == nil {
		return first()
	}
	images := map[string]string{}
	maps.Copy(images, stored.GetImages())
	return &Release{stored.GetRenderer(), images}
}

// Proto returns the stored form, which the first release does not have.
func (r *Release) Proto() *pb.Release {
	if r.Renderer() == First && maps.Equal(r.images, first().images) {
		return nil
	}
	return &pb.Release{Renderer: r.Renderer(), Images: maps.Clone(r.resolved().images)}
}

func (r *Release) resolved() *Release {
	if r == nil {
		return Own()
	}
	return r
}

// Renderer returns the version of the renderer.
func (r *Release) Renderer() uint32 { return r.resolved().renderer }

// Image returns the default of an image, or "" for one that follows the version of Kubernetes.
func (r *Release) Image(name string) string { return r.resolved().images[name] }

// Check refuses a release that this program would render wrongly.
func (r *Release) Check() error {
	if r.Renderer() > Newest {
		return fmt.Errorf("it needs renderer %d and this release has up to %d; run the newer release that wrote it", r.Renderer(), Newest)
	}
	return nil
}

// Diff lists what differs between two releases, as a plan shows it.
func Diff(old, updated *Release) (changes []*pb.FieldChange) {
	if old.Renderer() != updated.Renderer() {
		changes = append(changes, &pb.FieldChange{Path: "release.renderer", Old: fmt.Sprint(old.Renderer()), New: fmt.Sprint(updated.Renderer())})
	}
	names := maps.Clone(old.resolved().images)
	maps.Copy(names, updated.resolved().images)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if old.Image(name) != updated.Image(name) {
			changes = append(changes, &pb.FieldChange{Path: "release.images." + name, Old: old.Image(name), New: updated.Image(name)})
		}
	}
	return changes
}

// Stated reads a version that a peer has stated. The first release states none.
func Stated(version uint32) uint32 { return cmp.Or(version, First) }
