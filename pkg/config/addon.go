package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/scope"
)

func (l *loader) loadAddons(c *Cluster) {
	reserved := []string{"eyewall", "coredns", "kube-proxy", "kubeProxy", "cni", "aggregation", "flannel", "cilium"}
	names, parts := map[string]string{}, make([][]addonPart, len(c.Addons))
	for i := range c.Addons {
		a, path := &c.Addons[i], document.Item("addons", i)
		if slices.Contains(reserved, a.Name) {
			l.rejectf(path+".name", "%s is the name of a built-in component; choose another, such as my-%s", shown(a.Name), strings.ToLower(a.Name))
		}
		l.checkName(path+".name", a.Name, names)
		if a.Namespace != "" && len(validation.IsDNS1123Label(a.Namespace)) > 0 {
			l.errorf(path+".namespace",
				`%s is not a valid namespace; use up to 63 lower-case letters, digits and "-", with a letter or digit at each end`, shown(a.Namespace))
		}
		l.checkIgnore(path, a)
		if parts[i] = l.surveyAddon(path, c, a); l.full() || !l.admitExpansion(path) {
			return
		}
	}
	// kubectl's library writes every alias out, so it starts only once all manifests are known to be within the limits.
	for i := range c.Addons {
		l.settleAddon(document.Item("addons", i), &c.Addons[i], parts[i])
	}
	l.checkDuplicates(c, parts)
}

// addonPart is what one source of an addon holds.
type addonPart struct {
	src source
	reading
}

// surveyAddon joins the addon's sources into its Manifest, clears them, and holds each to the limits.
func (l *loader) surveyAddon(path string, c *Cluster, a *Addon) (parts []addonPart) {
	before := len(l.errs)
	sources := l.addonSources(path, c, a)
	a.Manifest, a.Files, a.Chart, a.Kustomize = joinManifests(sources), nil, nil, ""
	if !l.admitAddonBytes(path, len(a.Manifest)) {
		return nil
	}
	reader, found := l.readerOf(a), 0
	for _, src := range sources {
		part := addonPart{src, reader.survey(src.text)}
		// What an object lacks may be no mistake to kubectl, so that is reported later, unless there is no end to it.
		if l.deferredErrors += len(part.errs); !part.parsed || l.deferredErrors >= maxErrors {
			l.addFrom(src, part.errs)
			part.errs, part.parsed = nil, false
		}
		if parts, found = append(parts, part), found+len(part.objects)+len(part.errs); l.full() || l.expandedBytes > maxExpandedSize {
			return nil
		}
	}
	// A generator that failed leaves an empty file, and applying that would prune the whole addon.
	if found == 0 && len(sources) > 0 && len(l.errs) == before {
		l.errorf(sources[0].path, noObjects)
	}
	return parts
}

const noObjects = "holds no objects; add some, or remove the addon"

// settleAddon reports what is wrong with the objects of an addon, and gives its Manifest the text that is stored.
func (l *loader) settleAddon(path string, a *Addon, parts []addonPart) {
	reader, sources := l.readerOf(a), make([]source, len(parts))
	before, objects, rewritten := len(l.errs), 0, false
	for i := range parts {
		part := &parts[i]
		if l.addonBytes > MaxAddonSize || l.full() {
			return
		}
		part.reading = reader.settle(part.reading)
		l.addFrom(part.src, part.errs)
		l.admitAddonBytes(path, len(part.text)-len(part.src.text))
		sources[i].text, objects, rewritten = part.text, objects+len(part.objects), rewritten || part.text != part.src.text
	}
	if rewritten {
		a.Manifest = joinManifests(sources)
		if objects == 0 && len(l.errs) == before {
			l.errorf(parts[0].src.path, noObjects)
		}
	}
}

func (l *loader) readerOf(a *Addon) *manifestReader {
	return &manifestReader{
		in: l.intakeOf(a.Name, a.Manifest), tolerable: a.SystemTolerations,
		keepValues: l.past || l.release.Renderer() < kubectlValues, met: map[digest]bool{},
	}
}

