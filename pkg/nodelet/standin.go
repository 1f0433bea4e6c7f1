package nodelet

import (
	"context"
	"errors"
	"net/netip"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/standin"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// standIn has the other controllers answer for this one while its control plane changes hands. Call replaced once the apiserver
// that is leaving has gone. Without a stand-in some connections are refused, which is no reason to hold the change up.
func (a *agent) standIn(ctx context.Context, spec *pb.Spec, tool string) (replaced func()) {
	m := a.machine
	if m == nil {
		return func() {}
	}
	// The last may still be waiting for an apiserver that never came up.
	if last := len(m.standIns) - 1; last >= 0 && m.standIns[last].Prolong() {
		return m.standIns[last].Replaced
	}
	own, prober := netip.AddrPortFrom(m.addresses[0], bundle.APIServerPort), a.prober(tool)
	var peers []netip.AddrPort
	for _, server := range spec.GetServers() {
		if at, err := netip.ParseAddrPort(server); err == nil && at.Addr() != own.Addr() {
			peers = append(peers, netip.AddrPortFrom(at.Addr(), bundle.APIServerPort))
		}
	}
	s, err := standin.Begin(ctx, own, peers, func(ctx context.Context, at netip.AddrPort) bool {
		asked := prober
		asked.Address = at.Addr()
		return asked.APIServer(ctx) == nil
	})
	if err != nil {
		if !errors.Is(err, standin.ErrAlone) {
			a.log.Warn("connections to this host's apiserver are refused until it is back", "cause", err)
		}
		return func() {}
	}
	a.log.Info("the other controllers answer for this host's apiserver until it is back")
	m.standIns = append(m.standIns, s)
	return s.Replaced
}
