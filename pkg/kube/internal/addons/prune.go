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

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// leftover is an object that the inventory lists for an addon which no longer has it.
type leftover struct {
	ref      inventory.Ref
	resource conn.Resource
	// settled says that the object is deleted, or is not Eyewall's to delete.
	settled bool
	err     error
}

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
		return
	}
	if err := inv.Sync(ctx, w.client); err != nil {
		w.manager.wake.Raise()
		w.pruning.note(time.Now(), err, retryForever)
		return
	}

	// Stages run backwards, so that a webhook is gone before the pods that answer for it.
	var doomed [stages][]*leftover
	for _, l := range leftovers {
		s := stageOf(l.ref.GroupKind())
		if s == stageFoundations {
			l.settled = true
		} else if l.resource, l.err = w.discovery.AnyVersion(ctx, l.ref.GroupKind()); l.err == nil {
			doomed[s] = append(doomed[s], l)
		} else if errors.Is(l.err, conn.ErrUnknownKind) {
			l.settled, l.err = true, nil
		}
	}
	for _, batch := range slices.Backward(doomed[:]) {
		inParallel(ctx, w, batch, func(l *leftover) {
			l.err = w.deleteIfOurs(ctx, l)
			l.settled = l.err == nil
		})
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

func (w *worker) deleteIfOurs(ctx context.Context, l *leftover) error {
	namespace := l.resource.Namespace(l.ref.Namespace)
	endpoint := w.client.Metadata.Resource(l.resource.GroupVersionResource).Namespace(namespace)
	live, err := endpoint.Get(ctx, l.ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	// The plan is read after the object and the delete is tied to what was read, so an addon that
	// takes the object over meanwhile either shows in the plan or makes the delete fail.
	if !w.manager.plan.Load().mayDelete(l.ref, l.resource, live) {
		return nil
	}
	err = endpoint.Delete(ctx, l.ref.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	w.manager.config.Log.Info("deleted an object that its addon no longer has", "addon", w.revision.name, "object", l.ref.String())
	return nil
}

// mayDelete reports whether a leftover is still Eyewall's and wanted by no addon. Its label may name
// another addon: the one that it moved from, if it was never applied since.
func (p *plan) mayDelete(ref inventory.Ref, resource conn.Resource, live *metav1.PartialObjectMetadata) bool {
	addon := live.Labels[Label]
	return addon != "" && ourEntry(live) != nil && !slices.Contains(p.kept, addon) && p.owner(ref, resource) == nil
}
