package nodelet

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *agent) prober(tool string) takeover.Prober {
	return takeover.Prober{Root: a.Root, Tool: tool, Address: a.machine.addresses[0], Limit: &a.machine.oldLimit}
}

func (a *agent) survey(spec *pb.Spec, tool string, kubelet *takeover.Kubelet) takeover.Survey {
	s := takeover.Survey{Root: a.Root, Tool: tool, Name: a.self.Name, Controller: spec.GetRequirements().GetController(), Kubelet: kubelet}
	if runtime := a.runtime(); runtime != nil {
		s.RuntimeEndpoint = runtime.Endpoint()
	}
	return s
}

// lookout describes a host that nodelet only watches. It asks systemd no more often than an idle host is checked.
type lookout struct {
	spec   *pb.Spec
	looked time.Time
	status *pb.AdoptionStatus
}

func (l *lookout) review(ctx context.Context, a *agent, spec *pb.Spec) *pb.AdoptionStatus {
	if !watches(spec) {
		return nil
	}
	if spec == l.spec && time.Since(l.looked) < idleCheck {
		return l.status
	}
	status := &pb.AdoptionStatus{FileDigests: takeover.Digests(a.Root, spec.GetAdoption().GetFiles())}
	if a.machine != nil {
		kubelet := takeover.FindKubelet()
		for _, obstacle := range a.survey(spec, spec.GetAdoption().GetTool(), kubelet).Obstacles(ctx) {
			status.Obstacles = append(status.Obstacles, validText(obstacle))
		}
		if kubelet != nil {
			for _, arg := range kubelet.Args {
				status.KubeletArgs = append(status.KubeletArgs, validText(arg))
			}
		}
	}
	*l = lookout{spec, time.Now(), status}
	return status
}

func (a *agent) oldKubelet(ctx context.Context, tool string) process {
	kubelet := takeover.FindKubelet()
	fault := message(a.prober(tool).Kubelet(ctx, kubelet))
	p := process{
		ComponentStatus: &pb.ComponentStatus{Name: bundle.Kubelet, Healthy: fault == "", Message: fault},
		version:         tool + "'s kubelet", answers: fault == "",
	}
	if kubelet != nil {
		p.pid = kubelet.PID
	}
	return p
}

// oldControlPlane returns nothing unless the host has one that is still the old tool's. Gates and quorum rest on it meanwhile.
func (a *agent) oldControlPlane(ctx context.Context, spec *pb.Spec) []process {
	if !stageBefore(spec, adoption.ControlPlane) {
		return nil
	}
	tool, manifests := spec.GetAdoption().GetTool(), takeover.OldControlPlane(a.Root)
	if !spec.GetRequirements().GetController() && !slices.ContainsFunc(manifests, func(m takeover.Manifest) bool { return m.Path != "" }) {
		return nil
	}
	seen := make([]process, len(manifests))
	var probes sync.WaitGroup
	for i := range manifests {
		p := &seen[i]
		*p = process{ComponentStatus: &pb.ComponentStatus{Name: manifests[i].Pod.Name}, version: tool + "'s " + manifests[i].Pod.Name}
		probes.Go(func() {
			if a.machine != nil {
				a.lookAtOld(ctx, a.prober(tool), &manifests[i], p)
			}
			p.Healthy, p.answers = p.GetMessage() == "", p.GetMessage() == ""
		})
	}
	probes.Wait()
	return seen
}

func (a *agent) lookAtOld(ctx context.Context, prober takeover.Prober, m *takeover.Manifest, p *process) {
	if name := p.GetName(); !prober.IsUnit(name) {
		if m.Path == "" {
			p.Message = bundle.ManifestDir + " has no manifest of it"
			return
		}
		// With no hash, it matches only a pod that is not ours.
		pod := &pb.StaticPod{Name: name, PodName: name, Namespace: metav1.NamespaceSystem, Manifest: m.Text}
		running, err := a.runtime().PodHealth(ctx, a.self.Name, []*pb.StaticPod{pod})
		if err != nil {
			p.Message, p.awaitsRuntime = message(err), true
			return
		}
		h := running[name]
		p.Message, p.Restarts, p.Log = h.Message, uint32(h.Restarts), h.Log
		if p.exited, p.container, p.awaitsRuntime, p.image = h.Exited, h.Container, h.Starting, h.Image; !h.Healthy {
			return
		}
	}
	p.Message = message(prober.Component(ctx, m))
}

// anyKubeletAge is that of the old tool's kubelet while the host is being adopted and ours does not run.
func (a *agent) anyKubeletAge() (age time.Duration, running bool) {
	if age, running = a.machine.kubelet.Age(); running || a.markedTool() == "" {
		return age, running
	}
	if old := takeover.FindKubelet(); old != nil {
		return old.Age, true
	}
	return 0, false
}

// oldAPIServer returns how to call the one that a trial is about to replace. It returns nil for Typhoon's, whose certificate
// has no address of its host.
func (a *agent) oldAPIServer(before, next *pb.Spec) *pb.Endpoint {
	if before.GetAdoption().GetStage() != adoption.Kubelets || before.GetAdoption().GetTool() != adoption.Kubeadm ||
		next.GetTrial() == nil || staticPodOf(next, bundle.APIServer) == nil {
		return nil
	}
	return a.machine.ownAPIServer()
}

// asChecked lends a bundle that has no kubelet the DNS settings of a neighbour, which were read from the old kubelet's.
// With no server, the checks use the one in the old kubeconfig.
func asChecked(spec, neighbour *pb.Spec) *pb.Spec {
	if !watches(spec) {
		return spec
	}
	return &pb.Spec{
		Adoption: spec.GetAdoption(), Trial: spec.GetTrial(), Soak: spec.GetSoak(), Requirements: spec.GetRequirements(),
		Kubelet: &pb.Kubelet{Config: neighbour.GetKubelet().GetConfig(), Args: neighbour.GetKubelet().GetArgs()},
	}
}
