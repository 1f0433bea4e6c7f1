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
// and CRDs first. A chart's hooks go apart, since applying them with the rest would run them all at once.
func addManifests(out *folder, target *render.Target) (notes []string, err error) {
	spec, err := render.Addons(target)
	if err != nil {
		return nil, err
	}
	for _, addon := range spec.GetApplier().GetAddons() {
		taken, hooks := map[string]int{}, 0
		for _, object := range addon.GetObjects() {
			var head metav1.PartialObjectMetadata
			if err := json.Unmarshal(object, &head); err != nil {
				return nil, fmt.Errorf("read an object of the addon %s: %w", addon.GetName(), err)
			}
			text := yamltext.FromJSON(object)
			name := fmt.Sprintf("%.200s", unsafeInName.ReplaceAllString(strings.ToLower(head.Kind+"-"+head.Name), "-"))
			if bundle.HoldsOthers(head.GroupVersionKind().GroupKind().String()) {
				name = "0-" + name
			}
			top := "manifests/"
			if _, hook := head.Annotations["helm.sh/hook"]; hook && addon.GetChartRevision() > 0 {
				top, hooks = "hooks/", hooks+1
			}
			name = top + addon.GetName() + "/" + name
			if taken[name]++; taken[name] > 1 {
				name = fmt.Sprintf("%s_%d", name, taken[name])
			}
			out.add(entry{path: name + ".yaml", content: text, mode: 0o600})
		}
		if hooks > 0 {
			notes = append(notes, fmt.Sprintf("the chart of %s has hooks, which are in hooks/%[1]s and not among its manifests: "+
				"apply each yourself, at the moment that its helm.sh/hook annotation names", addon.GetName()))
		}
		if needs := addon.GetDependsOn(); len(needs) > 0 {
			notes = append(notes, fmt.Sprintf("%s has dependsOn, which kubectl does not know: apply manifests/%[1]s after %s",
				addon.GetName(), strings.Join(needs, ", ")))
		}
		if len(addon.GetIgnore()) > 0 {
			notes = append(notes, addon.GetName()+" has ignore, which kubectl does not know: applying its manifests again resets those fields")
		}
	}
	return notes, nil
}
