package assets

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/yamltext"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

var unsafeInName = regexp.MustCompile(`[^a-z0-9.]+`)

// addManifests writes an object a file. kubectl applies files by name, so the names put namespaces
// and CRDs first.
func addManifests(out *folder, target *render.Target) error {
	spec, err := render.Addons(target)
	if err != nil {
		return err
	}
	for _, addon := range spec.GetApplier().GetAddons() {
		taken := map[string]int{}
		for _, object := range addon.GetObjects() {
			var head metav1.PartialObjectMetadata
			if err := json.Unmarshal(object, &head); err != nil {
				return fmt.Errorf("read an object of the addon %s: %w", addon.GetName(), err)
			}
			text := yamltext.FromJSON(object)
			name := fmt.Sprintf("%.200s", unsafeInName.ReplaceAllString(strings.ToLower(head.Kind+"-"+head.Name), "-"))
			if bundle.HoldsOthers(head.GroupVersionKind().GroupKind().String()) {
				name = "0-" + name
			}
			if taken[name]++; taken[name] > 1 {
				name = fmt.Sprintf("%s_%d", name, taken[name])
			}
			out.add(entry{path: "manifests/" + addon.GetName() + "/" + name + ".yaml", content: text, mode: 0o600})
		}
	}
	return nil
}
