package config

// Generators turn an addon's source into a manifest. Package clusterfile has them, so that no daemon carries their libraries.
type Generators struct {
	// Kustomize builds the kustomization in a folder.
	Kustomize func(dir string) (manifest string, err error)
	// Charts sets Manifest and Rendered of each addon that has a Chart, and returns what went wrong by the addon's index.
	// It gets all at once, since a chart may ask what the others define.
	Charts func(ChartInput) map[int]error
}

// ChartInput is what charts are rendered from.
type ChartInput struct {
	KubernetesVersion string
	// Addons each have a Manifest or a Chart. A Chart's file names are resolved, and its password is read.
	Addons []Addon
	// Live are the addons of the running cluster.
	Live []Addon
	// Storable returns a manifest as the loader will store it.
	Storable func(manifest string) string
}