func (l *loader) admitAddonBytes(path string, size int) bool {
	if l.addonBytes += size; l.addonBytes > MaxAddonSize {
		l.errorf(path, "takes the addons past %d MiB in all; install the largest by other means", MaxAddonSize>>20)
	}
	return l.addonBytes <= MaxAddonSize
}

func (l *loader) addonSources(path string, c *Cluster, a *Addon) []source {
	if a.Chart != nil {
		return l.chartSource(path, c, a)
	}
	has := map[string]bool{"manifest": a.Manifest != "", "files": len(a.Files) > 0, "chart": false, "kustomize": a.Kustomize != ""}
	var given []string
	for _, key := range []string{"manifest", "files", "chart", "kustomize"} {
		if !l.readable(path + "." + key) {
			return nil
		}
		if has[key] {
			given = append(given, key)
		}
	}
	switch {
	case len(given) == 0:
		l.errorf(path, "has no manifest; give manifest, files, chart or kustomize")
	case len(given) > 1:
		l.errorf(path+"."+given[1], "cannot be combined with %s; keep one", given[0])
	case has["manifest"]:
		return []source{{text: document.Normalize(a.Manifest), path: path + ".manifest"}}
	case a.Rendered != nil:
		l.errorf(path+".rendered", "says that the objects came from a chart, and cannot be combined with %s; remove it", given[0])
	case has["files"]:
		return l.fileSources(path+".files", a.Files)
	default:
		return l.kustomizeSource(path+".kustomize", a.Kustomize)
	}
	return nil
}

func (l *loader) kustomizeSource(path, dir string) []source {
	if l.opts.Generators.Kustomize == nil {
		l.errorf(path, "only ctl builds kustomizations; put it in a file for `ctl apply -f`, "+
			"or give the output of `ctl config validate -f FILE -o yaml`, which has its objects inline")
		return nil
	}
	manifest, err := l.opts.Generators.Kustomize(beside(l.file, dir))
	if err != nil {
		l.errorf(path, "cannot build %s: %v; name a folder that `kubectl kustomize` builds, relative to the cluster file", shown(dir), err)
		return nil
	}
	return []source{{text: document.Normalize(manifest), path: path}}
}

// checkDuplicates comes once all addons are read, since any of them may define a kind that another uses.
func (l *loader) checkDuplicates(c *Cluster, parts [][]addonPart) {
	kinds := scope.Kinds{}
	for _, part := range slices.Concat(parts...) {
		maps.Copy(kinds, part.kinds)
	}
	type owner struct {
		addon *Addon
		// plain is false while the addon has the name only for hooks.
		plain bool
	}
	enabledOwners := map[objectID]owner{}
	for i := range c.Addons {
		// A disabled addon may repeat the objects of the one that stands in for it.
		a, owners := &c.Addons[i], enabledOwners
		if !a.Enable {
			owners = map[objectID]owner{}
		}
		for _, part := range parts[i] {
			for _, object := range part.objects {
				// A chart's hooks run at their own times, so they can share a name with each other and with one object.
				id, plain := object.id.in(a, kinds), !object.hook || a.Rendered == nil
				if first, taken := owners[id]; !taken || first.addon == a && (!first.plain || !plain) {
					owners[id] = owner{a, plain || first.plain}
				} else {
					l.addFrom(part.src, Errors{{Line: object.at.line, Column: object.at.column,
						Message: fmt.Sprintf("%.100s %s is already in addon %.100s; keep one", id.kind, shown(id.name), first.addon.Name)}})
				}
			}
		}
	}
}

// joinManifests makes one YAML stream of several files.
func joinManifests(sources []source) string {
	if len(sources) == 1 {
		return sources[0].text
	}
	texts := make([]string, len(sources))
	for i, src := range sources {
		texts[i] = document.AsYAML(src.text)
	}
	return strings.Join(texts, "---\n")
}
