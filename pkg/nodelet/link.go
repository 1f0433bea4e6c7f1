package nodelet

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These methods make the agent the uplink's Host.

func (a *agent) Held() uplink.Held {
	held := a.holding.Get()
	return uplink.Held{Bundle: held.bundle, Spec: held.spec, Certificates: held.certificates}
}

func (a *agent) Hold(held uplink.Held) {
	a.holding.Set(newHolding(held.Bundle, held.Spec, held.Certificates))
}

func (a *agent) Report() (*pb.Report, <-chan struct{}) { return a.report.Watch() }

// Disconnected undoes a change that has failed while no server can be told, perhaps because of it. The
// bundle keeps its version, so nothing older is accepted afterwards.
func (a *agent) Disconnected() {
	on, ailing := a.preparation.Get().ready, a.ailing.Get()
	limit := on.spec.GetTrial().GetRevertAfter()
	if limit == nil || on.fallback == nil || on.bundle != a.holding.Get().bundle || ailing.since.IsZero() ||
		!ailing.hopeless && time.Since(ailing.since) < limit.AsDuration() {
		return
	}
	a.log.Warn("going back to the previous bundle: the change is unhealthy, and no server can be reached")
	back := &pb.Bundle{Epoch: on.bundle.GetEpoch(), Serial: on.bundle.GetSerial(), Parts: on.fallback.bundle.GetParts()}
	a.holding.Set(newHolding(back, on.fallback.spec, on.fallback.certificates))
}
