package takeover

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
)

// certificateMargin is ample for an adoption.
const certificateMargin = time.Hour

// Survey is what is known of a host that the old tool runs.
type Survey struct {
	Root, Tool, Name string
	Controller       bool
	// Kubelet is nil if none runs, and RuntimeEndpoint is empty if no runtime answers.
	Kubelet         *Kubelet
	RuntimeEndpoint string
}

// Obstacles says why the host cannot be taken over. Each is a sentence with its way out. It changes nothing.
func (s Survey) Obstacles(ctx context.Context) []string {
	if _, err := os.Stat(filepath.Join(s.Root, "/run/systemd/system")); err != nil {
		return []string{"systemd does not run this host, so the old kubelet cannot be stopped for good; replace the host after the adoption"}
	}
	if s.Kubelet == nil {
		return []string{"no kubelet runs on this host; start " + KubeletUnit + ", or join without --adopt once the cluster is adopted"}
	}
	obstacles := s.fileObstacles(time.Now())
	units := []string{KubeletUnit}
	if s.Controller && s.Tool == adoption.Typhoon {
		units = append(units, EtcdUnit)
	}
	for _, unit := range units {
		if !(Systemd{}).Active(ctx, unit) {
			obstacles = append(obstacles, fmt.Sprintf("%s is not active, and is what nodelet would stop; run %s under that unit", unit,
				map[string]string{KubeletUnit: "the kubelet", EtcdUnit: "etcd"}[unit]))
		}
	}
	if unit := disabledOwnUnit(ctx); unit != "" {
		obstacles = append(obstacles, unit+" is not enabled, so the host would boot with no kubelet; run `systemctl enable "+unit+"`")
	}
	return obstacles
}

func (s Survey) fileObstacles(now time.Time) (obstacles []string) {
	add := func(format string, args ...any) { obstacles = append(obstacles, fmt.Sprintf(format, args...)) }
	k, settings := s.Kubelet, s.Kubelet.settings(s.Root)
	for _, place := range []struct{ name, is, must string }{
		{"--root-dir", k.Flag("root-dir"), bundle.KubeletDir},
		{"--cert-dir", k.Flag("cert-dir"), path.Dir(bundle.KubeletClientCertificate)},
		{"--kubeconfig", k.Flag("kubeconfig"), KubeconfigOf(s.Tool)},
		{"staticPodPath", settings.StaticPodPath, bundle.ManifestDir},
	} {
		if place.is != "" && !s.samePlace(place.is, place.must) {
			add("the kubelet's %s is %s, and must be %s; drain the node, move it there and restart the kubelet", place.name, place.is, place.must)
		}
	}
	used, found := strings.TrimPrefix(settings.ContainerRuntimeEndpoint, "unix://"), strings.TrimPrefix(s.RuntimeEndpoint, "unix://")
	if used != "" && found != "" && !s.samePlace(used, found) {
		add("the kubelet uses the runtime at %s, and nodelet the one at %s; give nodelet --cri-socket=%[1]s", used, found)
	}

	switch id, err := ReadIdentity(s.Root, k.Flag("kubeconfig")); {
	case err != nil:
		add("the kubelet's credentials cannot be kept (%v); give it a client certificate, by TLS bootstrap", err)
	case id.Name() != s.Name:
		add("the kubelet's Node is %s, and this host has the name %s; join again with --name %[1]s", id.Name(), s.Name)
	case id.Leaf.NotAfter.Sub(now) < certificateMargin:
		add("the kubelet's client certificate ends at %s; have it renewed first", id.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}

	if !s.Controller {
		return obstacles
	}
	if log, _ := os.ReadDir(filepath.Join(s.Root, bundle.EtcdLogDir)); len(log) == 0 {
		add("%s holds no member's data; move etcd's data there, or mount it there", bundle.EtcdDataDir)
	}
	manifests := map[string][]string{}
	for _, m := range ReadManifests(s.Root) {
		if m.OldControlPlane() {
			manifests[m.Pod.Name] = append(manifests[m.Pod.Name], m.Path)
		}
	}
	for _, pod := range controlPlane {
		switch paths := manifests[pod]; {
		case len(paths) == 0 && (pod != bundle.Etcd || s.Tool != adoption.Typhoon):
			add("%s has no manifest of %s; a controller must run it as a static pod", bundle.ManifestDir, pod)
		case len(paths) > 1:
			add("%s each describe %s, and the kubelet may run either; move the spare out of that folder", strings.Join(paths, " and "), pod)
		}
	}
	return obstacles
}

func (s Survey) samePlace(a, b string) bool {
	first, firstErr := os.Stat(filepath.Join(s.Root, a))
	second, secondErr := os.Stat(filepath.Join(s.Root, b))
	return path.Clean(a) == path.Clean(b) || firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Digests returns that of each file, which is empty for one that cannot be read.
func Digests(root string, paths []string) map[string]string {
	digests := map[string]string{}
	for _, hostPath := range paths {
		digests[hostPath] = ""
		if content, err := readRegular(filepath.Join(root, hostPath)); err == nil {
			digests[hostPath] = adoption.Digest(content)
		}
	}
	return digests
}
