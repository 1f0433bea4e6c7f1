package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// release is one addon's chart, ready to render.
type release struct {
	index           int
	name, namespace string
	chart           *helm.Chart
	values          map[string]any
	crds            []document
	kubernetes      common.KubeVersion
	// apis lacks those of the other addons, which are in view.
	apis     []string
	storable func(string) string
	// live is the zero value if the cluster has no such addon.
	live config.Addon

	view     *view
	warnings []string
}

func newRelease(ctx context.Context, source *fetcher, in config.ChartInput, index int) (*release, error) {
	addon := in.Addons[index]
	r := &release{index: index, name: addon.Name, namespace: cmp.Or(addon.Namespace, metav1.NamespaceDefault), storable: in.Storable}
	if i := slices.IndexFunc(in.Live, func(a config.Addon) bool { return a.Name == addon.Name }); i >= 0 {
		r.live = in.Live[i]
	}
	version, err := common.ParseKubeVersion(in.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	if r.chart, r.values, err = load(ctx, source, addon.Chart); err != nil {
		return nil, err
	}
	if needed := r.chart.Metadata.KubeVersion; needed != "" && !chartutil.IsCompatibleRange(needed, version.String()) {
		return nil, fmt.Errorf("it needs Kubernetes %s, and the cluster has %s; choose another version of the chart", needed, version.Version)
	}
	minor, _ := strconv.Atoi(version.Minor) // It was made from a number.
	r.kubernetes, r.apis = *version, append(builtinAPIs(minor), addon.Chart.APIVersions...)
	if !addon.Chart.SkipCRDs {
		r.crds, err = r.readCRDs()
	}
	for _, d := range r.crds {
		r.apis = append(r.apis, definedAPIs(d.objects)...)
	}
	return r, err
}

// result is what the addon becomes.
type result struct {
	manifest string
	rendered config.RenderedChart
	warnings []string
}

// next returns the live revision if the chart still gives its objects, and else the one after it.
func (r *release) next(ctx context.Context) (result, error) {
	last := cmp.Or(r.live.Rendered, &config.RenderedChart{})
	if r.live.Manifest == config.Hidden {
		// A viewer cannot compare, so the server does. Nothing that is rendered here can be applied.
		out, err := r.install(ctx, setting{revision: max(1, last.Revision)}, nil)
		if last.Generated != "" {
			out.warnings = append(out.warnings, "a viewer cannot read what it generated, so this plan shows changes that an operator's would not")
		}
		return out, err
	}
	past, err := decodeRecords(last.Generated)
	if err != nil {
		return result{}, fmt.Errorf("what it generated before cannot be read: %w; go back with `ctl rollback`, or to generate anew, "+
			"run `ctl config set addons.%s.rendered.generated=null`", err, r.name)
	}
	stored := holdingsOf(r.live)
	unchanged := func(out result) (result, bool) {
		if last.Revision == 0 || !sameObjects(holdingsOf(config.Addon{Manifest: out.manifest}).objects, stored.objects) {
			return out, false
		}
		out.manifest, out.rendered.Revision, out.rendered.Generated = r.live.Manifest, last.Revision, last.Generated
		return out, true
	}
	if last.Revision > 0 {
		// It may fail where the upgrade would not, as when it asks for an object that the live revision did not.
		if out, err := r.repeat(ctx, last.Revision, past); err == nil {
			if out, same := unchanged(out); same {
				return out, nil
			}
		}
	}
	own := holdings{stored.namespace, slices.DeleteFunc(slices.Clone(stored.objects), isFleeting)}
	out, err := r.install(ctx, setting{last.Revision + 1, own}, past.calls)
	if err != nil {
		return result{}, err
	}
	out, _ = unchanged(out)
	return out, nil
}

// isFleeting reports whether an object is a hook that is deleted once it has run.
func isFleeting(object *unstructured.Unstructured) bool {
	return strings.Contains(object.GetAnnotations()[helmrelease.HookDeleteAnnotation], helmrelease.HookSucceeded.String())
}

// repeat renders as the live revision was rendered. Calls are answered in order, which is safe only
// because the result is dropped unless it equals that revision.
func (r *release) repeat(ctx context.Context, revision uint32, past records) (result, error) {
	out, err := r.execute(ctx, setting{revision, holdings{r.namespace, past.found}}, func(i int, c call) (string, bool) {
		if i < len(past.calls) && past.calls[i].answers(c) {
			return past.calls[i].value, true
		}
		return "", false
	})
	if err != nil {
		return result{}, err
	}
	return r.finish(revision, out)
}

// install renders a new revision, in which each generated value is the one that was last in the same place.
func (r *release) install(ctx context.Context, s setting, past []call) (result, error) {
	draft, err := r.execute(ctx, s, func(int, call) (string, bool) { return "", false })
	if err != nil {
		return result{}, err
	}
	if err := r.locate(ctx, s, draft); err != nil {
		return result{}, err
	}
	if len(past) == 0 {
		return r.finish(s.revision, draft)
	}
	heirs := match(draft.calls, past)
	out, err := r.execute(ctx, s, func(i int, c call) (string, bool) {
		if old, ok := heirs[i]; ok && old.answers(c) {
			return old.value, true
		}
		if i < len(draft.calls) && draft.calls[i].answers(c) {
			return draft.calls[i].value, true
		}
		return "", false
	})
	if err != nil {
		return result{}, err
	}
	for i := range min(len(out.calls), len(draft.calls)) {
		out.calls[i].Places = draft.calls[i].Places
	}
	return r.finish(s.revision, out)
}

func (r *release) finish(revision uint32, out output) (result, error) {
	documents, warnings, err := r.assemble(out.files)
	if err != nil {
		return result{}, err
	}
	// A chart may leave out a Secret once it exists, and trust Helm not to delete it. The next revision must find it too.
	for _, object := range out.found {
		_, hook := object.GetAnnotations()[helmrelease.HookAnnotation]
		rendered := slices.ContainsFunc(documents, func(d document) bool {
			return slices.ContainsFunc(d.objects, func(o *unstructured.Unstructured) bool { return r.identify(o) == r.identify(object) })
		})
		if !rendered && (hook || object.GetAnnotations()["helm.sh/resource-policy"] == "keep") {
			text, err := yaml.Marshal(object.Object)
			if err != nil {
				return result{}, err
			}
			documents = append(documents, document{"an earlier revision", string(text), []*unstructured.Unstructured{object}})
		}
	}
	manifest := r.join(documents)
	if manifest == "" {
		return result{}, errors.New("it gives no objects with these values; change them, or remove the addon")
	}
	return result{manifest, config.RenderedChart{
		Chart: r.chart.Name(), Version: r.chart.Metadata.Version, Revision: revision, Generated: out.encode(),
	}, warnings}, nil
}

// setting is what a rendering is told of the release's past.
type setting struct {
	revision uint32
	// own is what lookup finds of the addon itself.
	own holdings
}

// output is that of one run of the templates.
type output struct {
	files map[string]string
	records
}

func (r *release) execute(ctx context.Context, s setting, known oracle) (output, error) {
	if err := ctx.Err(); err != nil {
		return output{}, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = r.kubernetes
	capabilities.APIVersions = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.apis, r.view.apis))))
	values, err := util.ToRenderValuesWithSchemaValidation(r.chart, r.values, common.ReleaseOptions{
		Name: r.name, Namespace: r.namespace, Revision: int(s.revision), IsInstall: s.revision == 1, IsUpgrade: s.revision > 1,
	}, capabilities, true)
	if err != nil {
		return output{}, err
	}
	var out output
	functions := steadied(&out.calls, known)
	functions["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		q := query{apiVersion, kind, namespace, name}
		found := s.own.find(q)
		for _, object := range found {
			if !slices.Contains(out.found, object) {
				out.found = append(out.found, object)
			}
		}
		return q.answer(append(found, r.view.find(q)...)), nil
	}
	if out.files, err = (engine.Engine{CustomTemplateFuncs: functions}).RenderWithContext(ctx, r.chart, values); err != nil {
		return output{}, errors.New(oneLine(err.Error()))
	}
	// The notes are rendered all the same, since charts check their values there.
	maps.DeleteFunc(out.files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	return out, nil
}
