// Package clusterfile loads any cluster file that ctl does, with its charts and kustomizations.
//
// It links Helm and kustomize. A program whose files have neither is far smaller with package config alone.
package clusterfile

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/clusterfile/internal/chart"
	"github.com/eyewall-k8s/eyewall/pkg/clusterfile/internal/kustomization"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// Generators returns what renders charts and builds kustomizations, for its LoadFile or LoadText.
// warn, unless it is nil, gets the charts' warnings.
//
// A chart keeps the passwords that it generated for the live config, so apply the result only to that config's revision.
func Generators(ctx context.Context, warn func(warnings []string)) config.Generators {
	return config.Generators{
		Kustomize: kustomization.Build,
		Charts: func(in config.ChartInput) map[int]error {
			warnings, failures := chart.Render(ctx, in)
			if warn != nil {
				warn(warnings)
			}
			return failures
		},
	}
}
