package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// object is a pointer to one of Kubernetes' types.
type object[T any] interface {
	*T
	runtime.Object
}

// tune gives a workload's first container the user's resources, and then patches the workload.
func tune[T any, P object[T]](user config.Tuning, workload P) error {
	resources := &podSpecOf(workload).Containers[0].Resources
	resources.Limits = maps.Clone(user.Resources.Limits)
	for name, limit := range resources.Limits {
		// Kubernetes refuses a request above its limit.
		if request := resources.Requests[name]; request.Cmp(limit) > 0 {
			resources.Requests[name] = limit
		}
	}
	maps.Copy(resources.Requests, user.Resources.Requests)
	return patch(user, workload)
}

// patch applies those of the user's patches that are for the object's kind.
func patch[T any, P object[T]](user config.Tuning, target P) error {
	kind := target.GetObjectKind().GroupVersionKind().Kind
	for i, text := range user.Patches {
		if err := patchOnce(target, kind, text); err != nil {
			return fmt.Errorf("apply patches[%d] to the %s: %w", i, kind, err)
		}
	}
	return nil
}

func patchOnce[T any, P object[T]](target P, kind string, text json.RawMessage) error {
	var header metav1.TypeMeta
	if err := json.Unmarshal(text, &header); err != nil || header.Kind != kind {
		return err
	}
	data, err := objectJSON(target)
	if err != nil {
		return err
	}
	if data, err = strategicpatch.StrategicMergePatch(data, text, target); err != nil {
		return err
	}
	patched := P(new(T))
	if err := json.Unmarshal(data, patched); err != nil {
		return err
	}
	if before, after := podSpecOf(target), podSpecOf(patched); before != nil {
		addedLast(after.Containers, before.Containers)
		addedLast(after.InitContainers, before.InitContainers)
	}
	*target = *patched
	return nil
}

// addedLast undoes the merge's order, which puts new containers first, where kubectl logs would take one for the main one.
func addedLast(containers, before []corev1.Container) {
	place := func(c corev1.Container) int {
		if i := slices.IndexFunc(before, func(old corev1.Container) bool { return old.Name == c.Name }); i >= 0 {
			return i
		}
		return len(before)
	}
	slices.SortStableFunc(containers, func(a, b corev1.Container) int { return place(a) - place(b) })
}

// podSpecOf returns nil for an object that has no pods.
func podSpecOf(workload runtime.Object) *corev1.PodSpec {
	switch w := workload.(type) {
	case *corev1.Pod:
		return &w.Spec
	case *appsv1.Deployment:
		return &w.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return &w.Spec.Template.Spec
	default:
		return nil
	}
}
