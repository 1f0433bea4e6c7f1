package render

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/yamltext"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// staticPod turns pod into a manifest. Its hash annotation covers the pod and readOnce, the contents
// of files that the process reads only at start, so a change to either makes the kubelet replace it.
func staticPod(name string, pod *corev1.Pod, readOnce ...[]byte) (*pb.StaticPod, error) {
	data, err := objectJSON(pod)
	if err != nil {
		return nil, fmt.Errorf("render static pod %s: %w", name, err)
	}
	hash := fingerprint(append([][]byte{data}, readOnce...)...)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, bundle.SpecHashAnnotation, hash)
	if data, err = objectJSON(pod); err != nil {
		return nil, fmt.Errorf("render static pod %s: %w", name, err)
	}
	var images []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.ImagePullPolicy != corev1.PullNever {
			images = append(images, container.Image)
		}
	}
	return &pb.StaticPod{
		Images:    images,
		Name:      name,
		Manifest:  yamltext.FromJSON(data),
		Hash:      hash,
		Namespace: cmp.Or(pod.Namespace, metav1.NamespaceDefault),
		PodName:   pod.Name,
	}, nil
}

// userStaticPods renders those of the user's static pods that run in a pool.
func userStaticPods(c *config.Cluster, pool string) ([]*pb.StaticPod, error) {
	var rendered []*pb.StaticPod
	for _, user := range c.StaticPods {
		if len(user.Pools) > 0 && !slices.Contains(user.Pools, pool) {
			continue
		}
		pod, err := user.Pod()
		if err != nil {
			return nil, fmt.Errorf("render static pod %s: %w", user.Name, err)
		}
		manifest, err := staticPod(user.Name, pod)
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, manifest)
	}
	return rendered, nil
}
