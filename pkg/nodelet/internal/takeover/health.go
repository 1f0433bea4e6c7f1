package takeover

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
)

const (
	// probeTimeout outlasts the two seconds that the apiserver gives its etcd check, and grows on a slow host.
	probeTimeout = 3 * time.Second
	maxAnswer    = 64 << 10
	loopback     = "127.0.0.1"
	// etcdEnvironment holds all the settings of Typhoon's etcd.
	etcdEnvironment = "/etc/etcd/etcd.env"
)

// Prober asks the old tool's processes whether they are well. It is safe for concurrent use.
type Prober struct {
	Root, Tool string
	// Address is the host's.
	Address netip.Addr
	Limit   *patience.Limit
}

// OldControlPlane returns the components of a controller in order, each with its manifest. One that has none has only a name.
func OldControlPlane(root string) []Manifest {
	components := make([]Manifest, len(controlPlane))
	manifests := ReadManifests(root)
	for i, name := range controlPlane {
		components[i].Pod.Name = name
		for _, m := range manifests {
			if m.OldControlPlane() && m.Pod.Name == name {
				components[i] = m
			}
		}
	}
	return components
}

// IsUnit reports whether a component of the old control plane is no pod.
func (p Prober) IsUnit(name string) bool { return p.Tool == adoption.Typhoon && name == bundle.Etcd }

// Kubelet returns nil if the old kubelet, which is nil if none runs, answers.
func (p Prober) Kubelet(ctx context.Context, k *Kubelet) error {
	if k == nil {
		return fmt.Errorf("%s's kubelet is not running; see `journalctl -u %s`", p.Tool, KubeletUnit)
	}
	if s := k.settings(p.Root); s.HealthzPort != 0 {
		return p.get(ctx, "http://"+hostPort(s.HealthzBindAddress, s.HealthzPort)+"/healthz", nil)
	}
	// With no port for health, all that shows is that it serves.
	err := p.get(ctx, "https://"+hostPort(p.Address.String(), bundle.KubeletPort)+"/healthz", nil)
	if refusal, answered := errors.AsType[*answer](err); answered && refusal.code < http.StatusInternalServerError {
		return nil
	}
	return err
}

// Component returns nil if one of the old control plane answers as it does when it is ready.
func (p Prober) Component(ctx context.Context, m *Manifest) error {
	switch name := m.Pod.Name; {
	case p.IsUnit(name):
		return p.get(ctx, p.etcdMetricsURL()+"/health", nil)
	case name == bundle.APIServer:
		return p.APIServer(ctx)
	}
	for _, c := range m.Pod.Spec.Containers {
		if check := cmp.Or(c.ReadinessProbe, c.StartupProbe, c.LivenessProbe); check != nil && check.HTTPGet != nil {
			return p.get(ctx, p.urlOf(c, check.HTTPGet), nil)
		}
	}
	return nil
}

// APIServer returns nil if the host's is ready. It asks as the kubelet, since anonymous requests may be refused.
func (p Prober) APIServer(ctx context.Context) error {
	id, err := ReadIdentity(p.Root, bundle.KubeletKubeconfig)
	if err != nil {
		id, _ = ReadIdentity(p.Root, KubeconfigOf(p.Tool))
	}
	return p.get(ctx, "https://"+hostPort(p.Address.String(), bundle.APIServerPort)+"/readyz", id)
}

func (p Prober) urlOf(c corev1.Container, get *corev1.HTTPGetAction) string {
	port := get.Port.IntValue()
	for _, named := range c.Ports {
		if named.Name == get.Port.String() {
			port = int(named.ContainerPort)
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + hostPort(cmp.Or(get.Host, p.Address.String()), port) + "/" + strings.TrimPrefix(get.Path, "/")
}

func (p Prober) etcdMetricsURL() string {
	text, _ := readRegular(filepath.Join(p.Root, etcdEnvironment))
	for line := range strings.Lines(string(text)) {
		if urls, found := strings.CutPrefix(strings.TrimSpace(line), "ETCD_LISTEN_METRICS_URLS=http://"); found {
			first, _, _ := strings.Cut(urls, ",")
			if at, err := netip.ParseAddrPort(first); err == nil {
				return "http://" + hostPort(at.Addr().String(), int(at.Port()))
			}
		}
	}
	return "http://" + hostPort(loopback, bundle.EtcdMetricsPort)
}

func hostPort(host string, port int) string {
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		host = loopback
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// answer is one other than 200.
type answer struct {
	code int
	gist string
}

func (a *answer) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %.300s", a.code, http.StatusText(a.code), a.gist), ": ")
}

// get verifies no server, as the kubelet's probes do not: most of these sign their own certificates.
func (p Prober) get(ctx context.Context, url string, id *Identity) error {
	config := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // It sends no secret, and reads only a verdict.
	if id != nil {
		config.Certificates = []tls.Certificate{id.Certificate}
	}
	err := p.Limit.Do(ctx, probeTimeout, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
		if err != nil {
			return err
		}
		response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			return nil
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
		var gist []string
		for line := range strings.Lines(string(body)) {
			if !strings.HasPrefix(line, "[+]") {
				gist = append(gist, strings.Fields(line)...)
			}
		}
		return &answer{response.StatusCode, strings.Join(gist, " ")}
	})
	if err != nil {
		return fmt.Errorf("GET %s: %w", url, err)
	}
	return nil
}
