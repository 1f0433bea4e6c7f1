package render

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// userObjects returns the objects of each addon, in their namespaces. A disabled addon is read only for what it says of those.
func userObjects(addons []config.Addon) ([][]*unstructured.Unstructured, error) {
	objects := make([][]*unstructured.Unstructured, len(addons))
	anyNamespace := slices.ContainsFunc(addons, func(a config.Addon) bool { return a.Enable && a.Namespace != "" })
	for i, addon := range addons {
		if addon.Enable || anyNamespace {
			var err error
			if objects[i], err = addon.Objects(); err != nil {
				return nil, fmt.Errorf("render addon %s: %w", addon.Name, err)
			}
		}
	}
	if anyNamespace {
		assignNamespaces(addons, objects)
		addNamespaces(addons, objects)
	}
	return objects, nil
}

// userAddon encodes a user's objects. They stay unstructured, so that fields newer than this program survive.
func userAddon(c *config.Cluster, addon config.Addon, objects []*unstructured.Unstructured) (*pb.Addon, error) {
	var err error
	encoded := make([][]byte, len(objects))
	for i, object := range objects {
		dropServerFields(object)
		if addon.SystemTolerations && object.GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("DaemonSet") {
			err = addTolerations(object, systemTolerations(c))
		}
		if err == nil {
			encoded[i], err = json.Marshal(object.Object)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	rendered := &pb.Addon{Objects: encoded, DependsOn: addon.DependsOn, JudgeEveryKind: !lacks(c, everyKindJudged)}
	for _, rule := range addon.Ignore {
		rendered.Ignore = append(rendered.Ignore,
			&pb.IgnoreRule{Kind: rule.Kind, Namespace: rule.Namespace, Name: rule.Name, Fields: rule.Fields})
	}
	if addon.Rendered != nil {
		rendered.ChartRevision = addon.Rendered.Revision
	}
	return rendered, nil
}

// dropServerFields removes what generators and `kubectl get` leave in a manifest. An apply that
// carries a UID, a resource version or managed fields is refused.
func dropServerFields(object *unstructured.Unstructured) {
	unstructured.RemoveNestedField(object.Object, "status")
	unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "creationTimestamp")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
}

// addTolerations appends those that a DaemonSet does not have yet.
func addTolerations(daemonSet *unstructured.Unstructured, tolerations []corev1.Toleration) error {
	path := []string{"spec", "template", "spec", "tolerations"}
	field, _, err := unstructured.NestedFieldNoCopy(daemonSet.Object, path...)
	if err != nil {
		return err
	}
	list, isList := field.([]any)
	if field != nil && !isList {
		return fmt.Errorf("its tolerations are %T, not a list", field)
	}
	for _, toleration := range tolerations {
		doc, err := toDocument(toleration)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(list, func(held any) bool { return reflect.DeepEqual(held, doc) }) {
			list = append(list, doc)
		}
	}
	return unstructured.SetNestedSlice(daemonSet.Object, list, path...)
}
