package tfvars

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// releaseTag also matches a vendor's suffix, as in v1.34.3-fips.
var releaseTag = regexp.MustCompile(`:(v1\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)(?:[-_][\w.-]*)?(?:@.*)?$`)

// version writes and returns the Kubernetes version: that of an image, or else the fallback, or else the module's release.
func (im *importer) version(fallback string) string {
	const field, option = "kubernetesVersion", "--kubernetes-version"
	if fallback != "" {
		fallback = "v" + strings.TrimPrefix(fallback, "v")
	}
	for _, key := range []string{"kube_apiserver", "kube_controller_manager", "kube_scheduler", "kube_proxy"} {
		m := releaseTag.FindStringSubmatch(document.Scalar(im.get("container_images"), key))
		if m == nil {
			continue
		}
		if fallback != "" && fallback != m[1] {
			im.notef("%s: is not used, because container_images.%s names %s", option, key, m[1])
		}
		im.put(field, "container_images."+key, document.String(m[1]))
		return m[1]
	}
	switch {
	case fallback == "" && im.release != "":
		im.put(field, "source", document.String(im.release))
		return im.release
	case fallback == "" && im.platform != bootstrap:
		im.errorf(0, option, "is required, because the module's source has no ?ref= that names a release; pass one such as v1.37.2")
	case fallback == "":
		im.errorf(0, option, "is required, because no image in container_images names the version; pass one such as v1.37.2")
	}
	im.put(field, option, document.String(fallback))
	return fallback
}

// images writes overrides, but not for the upstream images of version: those would hold the
// cluster back when its version changes.
func (im *importer) images(version string) {
	for key := range document.Pairs(im.lookup("container_images", yaml.MappingNode)) {
		name, variable := strings.ReplaceAll(key.Value, "_", "-"), document.Child("container_images", key.Value)
		if !slices.Contains(config.ImageNames(), name) {
			im.notef("%s: has no counterpart in a cluster file", variable)
			continue
		}
		switch ref := im.text(variable); {
		case ref == "" || ref == "registry.k8s.io/"+name+":"+version:
		case name == "flannel-cni" && strings.Contains(ref, "poseidon/flannel-cni"):
			im.notef("%s: is left out, because Eyewall installs flannel's own CNI plugin, whose image works differently", variable)
		default:
			im.put("images.overrides."+name, variable, document.String(ref))
		}
	}
	if document.Get(im.out, "images") != nil {
		im.notef("container_images: images.overrides keeps your images; " +
			"remove those that you did not choose, to get the versions that Eyewall's manifests are written for")
	}
}
