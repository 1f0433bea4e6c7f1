package nodelet

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Preflight checks the host against needs. If that is nil, it uses those of the cluster that the
// host is in, if any.
func Preflight(ctx context.Context, host Host, needs *pb.Requirements, addresses []netip.Addr) ([]preflight.Result, error) {
	credentials, self, err := host.credentials()
	if err != nil {
		// A host that is not enrolled is the usual case, and the checks name a lack of root themselves.
		return preflight.Run(ctx, host.preflightOptions(needs, addresses)), nil //nolint:nilerr
	}
	held, err := host.readCache(self.ID)
	if err != nil && !errors.Is(err, errDamagedCache) {
		return nil, err
	}
	if needs == nil {
		needs = bundledNeeds(held.spec)
	}
	options := host.preflightOptions(needs, parseAddresses(credentials.Addresses))
	options.Running, options.ServerPort = held.spec != nil, serverPort(held.spec, options.Addresses)
	if status, err := host.askAgent(ctx); err == nil && status.GetClockSkew() != nil {
		options.ClockSkew = new(status.GetClockSkew().AsDuration())
	}
	// A controller has no mark until its first bundle.
	if options.Adopting = host.canGoBack(self.ID) || held.spec == nil && takeover.ToolOf(host.Root) != ""; options.Adopting {
		return append(preflight.Run(ctx, options), host.adoptionChecks(ctx, self.Name, needs.GetController())...), nil
	}
	return preflight.Run(ctx, options), nil
}

// PreflightJoin makes the checks that Join would, and enrols nothing.
func PreflightJoin(ctx context.Context, host Host, request enroll.Request) ([]preflight.Result, error) {
	host.Kubelet = true
	join, checks, err := host.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	return checks, join.Close()
}

func (h Host) preflightOptions(needs *pb.Requirements, addresses []netip.Addr) preflight.Options {
	needs = cmp.Or(needs, &pb.Requirements{})
	virtualIP, _ := netip.ParseAddr(needs.GetVirtualIp()) // Without one it is zero.
	return preflight.Options{
		Root: h.Root, CRISocket: h.CRISocket, Addresses: addresses,
		Controller: needs.GetController(), KubernetesVersion: needs.GetKubernetesVersion(),
		Provider: needs.GetNetworkProvider(), ProxyMode: needs.GetProxyMode(), LocalProxy: needs.GetLocalProxy(),
		Registries: needs.GetRegistries(), SandboxImage: needs.GetSandboxImage(),
		PodRanges: parseRanges(needs.GetPodRanges()), ServiceRanges: parseRanges(needs.GetServiceRanges()),
		IPVSScheduler: needs.GetIpvsScheduler(), HostResolvers: needs.HostResolvers, VirtualIP: virtualIP,
	}
}

// bundledNeeds adds to a bundle's requirements what the bundle has elsewhere.
func bundledNeeds(spec *pb.Spec) *pb.Requirements {
	needs := &pb.Requirements{VirtualIp: spec.GetVirtualIp().GetAddress()}
	proto.Merge(needs, spec.GetRequirements())
	return needs
}

func parseRanges(texts []string) (ranges []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}

// serverPort returns the port of the controlplane-d on a host, or 0.
func serverPort(spec *pb.Spec, addresses []netip.Addr) uint16 {
	for _, server := range spec.GetServers() {
		if at, err := netip.ParseAddrPort(server); err == nil && slices.Contains(addresses, at.Addr()) {
			return at.Port()
		}
	}
	return 0
}

// logPreflight is for controllers, which no `nodelet join` has checked, and for hosts that have changed since.
func (m *machine) logPreflight(ctx context.Context, spec *pb.Spec) {
	options := m.host.preflightOptions(bundledNeeds(spec), m.addresses)
	options.Running, options.ServerPort = true, serverPort(spec, m.addresses)
	options.Adopting = stageBefore(spec, adoption.Addons)
	for _, result := range preflight.Run(ctx, options) {
		if result.Level == preflight.Failure {
			m.log.Error("the host fails a check", "check", result.Name, "detail", result.Detail, "fix", result.Fix)
		} else if result.Level == preflight.Warning && result.Name == "firewall" {
			m.log.Warn("the host's firewall may cut it off", "detail", result.Detail, "fix", result.Fix)
		}
	}
}
