package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// converge applies those of items that are new, changed or have drifted.
func (w *worker) converge(ctx context.Context, items []*item) {
	var suspects, outstanding []*item
	for _, it := range items {
		if w.stopped(ctx) {
			return
		}
		if time.Now().Before(it.retry.retryAt) || !w.locate(ctx, it) || !w.owns(it) {
			continue
		}
		switch {
		case it.record == (record{}) || it.retry.err != nil && !it.suspect:
			it.due = true
		case it.suspect && it.repairs.Tokens() >= 1:
			suspects = append(suspects, it)
		case it.suspect:
			continue
		}
		outstanding = append(outstanding, it)
	}
	inParallel(ctx, w, suspects, func(it *item) { w.inspect(ctx, it) })

	outstanding = slices.DeleteFunc(outstanding, func(it *item) bool { return !it.due || w.waitsItsTurn(ctx, it) })
	if len(outstanding) == 0 || w.stopped(ctx) {
		return
	}
	if err := w.manager.config.Inventory.Sync(ctx, w.client); err != nil {
		w.manager.wake.Raise()
		for _, it := range outstanding {
			it.retry.note(time.Now(), err, retryForever)
		}
		return
	}
	inParallel(ctx, w, outstanding, func(it *item) { w.apply(ctx, it) })
	// Waiting is a step of its own, so that all CRDs become established side by side.
	inParallel(ctx, w, outstanding, func(it *item) {
		if it.is(kindCRD) && !it.due {
			w.establish(ctx, it)
		}
	})
}

// owns settles which definition of an object is applied when there are several, so that they never
// fight. Repeating one exactly, as is common for a shared namespace, is no mistake.
func (w *worker) owns(it *item) bool {
	owner := w.plan.owner(it.ref, it.resource)
	// A plan without the item is newer than this worker, which is about to stop.
	if it.shadowed = owner != it.object; !it.shadowed {
		return true
	}
	it.record = record{}
	if owner == nil || owner.digest == it.digest {
		it.retry = retry{}
	} else {
		it.fail(fmt.Errorf("addon %s already defines it differently; keep one definition", owner.addon), 0)
	}
	return false
}

// inspect confirms a suspicion, because the event behind it may be older than the last apply.
func (w *worker) inspect(ctx context.Context, it *item) {
	live, err := w.endpoint(it).Get(ctx, it.ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		it.drift, it.due = "was deleted", true
	case err != nil:
		it.fail(explain(it.ref, err), retryWindow)
	case markOf(live) != it.record.mark:
		it.drift, it.due = describeDrift(it.record.mark, live), true
	case !it.due:
		it.suspect, it.drift, it.retry = false, "", retry{}
	}
}

func (w *worker) apply(ctx context.Context, it *item) {
	live, err := w.endpoint(it).Patch(ctx, it.ref.Name, types.ApplyPatchType, it.body, metav1.PatchOptions{
		FieldManager: conn.FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict,
	})
	switch {
	case err != nil && w.immutable(ctx, it, err):
		it.fail(explainImmutable(err), 0)
		return
	case err != nil:
		it.fail(explain(it.ref, err), w.plan.retryWindowFor(it.object, err))
		return
	case live.DeletionTimestamp != nil:
		it.fail(errors.New("is being deleted, and Eyewall makes it again once it is gone; if it stays, check its finalizers"), retryWindow)
		return
	}

	applied := record{digest: it.digest, mark: markOf(live)}
	if it.drift == "" && it.record != (record{}) && it.record != applied {
		it.drift = "was edited"
	}
	if it.drift != "" {
		it.repairs.Allow()
		w.manager.config.Repaired(it.live().String(), it.drift+"; applied again")
	}
	it.record, it.verdict, it.drift, it.suspect, it.due = applied, verdict{}, "", false, false
	if !it.is(kindCRD) {
		it.retry = retry{}
	}
}

// immutable reports whether an apply was refused only because of what the live object holds. The
// wording of such refusals varies by kind and version, so it asks whether a new object would do.
func (w *worker) immutable(ctx context.Context, it *item, refusal error) bool {
	if !apierrors.IsInvalid(refusal) {
		return false
	}
	err := it.resource.At(w.client.Core.Post(), it.live().Namespace).Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).
		Body(it.body).Do(ctx).Error()
	return apierrors.IsAlreadyExists(err) || err != nil && saysImmutable(refusal)
}

func (w *worker) endpoint(it *item) metadata.ResourceInterface {
	return w.client.Metadata.Resource(it.resource.GroupVersionResource).Namespace(it.live().Namespace)
}

func (it *item) fail(err error, window time.Duration) {
	it.retry.note(time.Now(), fmt.Errorf("%s: %w", it.live(), err), window)
}
