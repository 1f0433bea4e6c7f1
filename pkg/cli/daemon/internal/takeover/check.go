package takeover

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// Contradictions lists where a cluster file differs from the running cluster in what can never change, or must not
// during an adoption. The plan must have no obstacles.
func (p *Plan) Contradictions(file *config.Cluster) (found []string) {
	running := p.Cluster
	const never, later = "which can never change", "which can change only after the adoption"
	for _, f := range []struct{ path, running, file, why string }{
		{"kubernetesVersion", running.KubernetesVersion, file.KubernetesVersion, "and `ctl upgrade` comes after the adoption"},
		{"network.provider", string(running.Network.Provider), string(file.Network.Provider), "since it keeps its own pod network"},
		{"network.serviceCIDR", running.Network.ServiceCIDR.String(), file.Network.ServiceCIDR.String(), never},
		{"network.domain", running.Network.Domain, file.Network.Domain, never},
		{"network.podCIDR", p.podRange(running), p.podRange(file), never},
		{"network.nodeMaskSize", p.nodeBits(running), p.nodeBits(file), never},
		{"apiServer.aggregation", fmt.Sprint(running.APIServer.Aggregation), fmt.Sprint(file.APIServer.Aggregation), later},
		{"apiServer.hosts[0] and externalPort", endpointOf(running), endpointOf(file), later},
		{"apiServer.serviceAccountIssuer", issuerOf(running), issuerOf(file), later},
	} {
		if f.running != f.file {
			addf(&found, "%s: the file has %s and the cluster %s, %s; state the cluster's, as `controlplane-d adopt --plan` does",
				f.path, f.file, f.running, f.why)
		}
	}
	if was, now := running.EtcdRelease(), file.EtcdRelease(); now == nil || !was.EqualTo(now) {
		addf(&found, "images.overrides.etcd: the file does not run etcd %s, as the cluster does, and an upgrade comes after the adoption; "+
			"state the image that `controlplane-d adopt --plan` does", was)
	}
	for _, program := range programs()[:3] {
		image := file.Images.Overrides[program]
		if v := taggedVersion(image); v != "" && image != running.Images.Overrides[program] && "v"+v != running.KubernetesVersion {
			addf(&found, "images.overrides.%s: its tag is not %s, and an upgrade comes after the adoption; remove the override",
				program, running.KubernetesVersion)
		}
	}
	return append(found, p.poolContradictions(file)...)
}

func (p *Plan) poolContradictions(file *config.Cluster) (found []string) {
	hosts := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Record.GetHosts())) {
		pool := p.Record.GetHosts()[name].GetPool()
		hosts[pool] = append(hosts[pool], name)
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		was, _ := p.Cluster.Pool(name)
		now, has := file.Pool(name)
		if !has {
			addf(&found, "nodePools: the file lacks the pool %s, of %s; copy it from the file that `controlplane-d adopt --plan` prints today",
				name, nodename.Some(hosts[name]))
			continue
		}
		before, after := kubeletOf(p.Cluster, was), kubeletOf(file, now)
		if fatal := slices.DeleteFunc(before.differences(after), func(s string) bool { return !among(fatalKubeletSettings, s) }); len(fatal) > 0 {
			addf(&found, "kubelet: for %s the file changes %s, which cannot change under running pods; state the cluster's, "+
				"as `controlplane-d adopt --plan` does", nodename.Some(hosts[name]), strings.Join(fatal, ", "))
		}
	}
	return found
}

func kubeletOf(c *config.Cluster, pool config.NodePool) kubelet {
	k := kubelet{fieldsOf(c.Kubelet.Config), parseFlags(pool.Kubelet.ExtraArgs)}
	k.config.add("", pool.Kubelet.Config)
	k.args = append(parseFlags(c.Kubelet.ExtraArgs).without(k.args.names()...), k.args...)
	// A default is the same whether or not it is stated.
	usual := fieldsOf([]byte(kubeletDefaults))
	maps.DeleteFunc(k.config, func(name, value string) bool { return usual[name] == value })
	return k
}

func (p *Plan) podRange(c *config.Cluster) string {
	if p.podRangeIsOpen {
		return ""
	}
	return c.Network.PodCIDR.String()
}

// nodeBits goes by the running ranges, so that a change of those is one mistake.
func (p *Plan) nodeBits(c *config.Cluster) string {
	if p.podRangeIsOpen {
		return ""
	}
	n := p.Cluster.Network
	n.NodeMaskSize = c.Network.NodeMaskSize
	var sizes []string
	for _, prefix := range n.PodCIDR {
		sizes = append(sizes, fmt.Sprint(n.NodeBits(prefix)))
	}
	return strings.Join(sizes, ",")
}

// endpointOf is where kubelets call until the last stage, with the old apiservers' certificates.
func endpointOf(c *config.Cluster) string {
	if len(c.APIServer.Hosts) == 0 {
		return "none"
	}
	return net.JoinHostPort(c.APIServer.Hosts[0], fmt.Sprint(c.APIServer.ExternalPort))
}

func issuerOf(c *config.Cluster) string { return render.IssuersOf(c.APIServer).Names[0] }
