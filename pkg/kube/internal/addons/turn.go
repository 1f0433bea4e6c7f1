package addons

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// waitsItsTurn reports whether an item that is due must not be applied yet. While a node's proxy restarts, its rules for
// Services stand still, and it would send queries to pods of CoreDNS that a rollout has removed. No other addon
// waits, since it could be what the proxies need.
func (w *worker) waitsItsTurn(ctx context.Context, it *item) bool {
	waited := it.waitsFor != ""
	it.waitsFor = ""
	if it.addon != config.CoreDNSSwitch || !it.is(kindDeployment) || it.record != (record{}) {
		return false
	}
	if proxy := w.manager.restartingProxy(); proxy != "" && (waited || w.changesSpec(ctx, it)) {
		it.waitsFor, it.retry = proxy, retry{}
	}
	return it.waitsFor != ""
}

// changesSpec reports whether the item exists, and an apply would change its spec. It leaves errors for that apply to report.
func (w *worker) changesSpec(ctx context.Context, it *item) bool {
	live, err := w.endpoint(it).Get(ctx, it.ref.Name, metav1.GetOptions{})
	if err != nil {
		return false
	}
	next, err := w.endpoint(it).Patch(ctx, it.ref.Name, types.ApplyPatchType, it.body, metav1.PatchOptions{
		FieldManager: conn.FieldManager, Force: new(true), DryRun: []string{metav1.DryRunAll},
	})
	return err == nil && next.Generation > live.Generation
}

// restartingProxy names an addon that may serve Services, and whose rollout is about to begin or under way.
func (m *Manager) restartingProxy() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range []string{config.KubeProxySwitch, config.CNISwitch} {
		r := m.byName[name]
		if r != nil && r.spec != nil && (r.status == nil || r.status.GetState() == pb.AddonState_ADDON_STATE_PENDING || r.rolling) {
			return name
		}
	}
	return ""
}

// rolling reports whether a DaemonSet of the addon has yet to finish a rollout.
func (w *worker) rolling() bool {
	for _, it := range w.items[stageWorkloads] {
		if it.is(kindDaemonSet) && it.verdict.missing != "" && w.revision.rollouts[it.ref].stage != rolloutOver {
			return true
		}
	}
	return false
}
