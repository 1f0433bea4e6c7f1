// Package chart renders the Helm charts of a cluster file into plain objects. The same chart and values give the
// objects that the cluster already has, even if the chart makes up passwords or certificates.
package chart

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// maxRounds lets a chart learn of a later chart's CRDs, and a third of what that changed.
const maxRounds = 4

// Render is config.Generators.Charts.
func Render(ctx context.Context, in config.ChartInput) (warnings []string, failures map[int]error) {
	failures = map[int]error{}
	source, cluster := newFetcher(), newSurroundings(in)
	var releases []*release
	for i, addon := range in.Addons {
		if addon.Chart == nil {
			continue
		}
		if r, err := newRelease(ctx, source, in, i); err != nil {
			failures[i] = err
		} else {
			releases = append(releases, r)
		}
	}
	if len(failures) > 0 {
		return nil, failures
	}

	stale := func(r *release) bool { return r.view == nil || r.view.outdated() }
	for round := 1; slices.ContainsFunc(releases, stale); round++ {
		for _, r := range releases {
			if !stale(r) {
				continue
			}
			if round > maxRounds {
				return nil, map[int]error{r.index: errors.New("it and another chart keep changing what the other renders, " +
					"through their CRDs or lookup; give values that settle it")}
			}
			r.view = cluster.viewOf(r.index)
			result, err := r.next(ctx)
			if delete(failures, r.index); err != nil {
				failures[r.index] = fmt.Errorf("cannot render %s %s: %w", r.chart.Name(), r.chart.Metadata.Version, err)
			}
			r.warnings = result.warnings
			in.Addons[r.index].Manifest, in.Addons[r.index].Rendered = result.manifest, &result.rendered
			cluster.update(r.index)
		}
	}
	for _, r := range releases {
		if r.chart.Metadata.Deprecated {
			r.warnings = append(r.warnings, "its authors have deprecated it; look for its successor")
		}
		for _, warning := range r.warnings {
			warnings = append(warnings, fmt.Sprintf("addons.%s.chart: %s", r.name, warning))
		}
	}
	return warnings, failures
}
