package config

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

var (
	minorOnly = regexp.MustCompile(`^[vV]?1\.\d{1,3}$`)
	waveSize  = regexp.MustCompile(`^(?:[1-9]\d{0,5}|[1-9]\d?%|100%)$`)
)

// checkSettings holds the rules of the fields that stand alone.
func (l *loader) checkSettings(c *Cluster) {
	if c.APIVersion != APIVersion {
		l.errorf("apiVersion", "%s is unknown to this release; write %s", shown(c.APIVersion), APIVersion)
	}
	if c.Kind != Kind {
		l.errorf("kind", "%s is not a cluster file's kind; write %s", shown(c.Kind), Kind)
	}
	l.checkClusterName(c.Name)
	l.checkVersion(c)
	l.checkChoice("components.kubeProxy.mode", c.Components.KubeProxy.Mode, proxyModes...)
	l.refuseOwnedFields("components.kubeProxy.config", ownedKubeProxyFields())
	if c.CloudProvider != "" && c.CloudProvider != "external" {
		l.errorf("cloudProvider", "%s is not built into Kubernetes; write external and run your cloud's controller manager as an addon",
			shown(c.CloudProvider))
	}
	l.checkImages(c.Images)
	l.checkSchedules(c)
	l.checkBackup(c.Backup)
	l.checkMaintenance(c.Maintenance)
}

func (r *report) checkClusterName(name string) {
	switch {
	case name == "":
		r.rejectf("name", "is required; give the cluster a name such as prod")
	case len(name) > validation.DNS1123LabelMaxLength || !isDNSName(name):
		r.rejectf("name", `%s is not a valid name; use up to 63 lower-case letters, digits, "-" and ".", with a letter or digit at each end`,
			shown(name))
	}
}

func (l *loader) checkVersion(c *Cluster) {
	const path = "kubernetesVersion"
	switch version := c.KubernetesVersion; {
	case version == "":
		l.rejectf(path, "is required; write a release such as v1.37.2")
	case minorOnly.MatchString(version):
		l.rejectf(path, "%s has no patch number; write a whole release of 1.%d or later, such as v1.37.2", shown(version), oldestMinor)
	case c.Minor() == 0:
		l.rejectf(path, "%s is not a Kubernetes release; write one such as v1.37.2", shown(version))
	case c.Minor() < oldestMinor:
		l.rejectf(path, "%s is too old; use 1.%d to 1.%d", version, oldestMinor, newestMinor)
	}
}

func (l *loader) checkImages(images Images) {
	if registry := images.Registry; registry != "" {
		// Without a dot or a port, a runtime would take the host for a Docker Hub account.
		if _, err := reference.ParseNamed(registry + "/some/image"); err != nil {
			l.errorf("images.registry",
				"is not a registry; write a host, with a port and a path if needed and no scheme or password, such as registry.example.com:5000/mirror")
		}
	}
	for name, ref := range images.Overrides {
		path := document.Child("images.overrides", name)
		if !slices.Contains(ImageNames(), name) {
			l.errorf(path, "is not an image that Eyewall runs; %s", suggest(name, ImageNames()))
			continue
		}
		if named := l.checkImage(path, ref); named != nil && reference.IsNameOnly(named) {
			l.errorf(path, "%s has no tag or digest, so hosts could run different versions; add one", shown(ref))
		}
	}
}

// checkImage returns nil for a reference that a runtime would refuse.
func (r *report) checkImage(path, ref string) reference.Named {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		r.errorf(path, "is not an image reference; write one in lower case and with no scheme, such as registry.example.com/app:v1.2.3")
		return nil
	}
	return named
}

