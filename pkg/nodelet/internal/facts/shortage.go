package facts

import (
	"fmt"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// Shortage says what a static pod requests more of than the whole host has, or returns "". The kubelet
// never starts such a pod, and says so only in its log.
func Shortage(manifest []byte) string {
	var pod corev1.Pod
	if yaml.Unmarshal(manifest, &pod) != nil {
		return ""
	}
	has := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memory().GetTotalBytes()>>20)<<20, resource.BinarySI),
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		var wanted resource.Quantity
		for _, container := range pod.Spec.Containers {
			wanted.Add(container.Resources.Requests[name])
		}
		if total := has[name]; !total.IsZero() && wanted.Cmp(total) > 0 {
			return fmt.Sprintf("it requests %s of %s, and this host has %s; lower its resources.requests", &wanted, name, &total)
		}
	}
	return ""
}
