package render

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// registries follow etcd's revision, which is the first to move in an upgrade, since every later part may pull through them.
func registries(t *Target) registry.Set {
	var set registry.Set
	for _, r := range t.Configs.Etcd.Registries {
		set = append(set, &pb.Registry{
			Name: r.Name, Mirrors: slices.Clone(r.Mirrors), Ca: []byte(r.CA), Username: r.Username, Password: r.Password, PlainHttp: r.PlainHTTP,
		})
	}
	return set
}

// withLogins makes a kubelet restart when its passwords change. It would go on using the old ones for five minutes.
func withLogins(restartHash string, t *Target) string {
	for _, r := range registries(t).ForKubelet() {
		restartHash = fingerprint(restartHash, r.GetName(), r.GetUsername(), r.GetPassword())
	}
	return restartHash
}

// redirectedSandbox returns the sandbox image unless it comes straight from upstream, where a runtime's own choice is as good.
func redirectedSandbox(c *config.Cluster) string {
	sandbox := image(c, pauseImage)
	mirrored := slices.ContainsFunc(c.Registries, func(r config.Registry) bool {
		return r.Name == registry.HostOf(sandbox) && len(r.Mirrors) > 0
	})
	if sandbox == upstreamImage(c, pauseImage) && !mirrored {
		return ""
	}
	return sandbox
}
