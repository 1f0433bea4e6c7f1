package tfvars

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// A platform is the first folder of a module's source.
type platform string

const (
	bootstrap   platform = ""
	bareMetal   platform = "bare-metal"
	googleCloud platform = "google-cloud"
	// otherCloud stands for the platforms whose variables and defaults, as far as we read them, are the same.
	otherCloud platform = "cloud"
)

// The releases of Typhoon that changed a default.
const (
	widerPodRange = "v1.32.0"
	googleOn6443  = "v1.33.2"
	// The pod network and aggregation had other defaults in releases before this one.
	oldestKnown = "v1.24.0"
)

// before is false for a module whose release is not known.
func (m module) before(release string) bool {
	v, err := version.ParseGeneric(m.release)
	return err == nil && v.LessThan(version.MustParseGeneric(release))
}

func (im *importer) header() string {
	if im.platform == bootstrap {
		return "# Imported from the variables of terraform-render-bootstrap, with that module's defaults.\n"
	}
	return "# Imported from Typhoon's " + string(im.platform) + " module, with that module's defaults.\n"
}

func (im *importer) apiName() {
	const field = "apiServer.hosts"
	if im.platform == bootstrap {
		im.copyList(field, "api_servers")
		return
	}
	variable, name := "k8s_domain_name", ""
	if im.platform != bareMetal && !im.has(variable) {
		variable, name = "dns_zone", im.text("cluster_name")+"."
	}
	domain := strings.TrimSuffix(im.text(variable), ".")
	if document.IsNull(im.get(variable)) || im.get(variable).Value == "" && isText(im.get(variable)) {
		im.errorf(im.origin(variable).Line, variable, "is required, because the API's name comes from it; set it as the cluster has it")
	}
	if domain != "" && name != "." {
		im.put(field, variable, document.List(document.String(name+domain)))
	}
}

func (im *importer) defaultPort() string {
	if im.platform != googleCloud || im.has("external_apiserver_port") {
		return ""
	}
	if im.release == "" {
		im.notef("apiServer.externalPort: is 6443, but Typhoon before %s has 443 on Google Cloud; compare it with your kubeconfig", googleOn6443)
	}
	if im.before(googleOn6443) {
		return "443"
	}
	return ""
}

// ranges names each default that it takes, since a range can never change.
func (im *importer) ranges() {
	pods, services, caveat := "10.20.0.0/14", "10.3.0.0/16", ""
	switch {
	case im.platform == bootstrap:
		im.copyText("network.podCIDR", "pod_cidr", pods)
		im.copyText("network.serviceCIDR", "service_cidr", "10.3.0.0/24")
		return
	case im.before(widerPodRange):
		pods = "10.2.0.0/16"
	case im.release == "":
		caveat = " (10.2.0.0/16 before Typhoon " + widerPodRange + ")"
	}
	if im.before(oldestKnown) {
		im.notef("source: Typhoon before %s may have other defaults; check network.provider and apiServer.aggregation", oldestKnown)
	}
	take := func(field, variable, fallback, caveat string) {
		if im.copyText(field, variable, fallback); im.text(variable) == "" {
			im.notef("%s: is not set, so %s is the module's default, %s%s. It can never change", variable, field, fallback, caveat)
		}
	}
	take("network.podCIDR", "pod_cidr", pods, caveat)
	take("network.serviceCIDR", "service_cidr", services, "")
}
