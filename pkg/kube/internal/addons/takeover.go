package addons

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// Another tool's object is taken over in place, so that Kubernetes itself replaces its pods by an ordinary rollout. Each step is
// one write to that object, which therefore tells any applier how far things have come.
const (
	// predecessorAnnotation holds the spec that the other tool had given an object. An object that has it is never deleted.
	predecessorAnnotation = "eyewall.io/predecessor"
	// custodian is the field manager of that annotation, which an apply under Eyewall's own name would remove.
	custodian = "eyewall-takeover"
)

var errSettingsFirst = errors.New("is taken over once its settings are applied")

func inherited(live metav1.Object) bool { return live.GetAnnotations()[predecessorAnnotation] != "" }

// foreign reports whether a live object is as another tool made it.
func foreign(live metav1.Object) bool {
	return !slices.ContainsFunc(live.GetManagedFields(), isOurs) || inherited(live) && live.GetLabels()[Label] == ""
}

// takeOver makes an object ready for an apply, and reports whether it is. After drift it may be another tool's again.
func (w *worker) takeOver(ctx context.Context, it *item) bool {
	if !w.revision.spec.GetTakesOver() || it.record != (record{}) && it.drift == "" {
		return true
	}
	err := w.inherit(ctx, it)
	switch _, refused := errors.AsType[obstacle](err); {
	case err == nil:
	case refused:
		it.fail(err, 0)
	case apierrors.IsConflict(err), errors.Is(err, errSettingsFirst):
		it.fail(err, retryForever)
	default:
		it.fail(explain(it.ref, err), w.plan.retryWindowFor(it.object, err))
	}
	return err == nil
}

func (w *worker) inherit(ctx context.Context, it *item) error {
	live, err := readWhole(ctx, w.client, it.resource, it.ref)
	if live == nil || !foreign(live) {
		return err
	}
	if _, err := (succession{w.client, w.plan}).review(ctx, it.object, live); err != nil {
		return err
	}
	workload := stageOf(it.kind.GroupKind()) == stageWorkloads
	if workload && slices.ContainsFunc(w.items[stageSettings], func(s *item) bool { return !s.shadowed && s.record == (record{}) }) {
		return errSettingsFirst
	}
	if !inherited(live) {
		if live, err = w.saveSpec(ctx, it, live); err != nil {
			return err
		}
	}
	if !workload {
		return nil
	}
	// An apply removes only fields that Eyewall owns, and would otherwise leave a mixture of two pods.
	ours := metav1.ManagedFieldsEntry{Manager: conn.FieldManager, Operation: metav1.ManagedFieldsOperationApply}
	moved := false
	err = reassign(live, ours, func(_ metav1.ManagedFieldsEntry, fields fieldSet) fieldSet {
		spec := fields.takeSpec()
		moved = moved || spec != nil
		return spec
	})
	if err != nil || !moved {
		return err
	}
	return replaceWhole(ctx, w.client, it.resource, live)
}

// saveSpec is an apply, since that also gives owners to the fields of an object that has none.
func (w *worker) saveSpec(ctx context.Context, it *item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	spec, err := json.Marshal(live.Object["spec"])
	if err != nil {
		return nil, err
	}
	note := &unstructured.Unstructured{}
	note.SetGroupVersionKind(it.kind)
	note.SetName(live.GetName())
	note.SetResourceVersion(live.GetResourceVersion())
	note.SetAnnotations(map[string]string{predecessorAnnotation: string(spec)})
	body, err := note.MarshalJSON()
	if err != nil {
		return nil, err
	}
	saved := &unstructured.Unstructured{}
	request := it.resource.At(w.client.Core.Patch(types.ApplyPatchType), live.GetNamespace()).Name(live.GetName())
	return saved, fetchJSON(ctx, request.Param("fieldManager", custodian).Body(body), &saved.Object)
}

// takeSpec removes and returns a workload's spec. The labels and annotations of its pods stay, since others may select by them.
func (s fieldSet) takeSpec() fieldSet {
	spec := s["f:spec"]
	if spec == nil {
		return nil
	}
	delete(s, "f:spec")
	if metadata := spec["f:template"]["f:metadata"]; metadata != nil {
		s["f:spec"] = fieldSet{"f:template": {"f:metadata": metadata}}
		if delete(spec["f:template"], "f:metadata"); len(spec["f:template"]) == 0 {
			delete(spec, "f:template")
		}
	}
	if len(spec) == 0 {
		return nil
	}
	return fieldSet{"f:spec": spec}
}

// reassign gives one manager the fields that take removes from each of the others. What was set through a subresource, such
// as an autoscaler's count, keeps its owner.
func reassign(
	live *unstructured.Unstructured, to metav1.ManagedFieldsEntry, take func(metav1.ManagedFieldsEntry, fieldSet) fieldSet,
) error {
	var entries []metav1.ManagedFieldsEntry
	var failure error
	keep := func(entry metav1.ManagedFieldsEntry, fields fieldSet) {
		if len(fields) > 0 {
			data, err := json.Marshal(fields)
			entry.FieldsV1 = &metav1.FieldsV1{}
			failure, entries = errors.Join(failure, err, entry.FieldsV1.UnmarshalJSON(data)), append(entries, entry)
		}
	}
	taken := fieldSet{}
	for _, entry := range live.GetManagedFields() {
		switch fields := fieldsOf(entry); {
		case entry.Subresource != "":
			entries = append(entries, entry)
		case entry.Manager == to.Manager && entry.Operation == to.Operation:
			taken.add(fields)
		default:
			taken.add(take(entry, fields))
			keep(entry, fields)
		}
	}
	to.APIVersion, to.FieldsType, to.Time = live.GetAPIVersion(), "FieldsV1", new(metav1.Now())
	keep(to, taken)
	live.SetManagedFields(entries)
	return failure
}

// readWhole returns nil if there is no such object, or on failure.
func readWhole(ctx context.Context, client *conn.Client, resource conn.Resource, ref inventory.Ref) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	err := fetchJSON(ctx, resource.At(client.Core.Get(), resource.Namespace(ref.Namespace)).Name(ref.Name), &live.Object)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	if err != nil {
		return nil, err
	}
	return live, nil
}

// replaceWhole is refused with a conflict if the object has changed since it was read.
func replaceWhole(ctx context.Context, client *conn.Client, resource conn.Resource, live *unstructured.Unstructured) error {
	body, err := live.MarshalJSON()
	if err != nil {
		return err
	}
	request := resource.At(client.Core.Put(), live.GetNamespace()).Name(live.GetName()).Param("fieldManager", custodian)
	return fetchJSON(ctx, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}
