package config

import "encoding/json"

// Chart is a Helm chart and its values.
type Chart struct {
	Repository  string          `json:"repository,omitempty"`
	Name        string          `json:"name,omitempty"`
	Version     string          `json:"version,omitempty"`
	Path        string          `json:"path,omitempty"`
	Values      json.RawMessage `json:"values,omitempty"`
	ValuesFiles []string        `json:"valuesFiles,omitempty"`
}

// RenderedChart is what is kept of a chart beside its objects.
type RenderedChart struct {
	// Revision is 1 at the install, and rises with each change to the objects.
	Revision uint32 `json:"revision"`
}

// chartSource renders the addon's chart, and sets its Rendered.
func (l *loader) chartSource(string, *Cluster, *Addon) []source { return nil }

func (a *Addon) detachChart() {
	if a.Rendered != nil {
		a.Rendered = new(*a.Rendered)
	}
}