func (l *loader) checkSchedules(c *Cluster) {
	const year = 365 * 24 * time.Hour
	l.checkDuration("certificates.lifetime", c.Certificates.Lifetime, time.Minute, 10*year)
	l.checkDuration("certificates.kubeletLifetime", c.Certificates.KubeletLifetime, time.Minute, 10*year)
	l.checkDuration("rollout.timeout", c.Rollout.Timeout, time.Second, 24*time.Hour)
	l.checkDuration("rollout.soak", c.Rollout.Soak, 0, 12*time.Hour)
	if l.readable("rollout.timeout") && 2*c.Rollout.Soak > c.Rollout.Timeout {
		l.errorf("rollout.soak", "%s is more than half of rollout.timeout (%s), which includes it; shorten it, or raise the timeout",
			c.Rollout.Soak, c.Rollout.Timeout)
	}
	token := c.BootstrapToken
	l.checkDuration("bootstrapToken.rotateEvery", token.RotateEvery, 2*time.Second, 10*year)
	l.checkDuration("bootstrapToken.overlap", token.Overlap, 0, 10*year)
	if l.readable("bootstrapToken.rotateEvery") && token.Overlap >= token.RotateEvery {
		l.errorf("bootstrapToken.overlap", "%s is not shorter than rotateEvery (%s), so old tokens would pile up; shorten it", token.Overlap,
			token.RotateEvery)
	}
	if !waveSize.MatchString(c.Rollout.MaxUnavailable) {
		l.errorf("rollout.maxUnavailable", "%s is not a size; write a number of workers from 1, or a percentage from 1%% to 100%%",
			shown(c.Rollout.MaxUnavailable))
	}
}

func (r *report) checkDuration(path string, d Duration, least, most time.Duration) {
	if d.Std() < least || d.Std() > most {
		r.rejectf(path, "%s is out of range; use %s to %s", d, Duration(least), Duration(most))
	}
}

// The words that the fields with a choice take.
var (
	providers         = []string{string(Flannel), string(Cilium), string(Routed), string(NoNetwork)}
	proxyModes        = []string{modeIPVS, modeNFTables, modeIPTables}
	kubeletIdentities = []string{string(HostIdentity), string(SharedIdentity)}
	taintEffects      = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	securityLevels    = []string{"privileged", "baseline", "restricted"}
)

func (r *report) checkChoice(path, value string, choices ...string) {
	if !slices.Contains(choices, value) {
		r.rejectf(path, "%s is not a valid choice; %s", shown(value), suggest(value, choices))
	}
}

func (r *report) checkPort(path string, port int) {
	if port < 1 || port > 65535 {
		r.errorf(path, "%d is not a port; use 1 to 65535", port)
	}
}

// checkName checks the name of a list's item. taken maps the names seen so far to their paths.
func (r *report) checkName(path, name string, taken map[string]string) {
	switch {
	case name == "":
		r.errorf(path, "is required; give each item a name")
	case len(validation.IsDNS1123Label(name)) > 0:
		r.errorf(path, `%s is not a valid name; use up to 63 lower-case letters, digits and "-", with a letter or digit at each end`, shown(name))
	default:
		r.checkUnique(path, name, taken)
	}
}

func (r *report) checkUnique(path, value string, taken map[string]string) {
	if first, ok := taken[value]; ok {
		r.errorf(path, "%s is also used by %s; change or remove one", shown(value), first)
		return
	}
	taken[value] = parentPath(path)
}

// checkLabelKey checks the key of a label, an annotation or a taint.
func (r *report) checkLabelKey(path, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		r.errorf(path, `%s is not a valid key; use up to 63 letters, digits, "-", "_" and ".", after an optional prefix such as example.com/`,
			shown(key))
	}
}

func (r *report) checkLabelValue(path, value string) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.errorf(path, `%s is not a valid value; use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`,
			shown(value))
	}
}

// checkURL never quotes the URL, which may hold a password or a signature.
func (r *report) checkURL(path, text, example string) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(text, " "):
		r.errorf(path, "is not an http or https URL; write one such as %s", example)
	case u.User != nil:
		r.errorf(path, "holds a user name or password, which every reader of the config would see; remove it")
	case u.Port() != "":
		port, _ := strconv.Atoi(u.Port()) // A URL's port is all digits, and too many give the largest int.
		r.checkPort(path, port)
	}
}

func isDNSName(name string) bool {
	tooLong := func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }
	return len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.ContainsFunc(strings.Split(name, "."), tooLong)
}
