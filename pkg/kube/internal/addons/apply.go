package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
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
		it.suspect = it.suspect || it.fields.resumes(time.Now(), it.due)
		switch {
		case it.record == (record{}) || it.retry.err != nil && !it.suspect:
			it.due = true
		case it.suspect && it.repairs.Tokens() >= 1 && it.fields.mayLook(time.Now()):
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
	var found mark
	switch {
	case apierrors.IsNotFound(err):
		it.drift = "was deleted"
	case err != nil:
		it.fail(explain(it.ref, err), w.plan.retryWindowFor(it.object, err))
		return
	default:
		if found = markOf(live); found.autoscaled != it.record.mark.autoscaled && !it.hasCount() {
			it.record.mark.autoscaled = found.autoscaled
		}
		if found == it.record.mark {
			if it.fields.settle(); !it.due {
				it.suspect, it.drift, it.retry = false, "", retry{}
			}
			return
		}
		it.drift = describeDrift(it.record.mark, live)
	}
	if paused := it.fields.lose(time.Now(), lossOf(it.record.mark, found)); paused && !it.due {
		it.suspect, it.drift, it.retry = false, "", retry{}
	} else {
		it.due = true
	}
}

func (w *worker) apply(ctx context.Context, it *item) {
	if !w.takeOver(ctx, it) {
		return
	}
	sent, err := w.deliver(ctx, it)
	live := sent.live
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
		if !sent.yielded || len(sent.changed) > 0 {
			w.manager.config.Repaired(w.revision.name, it.live().String(), it.drift+"; applied again")
			it.fields.repaired(time.Now(), sent.changed, sent.writers)
		}
	}
	it.fields.settle()
	it.record, it.verdict, it.drift, it.suspect, it.due = applied, verdict{}, "", false, false
	if !it.is(kindCRD) {
		it.retry = retry{}
	}
}

// pinnedAttempts is how often an apply is tied to the version of the object that it was fitted to. The last is not, so
// that a busy writer cannot keep it out.
const pinnedAttempts = 4

// delivery is what came of an apply.
type delivery struct {
	live *metav1.PartialObjectMetadata
	// yielded says that some field was left to others.
	yielded bool
	// changed are the fields that the apply changed, and writers those who had set them. Both are known only if the object was read first.
	changed []fieldpath.Path
	writers string
}

// deliver applies the object, but for the fields that are left to others.
func (w *worker) deliver(ctx context.Context, it *item) (delivery, error) {
	earlier, known := w.revision.applied[it.ref]
	for attempt := 0; ; attempt++ {
		f, err := newFitting(w.client, w.plan, it.object, it.resource, w.revision.spec.GetIgnore())
		if err != nil {
			return delivery{}, err
		}
		f.proven, f.revised = it.record != (record{}), it.record == (record{}) && known && earlier.digest != it.digest
		if f.mayYield() || it.drift != "" {
			if err := f.read(ctx); err != nil {
				return delivery{}, err
			}
		}
		body, err := f.fit(ctx, attempt < pinnedAttempts)
		if err != nil {
			return delivery{}, err
		}
		sent, err := w.patchAndCompare(ctx, it, body, f.live)
		if sent.yielded = f.yielded; !apierrors.IsConflict(err) || attempt == pinnedAttempts || w.stopped(ctx) {
			return sent, err
		}
	}
}

// patchAndCompare asks for the whole object only if there is an earlier one to compare it with.
func (w *worker) patchAndCompare(ctx context.Context, it *item, body []byte, before *unstructured.Unstructured) (sent delivery, err error) {
	options := metav1.PatchOptions{FieldManager: conn.FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict}
	if before == nil {
		sent.live, err = w.endpoint(it).Patch(ctx, it.ref.Name, types.ApplyPatchType, body, options)
		return sent, err
	}
	var after map[string]any
	request := it.resource.At(w.client.Core.Patch(types.ApplyPatchType), it.live().Namespace).Name(it.ref.Name).Body(body).
		Param("fieldManager", options.FieldManager).Param("force", "true").Param("fieldValidation", options.FieldValidation)
	if err := fetchJSON(ctx, request, &after, &sent.live); err != nil {
		return sent, err
	}
	sent.changed = slices.DeleteFunc(fieldpath.Differences(before.Object, after), changesByItself)
	sent.writers = writersOf(before, sent.changed)
	return sent, nil
}

// fetchJSON decodes the answer to a request into each of its targets.
func fetchJSON(ctx context.Context, request *rest.Request, targets ...any) error {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Error has had its error.
	for _, target := range targets {
		if json.Unmarshal(body, target) != nil {
			return errors.New("the apiserver's answer is not the JSON of an object")
		}
	}
	return nil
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
