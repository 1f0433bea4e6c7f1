package config

// Generators turn an addon's source into a manifest. Only ctl has them, so that no other program carries their libraries.
type Generators struct {
	// Kustomize builds the kustomization in a folder.
	Kustomize func(dir string) (manifest string, err error)
}
