package addons

import (
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
)

// givenToHPA stands in givenAnnotation for a count that is left alone only while a HorizontalPodAutoscaler has the workload.
const givenToHPA = "hpa"

func replicasPath() fieldpath.Path { return fieldpath.Path{{Name: "spec"}, {Name: "replicas"}} }

// hasCount reports whether the manifest gives the object a replica count.
func (o *object) hasCount() bool {
	var content map[string]any
	_ = json.Unmarshal(o.body, &content) // parseObject has encoded it.
	_, found := replicasPath().Get(content)
	return found
}

// autoscaled reports whether a program has set the replica count through the scale subresource, as every autoscaler does.
func autoscaled(entries []metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "scale" && !byHand(entry.Manager)
	})
}

// leaveCount leaves the replica count to an autoscaler that has set it, and returns what givenAnnotation must then say. That of a
// HorizontalPodAutoscaler stays for as long as it does. No object shows whether another is still at work, so its count
// stays until the manifest changes its own.
func (f *fitting) leaveCount(ctx context.Context) (given []string, err error) {
	current, _ := replicasPath().Get(f.live.Object)
	// Kubernetes records no writer for a scaling to zero.
	scaled, zero := autoscaled(f.live.GetManagedFields()), current == int64(0)
	if !f.counted || !scaled && !zero {
		return nil, nil
	}
	count, _ := replicasPath().Get(f.want.Object)
	digest, before := digestOfField(replicasPath(), count), f.givenBefore()
	switch hpa, err := f.findHPA(ctx); {
	case err != nil:
		return nil, fmt.Errorf("look for its HorizontalPodAutoscaler: %w", err)
	case hpa != nil && (scaled || scalesToZero(hpa)):
		digest = givenToHPA
	case !scaled, len(before) > 0 && !slices.Contains(before, digest), len(before) == 0 && f.revised:
		return nil, nil
	}
	f.leave(replicasPath())
	return []string{digest}, nil
}

// scalesToZero takes one that has a controller to do so, since KEDA's leave that step to KEDA.
func scalesToZero(hpa *autoscalingv1.HorizontalPodAutoscaler) bool {
	return ptr.Deref(hpa.Spec.MinReplicas, 1) == 0 || metav1.GetControllerOf(hpa) != nil
}

// findHPA returns nil if none has the workload.
func (f *fitting) findHPA(ctx context.Context) (*autoscalingv1.HorizontalPodAutoscaler, error) {
	if !f.resource.Namespaced {
		return nil, nil
	}
	resource := conn.Resource{Namespaced: true}
	resource.GroupVersionResource = autoscalingv1.SchemeGroupVersion.WithResource("horizontalpodautoscalers")
	var list autoscalingv1.HorizontalPodAutoscalerList
	if err := fetchJSON(ctx, resource.At(f.client.Core.Get(), f.namespace()), &list); err != nil {
		return nil, err
	}
	for _, hpa := range list.Items {
		ref := inventory.Ref{Group: resource.Group, Kind: "HorizontalPodAutoscaler", Namespace: hpa.Namespace, Name: hpa.Name}
		// One that has left the addon is pruned only after this apply.
		doomed := hpa.Labels[Label] == f.object.addon && len(hpa.OwnerReferences) == 0 && f.plan.owner(ref, resource) == nil
		if target := hpa.Spec.ScaleTargetRef; target.Kind == f.object.ref.Kind && target.Name == f.object.ref.Name && !doomed {
			return &hpa, nil
		}
	}
	return nil, nil
}
