package takeover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/predecessor"
)

const (
	systemCore = "/api/v1/namespaces/kube-system/"
	systemApps = "/apis/apps/v1/namespaces/kube-system/"
	// kubeletsAtOnce keeps a thousand hosts to seconds, and is no load for an apiserver.
	kubeletsAtOnce = 16
)

// readKubernetes adds all that comes through the API.
func readKubernetes(ctx context.Context, o Options, t tool, f *Facts) {
	a, nodes := connect(ctx, o, t, f)
	if a == nil {
		return
	}
	defer a.close()
	f.Name, f.Endpoint = a.cluster, strings.TrimPrefix(a.server, "https://")
	pods, err := list[corev1.Pod](ctx, a, systemCore+"pods")
	if err != nil {
		f.obstaclef("the pods of kube-system could not be read (%v); bring the cluster back to health first", err)
		return
	}
	f.Hosts = hostsOf(nodes, pods)
	f.Self = findSelf(o, f)
	readAddons(ctx, a, f)
	if t.readCluster != nil {
		t.readCluster(ctx, a.get, f)
	}
	var group sync.WaitGroup
	turns := make(chan struct{}, kubeletsAtOnce)
	for _, h := range f.Hosts {
		turns <- struct{}{}
		group.Go(func() {
			defer func() { <-turns }()
			readKubelet(ctx, a, h)
		})
	}
	group.Wait()
	for _, h := range f.Hosts {
		if h.isController() && len(h.addresses()) > 0 {
			readAPIServer(ctx, a, f, h)
		}
	}
}

// connect returns nil if no kubeconfig of the tool's can list the Nodes.
func connect(ctx context.Context, o Options, t tool, f *Facts) (*api, []corev1.Node) {
	var failures []string
	for i, kubeconfig := range t.kubeconfigs {
		a, err := openAPI(o, kubeconfig)
		if err == nil {
			var nodes []corev1.Node
			if nodes, err = list[corev1.Node](ctx, a, "/api/v1/nodes"); err == nil {
				return a, nodes
			}
			a.close()
		}
		if i == 0 || !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, kubeconfig+": "+err.Error())
		}
	}
	f.obstaclef("Kubernetes could not be read (%s); mend the cluster or the file, until `kubectl --kubeconfig %s get nodes` works",
		strings.Join(failures, "; "), t.kubeconfigs[0])
	return nil, nil
}

func hostsOf(nodes []corev1.Node, pods []corev1.Pod) []*Host {
	var hosts []*Host
	byName := map[string]*Host{}
	for i := range nodes {
		h := &Host{Node: &nodes[i], StaticPods: map[string]*corev1.Pod{}}
		hosts, byName[h.name()] = append(hosts, h), h
	}
	for i, pod := range pods {
		if h := byName[pod.Spec.NodeName]; h != nil && pod.Annotations[corev1.MirrorPodAnnotationKey] != "" {
			h.StaticPods[strings.TrimSuffix(pod.Name, "-"+h.name())] = &pods[i]
		}
	}
	slices.SortFunc(hosts, func(a, b *Host) int { return cmp.Compare(a.name(), b.name()) })
	return hosts
}

func (h *Host) isController() bool { return h.StaticPods[bundle.APIServer] != nil }

// findSelf returns the name of this host's Node, or "".
func findSelf(o Options, f *Facts) string {
	candidates := []string{f.flags(bundle.APIServer).value("advertise-address")}
	own, _ := net.InterfaceAddrs() // With none, the plan asks for --name.
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			candidates = append(candidates, prefix.Addr().String())
		}
	}
	for _, address := range candidates {
		if i := slices.IndexFunc(f.Hosts, func(h *Host) bool { return h.has(address) }); i >= 0 {
			if name := f.Hosts[i].name(); o.Name != "" && o.Name != name {
				f.obstaclef("this host has the address of the Node %s, and a Node keeps its name; leave out --name", name)
			}
			return f.Hosts[i].name()
		}
	}
	return o.Name
}

func readAddons(ctx context.Context, a *api, f *Facts) {
	optional := func(path string, into any) {
		if err := a.get(ctx, path, into); err != nil && !errors.Is(err, errNotFound) {
			f.obstaclef("%s could not be read (%v); bring the cluster back to health first", path, err)
		}
	}
	for _, name := range []string{"coredns", "kube-dns"} {
		var service corev1.Service
		if optional(systemCore+"services/"+name, &service); len(service.Spec.ClusterIPs) > 0 {
			f.DNSAddresses = service.Spec.ClusterIPs
		}
	}
	var namespace corev1.Namespace
	optional(strings.TrimSuffix(systemCore, "/"), &namespace)
	f.SystemLabels = namespace.Labels
	configOf := func(pod *corev1.PodTemplateSpec) string {
		var stored corev1.ConfigMap
		source := predecessor.SourceOf(&pod.Spec)
		if source.ConfigMap != "" {
			optional(systemCore+"configmaps/"+source.ConfigMap, &stored)
		}
		return cmp.Or(stored.Data[source.Key], pod.Annotations[source.Annotation])
	}
	if optional(systemApps+"deployments/coredns", &f.CoreDNS); f.CoreDNS != nil {
		f.Corefile = configOf(&f.CoreDNS.Spec.Template)
	}
	if optional(systemApps+"daemonsets/kube-proxy", &f.KubeProxy); f.KubeProxy != nil {
		f.KubeProxyConfig = configOf(&f.KubeProxy.Spec.Template)
	}
}

// readKubelet leaves out what fails, which Translate then names.
func readKubelet(ctx context.Context, a *api, h *Host) {
	if !h.isReady() {
		return
	}
	proxy := "/api/v1/nodes/" + h.name() + "/proxy/"
	var answer struct{ KubeletConfig json.RawMessage }
	if a.get(ctx, proxy+"configz", &answer) != nil {
		return
	}
	h.KubeletConfig = answer.KubeletConfig
	// Only Go's profiling handler tells the flags that are no part of the configuration.
	if line, _, err := a.fetch(ctx, proxy+"debug/pprof/cmdline"); err == nil {
		h.KubeletArgs = strings.Split(string(line), "\x00")[1:]
	}
}

// readAPIServer calls a controller's own apiserver, since a load balancer would hide one that is down.
func readAPIServer(ctx context.Context, a *api, f *Facts, h *Host) {
	args := h.flags(bundle.APIServer)
	host := cmp.Or(args.value("advertise-address"), h.addresses()[0].String())
	if bound := args.value("bind-address"); h.has(bound) {
		host = bound
	}
	own := a.at(net.JoinHostPort(host, cmp.Or(args.value("secure-port"), strconv.Itoa(bundle.APIServerPort))))
	defer own.close()
	var info version.Info
	_, certificate, err := own.fetch(ctx, "/readyz")
	if err = cmp.Or(err, own.get(ctx, "/version", &info)); err != nil {
		f.obstaclef("the apiserver of %s, at %s, is not ready (%v); bring it back to health first", h.name(), own.server, err)
	}
	h.Version, h.Certificate = info.GitVersion, certificate
}

// flags returns those in the mirror pod of one of the host's programs.
func (h *Host) flags(program string) flags {
	if pod := h.StaticPods[program]; pod != nil {
		return h.flagsOf(mainContainer(pod, program))
	}
	return nil
}

func (h *Host) isReady() bool {
	return slices.ContainsFunc(h.Node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
