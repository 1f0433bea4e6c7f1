package addons

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// returnPatience is how long the other tool's pods are waited for once none of Eyewall's is left. One of them may never have worked.
const returnPatience = time.Minute

// mayInherit reports whether an addon is one that can have taken objects over. One that is being removed has no spec to say so.
func mayInherit(addon string) bool {
	return addon == config.CoreDNSSwitch || addon == config.KubeProxySwitch
}

// giveBack returns the inherited ones among some leftovers to what the other tool had made of them. It reports whether pruning must
// stop here, because pods that need the addon's settings may still run.
func (w *worker) giveBack(ctx context.Context, batch []*leftover) (hold bool) {
	for _, l := range batch {
		if l.inherited && !w.stopped(ctx) {
			l.err = w.restore(ctx, l)
			l.settled = l.err == nil
		}
		if l.err != nil && (l.inherited || mayInherit(w.revision.name) && removalStep(l.ref.GroupKind()) == removeWorkloads) {
			window := retryWindow
			if _, damaged := errors.AsType[obstacle](l.err); l.inherited && !damaged && !invalid(l.err) {
				window = retryForever
			}
			w.pruning.note(time.Now(), fmt.Errorf("remove Eyewall's %s: %w", l.ref, l.err), window)
			return true
		}
	}
	return w.stopped(ctx) && mayInherit(w.revision.name)
}

func (w *worker) restore(ctx context.Context, l *leftover) error {
	live, err := readWhole(ctx, w.client, l.resource, l.ref)
	if live == nil || !inherited(live) {
		return err
	}
	var spec map[string]any
	if json.Unmarshal([]byte(live.GetAnnotations()[predecessorAnnotation]), &spec) != nil {
		return obstaclef("its annotation %s is damaged; remove that to have the object deleted, or disable the component with --keep",
			predecessorAnnotation)
	}
	if stageOf(l.ref.GroupKind()) == stageWorkloads {
		if err := w.rollBack(ctx, l, live, spec); err != nil {
			return err
		}
	}
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", predecessorAnnotation)
	if err := w.release(ctx, l, live, spec); err != nil {
		return err
	}
	w.manager.config.Log.Info("gave an object back as it was before Eyewall took it over", "addon", w.revision.name, "object", l.ref.String())
	return nil
}

// rollBack returns nil once the pods are the other tool's again.
func (w *worker) rollBack(ctx context.Context, l *leftover, live *unstructured.Unstructured, spec map[string]any) error {
	if slices.ContainsFunc(live.GetManagedFields(), isOurs) {
		if w.revision.name == config.CoreDNSSwitch && w.manager.proxyMoves() {
			return errors.New("kube-proxy's pods are replaced first")
		}
		// The count and the pace stay Eyewall's until the end, since the other tool's may stop every pod at once, or none.
		current, _, _ := unstructured.NestedMap(live.Object, "spec")
		current["template"] = spec["template"]
		if err := w.release(ctx, l, live, current); err != nil {
			return err
		}
		return errors.New("its earlier pods are coming back")
	}
	it := newItem(&object{addon: w.revision.name, ref: l.ref, kind: live.GroupVersionKind()})
	it.resource = l.resource
	missing := w.judge(ctx, it).missing
	if missing == "" || allUpdated(live) && w.pruning.err != nil && time.Since(w.pruning.since) > returnPatience {
		return nil
	}
	return fmt.Errorf("its earlier pods are coming back: %s", missing)
}

// allUpdated reports whether every pod of a Deployment or a DaemonSet has the present template.
func allUpdated(live *unstructured.Unstructured) bool {
	count := func(field string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, "status", field)
		return n
	}
	return count("observedGeneration") >= live.GetGeneration() &&
		count("updatedReplicas") >= count("replicas") && count("updatedNumberScheduled") >= count("currentNumberScheduled")
}

// release writes a spec, and ends Eyewall's share in the object.
func (w *worker) release(ctx context.Context, l *leftover, live *unstructured.Unstructured, spec map[string]any) error {
	if spec != nil {
		live.Object["spec"] = spec
	}
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", Label)
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", givenAnnotation)
	// The fields keep an owner, or a second takeover could not remove them.
	heir := metav1.ManagedFieldsEntry{Manager: custodian, Operation: metav1.ManagedFieldsOperationUpdate}
	err := reassign(live, heir, func(entry metav1.ManagedFieldsEntry, fields fieldSet) fieldSet {
		if !isOurs(entry) {
			return nil
		}
		defer clear(fields)
		return maps.Clone(fields)
	})
	if err != nil {
		return err
	}
	return replaceWhole(ctx, w.client, l.resource, live)
}

// proxyMoves reports whether kube-proxy's pods are being replaced, either way. See waitsItsTurn.
func (m *Manager) proxyMoves() bool {
	if m.restartingProxy() != "" {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.byName[config.KubeProxySwitch]
	return r != nil && r.spec == nil
}
