package userdata

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

// maxHostname is the kernel's limit.
const maxHostname = 64

var (
	sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)
	visible   = regexp.MustCompile(`^[!-~]+$`)
)

// host is Options that have been checked. Apart from the URLs, the texts that go into commands then hold
// nothing but letters, digits and the characters of -_.,:/@+[].
type host struct {
	Options
	clusterFile  []byte
	sandboxImage string
}

type mistakes []error

func (m *mistakes) addf(field, format string, args ...any) {
	*m = append(*m, &OptionError{field, fmt.Sprintf(format, args...)})
}

func newHost(o Options) (*host, mistakes) {
	var m mistakes
	o.Format, o.MaxSize = cmp.Or(o.Format, CloudInit), cmp.Or(o.MaxSize, DefaultMaxSize)
	if o.Format != CloudInit && o.Format != Ignition {
		m.addf("Format", "%.40q is unknown; use %s or %s", o.Format, CloudInit, Ignition)
	}
	if o.MaxSize < 0 {
		m.addf("MaxSize", "is negative; give the platform's limit in bytes")
	}
	m.checkRole(o)
	m.checkHostname(o.Hostname)
	m.checkAddress(o.Address)
	o.Servers = m.servers(o.Servers)
	o.Package = m.download("Package", o.Package, o.Format)
	switch given := o.CNIPlugins != (Download{}); {
	case o.Format == Ignition && !given:
		m.addf("CNIPlugins.URL", "is required for Ignition, since Flatcar has no CNI plugins; give the CNI project's archive, and its SHA-256")
	case o.Format == Ignition:
		o.CNIPlugins = m.download("CNIPlugins", o.CNIPlugins, o.Format)
	case given:
		m.addf("CNIPlugins.URL", "is only for Ignition, since cloud-init installs the distribution's plugins; remove it and its SHA-256")
	}
	h := &host{Options: o}
	h.clusterFile, h.sandboxImage = m.firstRevision(o.Cluster)
	return h, m
}

func (m *mistakes) checkRole(o Options) {
	if o.Role != Controller && o.Role != Worker {
		m.addf("Role", "%.40q is unknown; use %s or %s", o.Role, Controller, Worker)
	}
	if o.Role == Controller && o.LeaveOnShutdown {
		m.addf("LeaveOnShutdown", "is only for workers, since controllers that leave take the quorum with them; remove it")
	}
	switch {
	case o.Secrets != nil && o.Role == Worker:
		m.addf("Secrets", "holds the key of the cluster's CA, which no worker may have; give a worker's join token instead")
	case o.Secrets != nil && o.Token != nil:
		m.addf("Token", "cannot be combined with the secrets; give the first controller the secrets, and every other host a token")
	case o.Secrets != nil:
		if _, err := secrets.Parse(o.Secrets.Marshal()); err != nil {
			m.addf("Secrets", "cannot be used: %v", err)
		}
	case o.Token == nil:
		m.addf("Token", "is missing; give the first controller the secrets, and every other host a join token")
	default:
		if _, err := identity.ParseJoinToken(o.Token.Reveal()); err != nil {
			m.addf("Token", "cannot be used: %v", err)
		}
		if len(o.Servers) == 0 {
			m.addf("Servers", "is empty, so the host has nowhere to join; give the controllers' addresses")
		}
	}
}

func (m *mistakes) checkHostname(name string) {
	switch {
	case name == "":
	case len(name) > maxHostname || len(validation.IsDNS1123Subdomain(name)) > 0:
		m.addf("Hostname", `%.80q is not a valid name; use up to %d lower-case letters, digits, "-" and ".", with a letter or digit at each end`,
			name, maxHostname)
	case nodename.CheckNew(name) != nil:
		m.addf("Hostname", "%q is what every host calls itself; choose another", name)
	}
}

func (m *mistakes) checkAddress(address string) {
	if address == "" {
		return
	}
	taken := map[bool]bool{}
	for item := range strings.SplitSeq(address, ",") {
		// These parsers, unlike netip's, take no zone, which can be any text.
		ip, _, err := net.ParseCIDR(item)
		if err != nil {
			ip = net.ParseIP(item)
		}
		is4 := ip.To4() != nil
		if ip == nil || taken[is4] {
			m.addf("Address", "%.80q is not an address; give an IP, a CIDR that picks one, or IPv4,IPv6", address)
			return
		}
		taken[is4] = true
	}
}

// servers returns each as HOST:PORT.
func (m *mistakes) servers(given []string) (servers []string) {
	for _, server := range given {
		parsed, err := rpc.ParseServers(server)
		if err != nil {
			m.addf("Servers", "has %.80q, which is not HOST or HOST:PORT; write one such as 192.0.2.11:%d", server, rpc.DefaultPort)
		}
		servers = append(servers, parsed...)
	}
	return servers
}

// download never quotes the URL, which may be signed.
func (m *mistakes) download(field string, d Download, format Format) Download {
	switch u, err := url.Parse(d.URL); {
	case d.URL != "" && !visible.MatchString(d.URL):
		m.addf(field+".URL", "holds white space, or a character outside ASCII; remove it, or write it with %%, such as %%20")
	case err == nil && u.User != nil:
		m.addf(field+".URL", "holds a user name or password, which whatever reads the user data would see; remove it")
	case err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http"):
	case err == nil && format == CloudInit && strings.HasPrefix(d.URL, "file:///"):
	default:
		m.addf(field+".URL", "is not an http or https URL; give the one from which hosts can fetch the file")
	}
	if d.SHA256 = strings.ToLower(d.SHA256); !sha256Hex.MatchString(d.SHA256) {
		m.addf(field+".SHA256", "is not a SHA-256; give the 64 hex digits that sha256sum prints for the file")
	}
	return d
}

// firstRevision returns c's file without the addons. It loads that as init will, with no other file at hand,
// since a refusal on the host would reach nobody.
func (m *mistakes) firstRevision(c *config.Cluster) (file []byte, sandboxImage string) {
	if c == nil {
		m.addf("Cluster", "is missing; every host takes its sandbox image from the cluster file")
		return nil, ""
	}
	bare := *c
	bare.Addons = nil
	loaded, err := config.Load(bare.YAML(), config.Options{})
	if err != nil {
		m.addf("Cluster", "is not valid by itself: %v", err)
		return nil, ""
	}
	return loaded.YAML(), render.SandboxImage(loaded)
}
