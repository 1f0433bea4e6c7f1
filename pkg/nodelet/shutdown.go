package nodelet

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// unsetPeriod is for a kubelet with no period of its own. It is what systemd would have given the containers.
	unsetPeriod = 90 * time.Second
	// apiServerPoll is added to etcd's stop at a shutdown.
	apiServerPoll = 200 * time.Millisecond
)

// A stage is the containers that stop together.
type stage int

const (
	workloadStage stage = iota
	// systemStage has what workloads may need as they stop. The apiserver serves for three seconds more, which
	// lets the scheduler give up its lease.
	systemStage
	etcdStage
)

func runs(c cri.Container, staticPod, node string) bool {
	return c.Namespace == metav1.NamespaceSystem && c.Pod == staticPod+"-"+node
}

// due picks the containers that stop by a stage, and cuts their grace to its period.
func due(running []cri.Container, by stage, node string, periods grace.Periods) (picked []cri.Container) {
	for _, c := range running {
		at, limit := workloadStage, cmp.Or(periods.Ordinary, unsetPeriod)
		switch {
		case runs(c, bundle.Etcd, node):
			at, limit = etcdStage, cmp.Or(periods.Critical, grace.DefaultCritical)
		case runs(c, bundle.APIServer, node):
			// It hangs if etcd has lost its quorum, as when all the controllers go down together.
			at, limit = systemStage, cmp.Or(periods.Critical, grace.DefaultCritical)
		case c.Namespace == metav1.NamespaceSystem:
			at, limit = systemStage, cmp.Or(periods.Critical, unsetPeriod)
		}
		if c.Grace = min(c.Grace, limit); at <= by {
			picked = append(picked, c)
		}
	}
	return picked
}

// stopPods ends what the kubelet has left running, which is everything unless logind warned it. The
// init system would stop all at once, and the network with them. Call it once the kubelet has stopped.
func (m *machine) stopPods(ctx context.Context, periods grace.Periods) {
	runtime := m.runtime.Get()
	if runtime == nil {
		return
	}
	for by := workloadStage; by <= etcdStage; by++ {
		running, err := runtime.Running(ctx)
		if err != nil {
			m.log.Warn("the pods are left to the init system", "cause", err)
			return
		}
		containers, began := due(running, by, m.name, periods), time.Now()
		if err := runtime.Stop(ctx, containers); err != nil {
			m.log.Warn("some pods are left to the init system", "cause", err)
		} else if len(containers) > 0 {
			m.log.Info("stopped pods", "stage", [...]string{"workloads", "system", "etcd"}[by], "containers", len(containers),
				"took", time.Since(began).Round(time.Millisecond))
		}
	}
}

// serveEtcdHook answers etcd's preStop hook, from the first bundle that has one. Without an answer
// the kubelet stops etcd at once, so a failure here is no reason to end.
func (m *machine) serveEtcdHook(ctx context.Context) error {
	if _, err := m.started.Until(ctx, func(spec *pb.Spec) bool {
		return slices.ContainsFunc(spec.GetStaticPods(), func(pod *pb.StaticPod) bool {
			return pod.GetName() == bundle.Etcd && bytes.Contains(pod.GetManifest(), []byte(grace.HookPath))
		})
	}); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+grace.HookPath, func(_ http.ResponseWriter, r *http.Request) { m.awaitAPIServer(r.Context()) })
	server := &http.Server{
		Addr: net.JoinHostPort("127.0.0.1", strconv.Itoa(grace.HookPort)), Handler: routes,
		ReadHeaderTimeout: grace.DefaultCritical, IdleTimeout: grace.DefaultCritical,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); ctx.Err() == nil {
		m.log.Warn("at a shutdown, etcd may stop before the apiserver", "cause", err, "fix", "free that port, and restart nodelet")
	}
	return nil
}

// awaitAPIServer returns once none runs on this host. It gives up on one that nobody is stopping, as
// when etcd alone has failed its liveness probe.
func (m *machine) awaitAPIServer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, grace.DefaultCritical)
	defer cancel()
	for {
		running, _ := m.runtime.Get().Running(ctx)
		if !slices.ContainsFunc(running, func(c cri.Container) bool { return runs(c, bundle.APIServer, m.name) }) ||
			!watch.Sleep(ctx, apiServerPoll) {
			return
		}
	}
}

// drainsInstead reports whether the kubelet's graceful shutdown must be left off. It would come before
// the drain of --leave-on-shutdown, and end pods that are still in their Services, whatever their budgets.
// Periods that the user chose stay.
func (m *machine) drainsInstead(spec *pb.Spec) bool {
	return m.leaves && !spec.GetRequirements().GetController() && grace.IsDefault(spec.GetKubelet().GetConfig())
}
