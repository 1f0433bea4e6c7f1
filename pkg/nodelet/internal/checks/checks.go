// Package checks proves a change on one host, end to end. Before the change it records what works, as
// a baseline. Afterwards all of that must work again, and nothing else is asked.
package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The checks, causes before their symptoms. A failure is reported as a component of this name.
const (
	// Leader is the round trip to controlplane-d.
	Leader = "leader"
	// Lease is the kubelet's heartbeat, through the address that its bundle gives.
	Lease = "lease"
	// Admission is whether a controller's own apiserver takes the writes of kubelets and of workloads.
	Admission = "admission"
	// Node is the conditions of the host's Node.
	Node = "node"
	// KubeletAPI is the apiserver's call to the kubelet.
	KubeletAPI = "kubelet-api"
	// Pods is the readiness of the host's pods, once its kubelet has restarted.
	Pods     = "pods"
	Services = "services"
	DNS      = "dns"
	// Workloads is whether the controller manager and the scheduler take on a new Deployment.
	Workloads = "workloads"
	// Soak is the time that the cluster file asks all the others to go on passing for.
	Soak = bundle.Soak
)

var inOrder = []string{Leader, Lease, Admission, Node, KubeletAPI, Pods, Services, DNS, Workloads}

// roundTimeout bounds one try of all the checks. It outlasts the leader's own wait for an apiserver, and grows on a slow host.
const roundTimeout = 3 * time.Second

// errFinal marks a failure that waiting will not mend.
var errFinal = errors.New("waiting will not mend it")

// Host is what the checks need of nodelet.
type Host struct {
	Root, Name string
	// KubeletAge returns how long the present kubelet has run.
	KubeletAge func() (age time.Duration, running bool)
	// CheckKubelet asks the leader to have an apiserver call the kubelet.
	CheckKubelet func(context.Context) (answered bool, err error)
	// Limit is what earlier rounds have shown of the host's speed. It may be nil.
	Limit *patience.Limit
	// Worked names the checks that passed before the last change, and Waiting is told why a baseline takes long. Only Baseline uses them.
	Worked  []string
	Waiting func(reason string)
	// OldAPIServer is how Baseline calls, as an admin, the one that another tool runs and the next bundle replaces. It may be nil.
	OldAPIServer *pb.Endpoint
}

func (h Host) kubeletStart() time.Time {
	age, _ := h.KubeletAge()
	return time.Now().Add(-age)
}

// prober runs checks under one bundle.
type prober struct {
	Host
	spec *pb.Spec
	// baseline is being filled in if recording is true. It is otherwise what the host is held to.
	baseline  *storage.Baseline
	recording bool
	// waitsForEviction is true if the change may put the Node under pressure.
	waitsForEviction bool
	// readyAgain holds the UIDs of the pods that the present kubelet has been seen to report as ready.
	readyAgain map[string]bool
	rehearsal  *kube.Rehearsal
	// scheduled is true once the rehearsal has shown all that it can.
	scheduled bool
}

// round runs some checks side by side, and returns the result of each.
func (p *prober) round(ctx context.Context, names []string) (results map[string]error) {
	if p.Limit == nil {
		p.Limit = &patience.Limit{}
	}
	// Each check has its own result.
	_ = p.Limit.Do(ctx, roundTimeout, func(ctx context.Context) error {
		results = p.together(ctx, names)
		return nil
	})
	return results
}

func (p *prober) together(ctx context.Context, names []string) map[string]error {
	deadline, _ := ctx.Deadline()
	kubeconfig := bundle.KubeletKubeconfig
	if order := p.spec.GetAdoption(); adoption.Before(order.GetStage(), adoption.Kubelets) {
		kubeconfig = takeover.KubeconfigOf(order.GetTool())
	}
	view, viewErr := kube.OpenNodeViewWith(p.Root, kubeconfig, p.Name, p.spec.GetKubelet().GetServer())
	if viewErr == nil {
		defer view.Close()
	}
	asKubelet := func(check func(context.Context, *kube.NodeView) error) func() error {
		return func() error {
			if viewErr != nil {
				return viewErr
			}
			return check(ctx, view)
		}
	}
	askLeader := sync.OnceValues(func() (bool, error) { return p.CheckKubelet(ctx) })
	checks := map[string]func() error{
		Leader: func() error {
			if answered, err := askLeader(); !answered {
				return fmt.Errorf("the host reaches no controlplane-d that leads: %w", err)
			}
			return nil
		},
		KubeletAPI: func() error { _, err := askLeader(); return err },
		Lease:      asKubelet(p.lease),
		Node:       asKubelet(p.node),
		Pods:       asKubelet(p.pods),
		Services:   asKubelet(services),
		DNS:        func() error { return dns(ctx, p.spec.GetKubelet()) },
		Admission:  func() error { return p.admission(ctx) },
		Workloads:  func() error { return p.workloads(ctx) },
	}
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		// A baseline from a newer release may name a check that this one lacks.
		if check := checks[name]; check != nil {
			running.Go(func() {
				if errs[i] = check(); errs[i] != nil && !time.Now().Before(deadline) {
					errs[i] = fmt.Errorf("%w: %w", &patience.TimeoutError{After: patience.For(ctx, roundTimeout)}, errs[i])
				}
			})
		}
	}
	running.Wait()
	results := map[string]error{}
	for i, name := range names {
		results[name] = errs[i]
	}
	return results
}

// ownAPIServer returns how a controller calls its own apiserver as an admin, or nil on a host that has none.
func ownAPIServer(spec *pb.Spec) *pb.Endpoint {
	probe := staticPod(spec, bundle.APIServer).GetProbe()
	address, err := url.Parse(probe.GetUrl())
	if probe == nil || err != nil {
		return nil
	}
	return &pb.Endpoint{Url: "https://" + address.Host, CaFile: probe.GetCaFile(), CertificateFile: render.ApplierClientFile}
}

func staticPod(spec *pb.Spec, name string) *pb.StaticPod {
	if i := slices.IndexFunc(spec.GetStaticPods(), func(pod *pb.StaticPod) bool { return pod.GetName() == name }); i >= 0 {
		return spec.GetStaticPods()[i]
	}
	return nil
}

func (p *prober) close(ctx context.Context) {
	if p.rehearsal != nil {
		p.rehearsal.Close(ctx)
		p.rehearsal = nil
	}
}

// admission goes to the host's own apiserver, since any other path may lead to one that has not changed.
func (p *prober) admission(ctx context.Context) error {
	own := cmp.Or(p.OldAPIServer, ownAPIServer(p.spec))
	view, err := kube.OpenNodeView(p.Root, p.Name, own.GetUrl())
	if err != nil {
		return err
	}
	defer view.Close()
	if err := view.TryRenewal(ctx); err != nil {
		return fmt.Errorf("the apiserver does not let a kubelet renew its Lease: %w", err)
	}
	rehearsal, err := kube.NewRehearsal(p.Root, own)
	if err != nil {
		return err
	}
	defer rehearsal.Close(ctx)
	return rehearsal.Admitted(ctx)
}

func (p *prober) workloads(ctx context.Context) error {
	if p.scheduled {
		return nil
	}
	if p.rehearsal == nil {
		rehearsal, err := kube.NewRehearsal(p.Root, ownAPIServer(p.spec))
		if err != nil {
			return err
		}
		p.rehearsal = rehearsal
	}
	if err := p.rehearsal.Scheduled(ctx); err != nil {
		return err
	}
	p.scheduled = true
	p.close(ctx)
	return nil
}
