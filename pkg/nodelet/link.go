package nodelet

import (
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These methods make the agent the uplink's Host.

func (a *agent) Held() uplink.Held {
	held := a.desired.Get()
	return uplink.Held{Bundle: held.bundle, Spec: held.spec, Certificates: held.certificates}
}

func (a *agent) Hold(held uplink.Held) {
	a.desired.Set(newDesiredState(held.Bundle, held.Spec, held.Certificates))
}

func (a *agent) Report() (*pb.Report, <-chan struct{}) { return a.report.Watch() }
