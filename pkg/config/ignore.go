package config

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
	"github.com/eyewall-k8s/eyewall/pkg/internal/fieldpath"
)

// IgnoreRule names fields that Eyewall sets when it creates an object, and then leaves to others.
type IgnoreRule struct {
	// Kind, Namespace and Name select objects of the addon. One that is empty matches all.
	Kind      string   `json:"kind,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name,omitempty"`
	Fields    []string `json:"fields"`
}

var ignoredKind = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]*$`)

func (l *loader) checkIgnore(addonPath string, a *Addon) {
	for i, rule := range a.Ignore {
		path := document.Item(addonPath+".ignore", i)
		if rule.Kind != "" && !ignoredKind.MatchString(rule.Kind) {
			l.errorf(path+".kind", "%s is not a kind; write it as the manifest does, such as Deployment, or leave it out to match all",
				shown(rule.Kind))
		}
		if rule.Namespace != "" && len(validation.IsDNS1123Label(rule.Namespace)) > 0 {
			l.errorf(path+".namespace", "%s is not a namespace; name one, or leave it out to match all", shown(rule.Namespace))
		}
		if strings.ContainsAny(rule.Name, "*/%\n") {
			l.errorf(path+".name", "%s is not an object's name; name one, or leave it out to match all", shown(rule.Name))
		}
		if len(rule.Fields) == 0 {
			l.errorf(path+".fields", "is required; list the fields that others may change, such as spec.replicas")
		}
		for j, field := range rule.Fields {
			switch parsed, err := fieldpath.Parse(field); {
			case err != nil:
				l.errorf(document.Item(path+".fields", j), "%s %v", shown(field), err)
			case parsed.Identifies():
				l.errorf(document.Item(path+".fields", j),
					"%s is part of an object's identity; name a field of its content, or another of its labels or annotations", shown(field))
			}
		}
	}
}
