package chart

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// document is a part of the manifest.
type document struct {
	// source is the chart's file that it came from.
	source, text string
	objects      []*unstructured.Unstructured
}

// parse reads a text as the cluster will.
func (r *release) parse(source, text string) (document, error) {
	// A block of text at the end of a template has a line break after it, as it has when Helm installs it.
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	objects, err := config.Addon{Manifest: r.storable(text)}.Objects()
	if mistakes, ok := errors.AsType[config.Errors](err); ok {
		err = fmt.Errorf("in the output of %s: %w", source, mistakes[0])
	}
	return document{source, text, objects}, err
}

// readCRDs returns those in crds/ of the chart and its subcharts. Of two with one name Helm installs the first.
func (r *release) readCRDs() (documents []document, err error) {
	files, seen := r.chart.CRDObjects(), map[string]bool{}
	// Helm loads subcharts in no fixed order.
	slices.SortFunc(files, func(a, b helm.CRD) int {
		depth := func(c helm.CRD) int { return strings.Count(filepath.ToSlash(c.Filename), "/charts/") }
		return cmp.Or(cmp.Compare(depth(a), depth(b)), cmp.Compare(a.Filename, b.Filename))
	})
	for _, file := range files {
		parts := releaseutil.SplitManifests(string(file.File.Data))
		for _, key := range slices.SortedFunc(maps.Keys(parts), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) {
			d, err := r.parse(filepath.ToSlash(file.Filename), parts[key])
			if err != nil {
				return nil, err
			}
			if len(d.objects) > 0 && !seen[r.identify(d.objects[0])] {
				documents, seen[r.identify(d.objects[0])] = append(documents, d), true
			}
		}
	}
	return documents, nil
}

// assemble puts the output of the templates in Helm's order, with the hooks that Eyewall runs at the end.
func (r *release) assemble(files map[string]string) (documents []document, warnings []string, err error) {
	hooks, plain, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, nil, err
	}
	var dropped []string
	for _, hook := range hooks {
		forDelete := func(e helmrelease.HookEvent) bool {
			return e == helmrelease.HookPreDelete || e == helmrelease.HookPostDelete
		}
		if slices.ContainsFunc(hook.Events, func(e helmrelease.HookEvent) bool { return e != helmrelease.HookTest && !forDelete(e) }) {
			plain = append(plain, releaseutil.Manifest{Name: hook.Path, Content: hook.Manifest})
		} else if slices.ContainsFunc(hook.Events, forDelete) {
			dropped = append(dropped, hook.Kind+" "+hook.Name)
		}
	}
	if len(dropped) > 0 {
		warnings = append(warnings, "Eyewall runs no hooks on removal, so it leaves out "+strings.Join(dropped, ", ")+
			"; do their work yourself if you remove the addon")
	}
	documents = slices.Clone(r.crds)
	for _, part := range plain {
		d, err := r.parse(part.Name, part.Content)
		if err != nil {
			return nil, nil, err
		}
		documents = append(documents, d)
	}
	return documents, warnings, nil
}

func (r *release) join(documents []document) string {
	var b strings.Builder
	for _, d := range documents {
		if len(d.objects) > 0 {
			fmt.Fprintf(&b, "---\n# Source: %s\n%s", oneLine(d.source), d.text)
		}
	}
	return r.storable(b.String())
}

func (r *release) identify(object *unstructured.Unstructured) string {
	return object.GroupVersionKind().GroupKind().String() + " " + cmp.Or(object.GetNamespace(), r.namespace) + "/" + object.GetName()
}

// sameObjects ignores order, comments and spelling.
func sameObjects(a, b []*unstructured.Unstructured) bool {
	encode := func(objects []*unstructured.Unstructured) (texts []string) {
		for _, object := range objects {
			texts = append(texts, toJSON(object.Object))
		}
		slices.Sort(texts)
		return texts
	}
	return slices.Equal(encode(a), encode(b))
}

// toJSON is for values that have a JSON form.
func toJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
