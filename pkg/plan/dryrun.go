package plan

import (
	"regexp"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// apiFlags are the apiserver's flags that decide which kinds, fields and values it takes.
var apiFlags = regexp.MustCompile(
	`--(?:runtime-config|feature-gates|emulat|min-compatibility-version|allow-privileged|service-node-port-range).*`)

// Addons returns the addons before and after the change, for a dry run. sameAPI is false if the
// change gives the apiserver other rules, so that the one which runs now cannot speak for it.
func (p *Proposal) Addons() (before, after []*pb.Addon, sameAPI bool) {
	s := p.sides
	flags := func(spec *pb.Spec) []string {
		return apiFlags.FindAllString(string(staticPod(spec, bundle.APIServer).GetManifest()), -1)
	}
	sameAPI = p.Accept == nil || s.live.Minor() == s.next.Minor() && slices.Equal(flags(s.before), flags(s.after))
	return s.before.GetApplier().GetAddons(), s.after.GetApplier().GetAddons(), sameAPI
}
