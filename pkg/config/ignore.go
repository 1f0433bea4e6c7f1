package config

// IgnoreRule names fields that Eyewall sets when it creates an object, and then leaves to others.
type IgnoreRule struct {
	// Kind, Namespace and Name select objects of the addon. One that is empty matches all.
	Kind      string   `json:"kind,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name,omitempty"`
	Fields    []string `json:"fields"`
}

func (l *loader) checkIgnore(string, *Addon) {}
