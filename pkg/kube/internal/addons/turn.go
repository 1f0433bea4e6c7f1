package addons

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// waitsItsTurn reports whether an item that is due must not be applied yet, because of a dependency or a proxy.
// While a node's proxy restarts, its rules for Services stand still, and it would send queries to pods of CoreDNS that a
// rollout has removed. No other addon waits for that unasked, since it could be what the proxies need.
func (w *worker) waitsItsTurn(ctx context.Context, it *item) bool {
	if it.waitsFor = ""; w.waitsForDependency(it) {
		return true
	}
	if it.addon != config.CoreDNSSwitch || !it.is(kindDeployment) || it.record != (record{}) {
		return false
	}
	if proxy := w.manager.restartingProxy(); proxy != "" && w.removesPods(ctx, it) {
		it.waitsFor, it.retry = "the rollout of "+proxy, retry{}
	}
	return it.waitsFor != ""
}

// removesPods reports whether applying a Deployment would take away pods that serve. It leaves errors for that apply to report.
func (w *worker) removesPods(ctx context.Context, it *item) bool {
	var live, next appsv1.Deployment
	at := func(request *rest.Request) *rest.Request {
		return request.Namespace(it.live().Namespace).Resource(it.resource.Resource).Name(it.ref.Name)
	}
	if at(w.client.Apps.Get()).Do(ctx).Into(&live) != nil || live.Status.AvailableReplicas == 0 {
		return false
	}
	err := at(w.client.Apps.Patch(types.ApplyPatchType)).Param("dryRun", metav1.DryRunAll).Param("fieldManager", conn.FieldManager).
		Param("force", "true").Body(it.body).Do(ctx).Into(&next)
	return err == nil &&
		(!equality.Semantic.DeepEqual(live.Spec.Template, next.Spec.Template) || ptr.Deref(next.Spec.Replicas, 1) < live.Status.Replicas)
}

// restartingProxy names an addon that may serve Services, and whose rollout is about to begin or under way. It adds how that
// stands, since a gate quotes only the first addon that it waits for.
func (m *Manager) restartingProxy() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range []string{config.KubeProxySwitch, config.CNISwitch} {
		r := m.byName[name]
		if r != nil && r.spec != nil && (r.status == nil || r.status.GetState() == pb.AddonState_ADDON_STATE_PENDING || r.rolling) {
			return name + ": " + cmp.Or(r.status.GetMessage(), "not yet applied")
		}
	}
	return ""
}

// rolling reports whether a DaemonSet of the addon has yet to finish a rollout that replaces pods, which its first does not.
func (w *worker) rolling() bool {
	for _, it := range w.items[stageWorkloads] {
		rollout, judged := w.revision.rollouts[it.ref]
		if it.is(kindDaemonSet) && it.verdict.changed && (!judged || rollout.stage == rolloutUnderWay) {
			return true
		}
	}
	return false
}
