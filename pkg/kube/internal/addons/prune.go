package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/admission"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// leftover is an object that the inventory lists for an addon which no longer has it.
type leftover struct {
	ref      inventory.Ref
	resource conn.Resource
	// settled says that the object is deleted, or is not Eyewall's to delete.
	settled bool
	// inherited says that it was taken over from another tool, and goes back to that in place of being deleted.
	inherited bool
	// lingering is the object, if its finalizers keep it after the delete.
	lingering *metav1.PartialObjectMetadata
	err       error
}

// The steps of pruning, in their order.
const (
	// removeAdmission is first, since nothing can refuse it, and it could refuse all the rest.
	removeAdmission = iota
	// removeCustom comes while the controllers, conversion webhooks and extension servers of such objects still run.
	removeCustom
	removeAPIServices
	removeWorkloads
	removeSettings
	removalSteps
)

// prune deletes the addon's leftovers and then drops them from the inventory.
func (w *worker) prune(ctx context.Context) {
	if w.manifest.keep || w.stopped(ctx) || time.Now().Before(w.pruning.retryAt) {
		return
	}
	inv := w.manager.config.Inventory
	var leftovers []*leftover
	recorded, known := inv.Objects(w.revision.name)
	if !known {
		w.pruning.note(time.Now(), errors.New("waiting for the inventory"), retryForever)
		return
	}
	for _, ref := range recorded {
		if !w.manifest.refs[ref] {
			leftovers = append(leftovers, &leftover{ref: ref})
		}
	}
	if len(leftovers) == 0 {
		w.pruning = retry{}
		w.revision.finalized.Store(true)
		return
	}
	if err := inv.Sync(ctx, w.client); err != nil {
		w.manager.wake.Raise()
		w.pruning.note(time.Now(), err, retryForever)
		return
	}

	doomed := w.sortLeftovers(ctx, leftovers)
	for step, batch := range doomed {
		inParallel(ctx, w, batch, func(l *leftover) {
			l.err = w.manager.deleteIfOurs(ctx, w.client, w.revision.name, l)
			l.settled = l.err == nil
		})
		if w.giveBack(ctx, batch) {
			return
		}
		if step != removeCustom {
			continue
		}
		w.deleteUnconverted(ctx, batch)
		if w.stopped(ctx) || w.holdForCustom(leftovers, len(doomed[removeWorkloads]) > 0) {
			return
		}
	}

	var failure error
	settled := map[inventory.Ref]bool{}
	for _, l := range leftovers {
		if l.settled {
			settled[l.ref] = true
		} else if l.err != nil && failure == nil {
			failure = fmt.Errorf("delete %s: %w", l.ref, explain(l.ref, l.err))
		}
	}
	limit := retryWindow
	if len(settled) > 0 {
		if err := inv.Forget(ctx, w.client, w.revision.name, settled); err != nil && failure == nil {
			failure, limit = err, retryForever
		}
	}
	if failure = cmp.Or(failure, ctx.Err()); failure != nil {
		w.pruning.note(time.Now(), failure, limit)
	} else {
		w.pruning = retry{}
	}
}

// sortLeftovers returns what there is to delete in each step, and settles the rest.
func (w *worker) sortLeftovers(ctx context.Context, leftovers []*leftover) (doomed [removalSteps][]*leftover) {
	for _, l := range leftovers {
		kind := l.ref.GroupKind()
		if l.settled = bundle.HoldsOthers(kind.String()) || bundle.HoldsData(kind.String(), ""); l.settled {
			continue
		}
		if l.resource, l.err = w.discovery.AnyVersion(ctx, kind); errors.Is(l.err, conn.ErrUnknownKind) {
			l.settled, l.err = true, nil
		} else if l.err == nil {
			step := removalStep(kind)
			doomed[step] = append(doomed[step], l)
		}
	}
	return doomed
}

func removalStep(kind schema.GroupKind) int {
	switch {
	case kind.Group == admission.Group:
		return removeAdmission
	case !builtIn(kind.Group):
		return removeCustom
	case kind.String() == kindAPIService:
		return removeAPIServices
	case stageOf(kind) == stageWorkloads:
		return removeWorkloads
	}
	return removeSettings
}

func (m *Manager) deleteIfOurs(ctx context.Context, client *conn.Client, addon string, l *leftover) error {
	namespace := l.resource.Namespace(l.ref.Namespace)
	endpoint := client.Metadata.Resource(l.resource.GroupVersionResource).Namespace(namespace)
	live, err := endpoint.Get(ctx, l.ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	// The plan is read after the object and the delete is tied to what was read, so an addon that
	// takes the object over meanwhile either shows in the plan or makes the delete fail.
	plan := m.plan.Load()
	if mayInherit(addon) && inherited(live) {
		l.inherited = plan.owner(l.ref, l.resource) == nil && !slices.Contains(plan.kept, addon)
		return nil
	}
	if !plan.mayDelete(l.ref, l.resource, live) {
		return nil
	}
	if len(live.Finalizers) > 0 {
		l.lingering = live
	}
	if live.DeletionTimestamp != nil {
		return nil
	}
	err = endpoint.Delete(ctx, l.ref.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	m.config.Log.Info("deleted an object that its addon no longer has", "addon", addon, "object", l.ref.String())
	return nil
}

// mayDelete reports whether a leftover is still Eyewall's, wanted by no addon and not marked to stay.
// Its label may name another addon: the one that it moved from, if it was never applied since.
func (p *plan) mayDelete(ref inventory.Ref, resource conn.Resource, live *metav1.PartialObjectMetadata) bool {
	addon := live.Labels[Label]
	return addon != "" && ourEntry(live) != nil && !slices.Contains(p.kept, addon) && p.owner(ref, resource) == nil &&
		!bundle.HoldsData(ref.GroupKind().String(), live.Annotations[bundle.ResourcePolicy])
}
