package nodelet

import (
	"cmp"
	"context"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// bootstrapPoll is added to a bring-up twice.
	bootstrapPoll = 50 * time.Millisecond
	// shortBackOff is how long a kubelet may have failed before starting anew is quicker than its next try.
	shortBackOff = 1500 * time.Millisecond
	// credentialWait lets the applier admit kubelets to an apiserver that has just turned ready. One that is refused
	// waits for longer than this before it asks again.
	credentialWait = 2 * time.Second
	// apiserverWait covers a first controller that has its images. After it the kubelet starts anyway, and says what is wrong.
	apiserverWait = 15 * time.Second
)

// runKubelet keeps a new host's kubelet from starting while it would have nothing to do but retry.
func (m *machine) runKubelet(ctx context.Context) error {
	for waited := time.Duration(0); waited < apiserverWait && kubelet.ClientCertificate() == nil; waited += bootstrapPoll {
		spec, err := m.started.Until(ctx, func(spec *pb.Spec) bool { return spec != nil })
		if err != nil || len(spec.GetStaticPods()) > 0 || spec.GetProxy() == nil {
			break
		}
		if m.proxy.Err() == nil {
			m.awaitCredential(ctx)
			break
		}
		if !watch.Sleep(ctx, bootstrapPoll) {
			break
		}
	}
	return m.kubelet.Run(ctx)
}

// awaitCredential returns when Kubernetes would take the kubelet's request for a certificate, or after credentialWait.
func (m *machine) awaitCredential(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, credentialWait)
	defer cancel()
	for kube.TryBootstrap(ctx, m.host.Root) != nil {
		if !watch.Sleep(ctx, 2*bootstrapPoll) {
			return
		}
	}
}

// cutBackOffs restarts a host's first kubelet when what it has been waiting for arrives: an apiserver,
// and then its certificate. By then it retries only every 5 to 30 seconds, and a start takes a third of one.
func (m *machine) cutBackOffs(ctx context.Context) error {
	var since time.Time
	began := time.Now()
	for served := false; kubelet.ClientCertificate() == nil; {
		age, running := m.kubelet.Age()
		if running && since.IsZero() {
			since = time.Now()
		}
		if !served && m.proxy.Err() == nil {
			if served = true; age > shortBackOff {
				if m.awaitCredential(ctx); ctx.Err() == nil && kubelet.ClientCertificate() == nil {
					m.restartIdleKubelet("an apiserver is ready")
				}
			}
		}
		// The poll adds a hundredth at most to a wait that is long already.
		if !watch.Sleep(ctx, min(max(bootstrapPoll, time.Since(cmp.Or(since, began))/100), idleCheck)) {
			return nil
		}
	}
	if age, _ := m.kubelet.Age(); !since.IsZero() && age > shortBackOff/2 {
		m.restartIdleKubelet("it has its certificate")
	}
	return nil
}

func (m *machine) restartIdleKubelet(why string) {
	if m.kubelets.slow.Load() {
		return
	}
	m.log.Info("restarting the kubelet to end its back-off", "cause", why)
	m.kubelet.Restart()
}
