package render

import (
	"bytes"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// exemptSystem has the first of the addons, the core, label kube-system as privileged. kube-proxy, the pod networks and the mirrors
// of static pods all need that. If a user's addon defines the namespace, its labels are the user's to choose.
func exemptSystem(addons []*pb.Addon) error {
	if slices.ContainsFunc(addons, func(addon *pb.Addon) bool { return slices.ContainsFunc(addon.GetObjects(), isSystemNamespace) }) {
		return nil
	}
	namespace, err := objectJSON(&metav1.PartialObjectMetadata{
		TypeMeta:   typeMeta(corev1.SchemeGroupVersion, "Namespace"),
		ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, Labels: map[string]string{enforceLabel: "privileged"}},
	})
	addons[0].Objects = append(addons[0].Objects, namespace)
	return err
}

func isSystemNamespace(object []byte) bool {
	var head metav1.PartialObjectMetadata
	// The search spares megabytes of other objects from being decoded.
	return bytes.Contains(object, []byte(`"kind":"Namespace"`)) && json.Unmarshal(object, &head) == nil &&
		head.TypeMeta == typeMeta(corev1.SchemeGroupVersion, "Namespace") && head.Name == metav1.NamespaceSystem
}
