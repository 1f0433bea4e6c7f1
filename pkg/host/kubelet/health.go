package kubelet

import (
	"context"
	"fmt"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// healthTimeout is ample for an answer from memory, and grows for a kubelet that is slow.
const healthTimeout = 3 * time.Second

// Health is the state of the kubelet.
type Health struct {
	Healthy bool
	// Message says why it is not healthy.
	Message string
	// Restarts counts the starts after a crash since its Path or Hash last changed.
	Restarts int
	// Log holds its last error lines when it is not healthy.
	Log []string
	// PID is its process, while the wanted kubelet runs.
	PID int
}

// Health reports whether the kubelet of the given hash runs and answers on its health port.
func (s *Supervisor) Health(ctx context.Context, hash string) Health {
	s.mu.Lock()
	a, crashed := s.current, s.crashed
	running := a != nil && a.running
	var pid int
	if running {
		pid = a.pid
	}
	wanted := a != nil && a.process.Hash == hash && a.process.same(s.want)
	s.mu.Unlock()

	switch {
	case !wanted && running:
		return Health{Message: "the previous kubelet is still running"}
	case !wanted:
		return Health{Message: "the kubelet has not started yet"}
	}

	h := Health{Message: "the kubelet is not running", Restarts: a.restarts, PID: pid}
	if running {
		var err error
		if a.healthURL != "" {
			err = s.healthLimit.Do(ctx, healthTimeout, func(ctx context.Context) error {
				return probe.Get(ctx, "", &pb.Endpoint{Url: a.healthURL}, "/healthz")
			})
		}
		if err == nil {
			return Health{Healthy: true, Restarts: a.restarts, PID: pid}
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
