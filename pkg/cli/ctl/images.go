package ctl

import (
	"slices"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// appendUserImages adds, in sorted order, the images of static pods and enabled addons that the list lacks.
func appendUserImages(list []string, cluster *config.Cluster) ([]string, error) {
	var found []string
	for _, static := range cluster.StaticPods {
		pod, err := static.Pod()
		if err != nil {
			return nil, err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
		if err != nil {
			return nil, err
		}
		found = appendImagesIn(found, content)
	}
	for _, addon := range cluster.Addons {
		if !addon.Enable {
			continue
		}
		objects, err := addon.Objects()
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			// The defaults and examples of a schema run nothing.
			if object.GetKind() != "CustomResourceDefinition" {
				delete(object.Object, "status")
				found = appendImagesIn(found, object.Object)
			}
		}
	}
	slices.Sort(found)
	return append(list, slices.DeleteFunc(slices.Compact(found), func(image string) bool { return slices.Contains(list, image) })...), nil
}

// imagePaths says where the items of a pod's lists name an image.
var imagePaths = map[string][]string{
	"containers": {"image"}, "initContainers": {"image"}, "ephemeralContainers": {"image"}, "volumes": {"image", "reference"},
}

// appendImagesIn finds pods by their shape and at any depth, since each custom kind keeps its templates in a place of its own.
func appendImagesIn(images []string, value any) []string {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			images = appendImagesIn(images, item)
		}
	case map[string]any:
		for key, child := range value {
			images = appendImagesIn(images, child)
			items, _ := child.([]any)
			for _, item := range items {
				fields, _ := item.(map[string]any)
				image, _, _ := unstructured.NestedString(fields, imagePaths[key]...)
				// A policy has patterns in the same places.
				if _, err := reference.ParseNormalizedNamed(image); err == nil {
					images = append(images, image)
				}
			}
		}
	}
	return images
}
