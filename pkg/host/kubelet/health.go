package kubelet

import (
	"context"
	"fmt"

	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Health is the state of the kubelet.
type Health struct {
	Healthy bool
	// Message says why it is not healthy.
	Message string
	// Restarts counts the starts after a crash since its Path or Hash last changed.
	Restarts int
	// Log holds its last error lines when it is not healthy.
	Log []string
}

// Health reports whether the kubelet of the given hash runs and answers on its health port.
func (s *Supervisor) Health(ctx context.Context, hash string) Health {
	s.mu.Lock()
	a, crashed := s.current, s.crashed
	running := a != nil && a.running
	wanted := a != nil && a.process.Hash == hash && a.process.same(s.want)
	s.mu.Unlock()

	switch {
	case !wanted && running:
		return Health{Message: "the previous kubelet is still running"}
	case !wanted:
		return Health{Message: "the kubelet has not started yet"}
	}

	h := Health{Message: "the kubelet is not running", Restarts: a.restarts}
	if running {
		var err error
		if a.healthURL != "" {
			err = probe.Get(ctx, "", &pb.Endpoint{Url: a.healthURL}, "/healthz")
		}
		if err == nil {
			return Health{Healthy: true, Restarts: a.restarts}
		}
		h.Message = "the kubelet runs but is not healthy: " + err.Error()
	}
	h.Log = a.output.failures()
	// In a crash loop the last exit says more than the start that is under way.
	if crashed != nil && (!running || a.young()) {
		h.Message, h.Log = fmt.Sprintf("the kubelet failed (%v)", crashed.exit), crashed.output.failures()
		if cause := crashed.output.cause(); cause != "" {
			h.Message += ": " + cause
		}
	}
	return h
}
