package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// load returns the chart with only the subcharts that its values enable, and the user's values.
func load(ctx context.Context, source *fetcher, spec *config.Chart) (*helm.Chart, map[string]any, error) {
	values, err := userValues(spec)
	if err != nil {
		return nil, nil, err
	}
	chart, err := open(ctx, source, spec)
	if err != nil {
		return nil, nil, err
	}
	if chart.Metadata.Type == "library" {
		return nil, nil, fmt.Errorf("%s is a library chart, which installs nothing; name a chart that uses it", chart.Name())
	}
	for _, needed := range chart.Metadata.Dependencies {
		if !slices.ContainsFunc(chart.Dependencies(), func(sub *helm.Chart) bool { return sub.Name() == needed.Name }) {
			return nil, nil, fmt.Errorf("the subchart %s is missing from charts/; run `helm dependency build` in the chart's folder", needed.Name)
		}
	}
	if err := chartutil.ProcessDependencies(chart, values); err != nil {
		return nil, nil, fmt.Errorf("cannot choose the subcharts: %w", err)
	}
	return chart, values, checkSchema(chart, values)
}

func open(ctx context.Context, source *fetcher, spec *config.Chart) (*helm.Chart, error) {
	if spec.Path != "" {
		chart, err := loader.Load(spec.Path)
		if err != nil {
			return nil, fmt.Errorf("cannot load the chart: %w; name a chart's folder or archive, relative to the cluster file", err)
		}
		return chart, nil
	}
	archive, err := source.fetch(ctx, spec)
	if err != nil {
		return nil, err
	}
	chart, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("the repository sent no valid chart: %w", err)
	}
	return chart, nil
}

func userValues(spec *config.Chart) (map[string]any, error) {
	values := map[string]any{}
	for _, name := range spec.ValuesFiles {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("valuesFiles: %w; name a file, relative to the cluster file", err)
		}
		more, err := loader.LoadValues(bytes.NewReader(data))
		if err != nil {
			return nil, fmt.Errorf("valuesFiles: %s is not a YAML mapping%s; correct it", name, lineOf(err))
		}
		values = loader.MergeMaps(values, more)
	}
	var inline map[string]any
	if len(spec.Values) > 0 {
		if err := json.Unmarshal(spec.Values, &inline); err != nil {
			return nil, fmt.Errorf("values: %w", err)
		}
	}
	return loader.MergeMaps(values, inline), nil
}

var yamlLine = regexp.MustCompile(`yaml: (line \d+)`)

// lineOf returns the place of a YAML error without its text, which may quote a secret.
func lineOf(err error) string {
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		return " at " + match[1]
	}
	return ""
}

// quotedValue matches where a schema's error repeats a value, which may be a password.
var quotedValue = regexp.MustCompile(`(?m)(at '[^']*': )'.*' (does not match pattern|is not valid [\w-]+)(?:: .*)?`)

func checkSchema(chart *helm.Chart, values map[string]any) error {
	merged, err := util.CoalesceValues(chart, values)
	if err != nil {
		return fmt.Errorf("cannot merge the values with the chart's: %w", err)
	}
	if err := util.ValidateAgainstSchema(chart, merged); err != nil {
		return errors.New("the values do not fit values.schema.json; correct these: " +
			oneLine(quotedValue.ReplaceAllString(err.Error(), "${1}the value $2")))
	}
	return nil
}
