package config

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

const podSecurityPath = "podSecurity"

var standardsVersion = regexp.MustCompile(`^v1\.(?:0|[1-9]\d{0,2})$`)

// PodSecurity holds the Pod Security Standards of the namespaces whose labels name none.
// Each level is privileged, baseline or restricted.
type PodSecurity struct {
	// Enforce is the level that a pod must meet. It is empty if the section is absent.
	Enforce string `json:"enforce"`
	// Warn and Audit are the levels beneath which a pod gets a warning, and a note in the audit log. Empty means Enforce.
	Warn  string `json:"warn,omitempty"`
	Audit string `json:"audit,omitempty"`
	// Version pins the standards to a minor of Kubernetes, such as v1.34. Empty means the running one.
	Version string `json:"version,omitempty"`
	// ExemptNamespaces are never checked, whatever their labels. Neither is kube-system.
	ExemptNamespaces []string `json:"exemptNamespaces,omitempty"`
}

func (l *loader) loadPodSecurity(c *Cluster) {
	p := &c.PodSecurity
	nilIfEmpty(&p.ExemptNamespaces)
	p.Enforce, p.Warn, p.Audit, p.Version = keyword(p.Enforce), keyword(p.Warn), keyword(p.Audit), keyword(p.Version)
	if p.Enforce+p.Warn+p.Audit+p.Version == "" && p.ExemptNamespaces == nil {
		return
	}
	if p.Enforce == "" {
		l.errorf(podSecurityPath+".enforce", "is required; write baseline or restricted, or privileged to refuse nothing")
	}
	for key, level := range map[string]string{"enforce": p.Enforce, "warn": p.Warn, "audit": p.Audit} {
		if level != "" {
			l.checkChoice(podSecurityPath+"."+key, level, securityLevels...)
		}
	}
	switch version := "v" + strings.TrimPrefix(p.Version, "v"); {
	case p.Version == "" || p.Version == "latest":
		p.Version = ""
	case standardsVersion.MatchString(version):
		p.Version = version
	default:
		l.errorf(podSecurityPath+".version", "%s is not a minor of Kubernetes; write one such as v1.34, or latest", shown(p.Version))
	}
	for i, name := range p.ExemptNamespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			l.errorf(document.Item(podSecurityPath+".exemptNamespaces", i),
				`%s is not a namespace's name; list each one whole, in lower-case letters, digits and "-"`, shown(name))
		}
	}
	p.ExemptNamespaces = sortedSet(p.ExemptNamespaces)
	l.refuseFlagsBeside(c, podSecurityPath, ownership{{"admission-control-config-file", "its file"}})
	disables := func(arg string) bool { return commandLine{arg}.lists("disable-admission-plugins", "PodSecurity") }
	if i := slices.IndexFunc(c.APIServer.ExtraArgs, disables); i >= 0 {
		l.errorf(document.Item(apiServerArgs, i), "disables PodSecurity, so %s would have no effect; remove one of the two", podSecurityPath)
	}
}
