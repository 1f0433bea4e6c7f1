package render_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubeproxyv1 "k8s.io/kube-proxy/config/v1alpha1"

	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func TestDisabledAddonsAreLeftOutOrKept(t *testing.T) {
	const manifest = "manifest: '{apiVersion: v1, kind: Namespace, metadata: {name: NAME}}'"
	user := func(name, toggle string) string {
		return "{name: " + name + ", " + toggle + ", " + strings.Replace(manifest, "NAME", name, 1) + "}"
	}
	for line, want := range map[string]string{
		"":                            "eyewall cni kube-proxy coredns",
		"network: {provider: cilium}": "eyewall cni coredns",
		"network: {provider: routed}": "eyewall kube-proxy coredns",
		"components: {cni: {enable: false}, coredns: {enable: false, keep: " +
			"true}}": "eyewall kube-proxy coredns(kept)",
		"addons: [" + user("z", "enable: true") + ", " + user("b", "enable: false") + ", " + user("a",
			"enable: false, keep: true") + "]": "eyewall cni kube-proxy coredns z a(kept)",
	} {
		var got []string
		for _, addon := range addons(t, cluster(t, line)) {
			name := addon.GetName()
			if addon.GetKeep() {
				name += "(kept)"
			}
			got = append(got, name)
			wantEqual(t, name+" has no objects", len(addon.GetObjects()) == 0, addon.GetKeep())
		}
		wantEqual(t, line, strings.Join(got, " "), want)
	}
}

func TestObjectsCarryOnlyWhatWeMeanToOwn(t *testing.T) {
	noise := regexp.MustCompile(`"\w+":(null|\{\}|\[\]|0\b)|"status":|stringData|node-role.kubernetes.io/master`)
	for _, target := range providers(t) {
		for _, addon := range addons(t, target) {
			for _, object := range addon.GetObjects() {
				if found := noise.Find(object); found != nil {
					t.Errorf("%s in %s", found, object)
				}
			}
		}
	}
}

func TestEveryAcceptedTokenHasASecret(t *testing.T) {
	target := cluster(t)
	target.Keys.BootstrapToken = tokens(2, 1, 2)
	secrets := objects[corev1.Secret](t, target)
	wantEqual(t, "names", slices.Sorted(maps.Keys(secrets)), []string{"bootstrap-token-token1", "bootstrap-token-token2"})
	wantEqual(t, "the older secret", string(secrets["bootstrap-token-token1"].Data["token-secret"]), "0000000000000001")

	target.Keys.BootstrapToken.Accepted[0].Secret = []byte("hunter2")
	if _, err := render.Addons(target); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("for a malformed token got %v, want an error that does not reveal it", err)
	}
}

func TestKubeletsMayJoinRenewAndLeave(t *testing.T) {
	const csr = "system:certificates.k8s.io:certificatesigningrequests:"
	roles := map[string][]string{}
	for _, binding := range objects[rbacv1.ClusterRoleBinding](t, cluster(t)) {
		for _, subject := range binding.Subjects {
			roles[subject.Name] = append(roles[subject.Name], binding.RoleRef.Name)
			slices.Sort(roles[subject.Name])
		}
	}
	wantEqual(t, "bootstrappers", roles["system:bootstrappers"], []string{
		csr + "nodeclient", csr + "selfnodeclient", "system:node-bootstrapper",
	})
	wantEqual(t, "nodes", roles["system:nodes"], []string{"kubelet-delete", csr + "selfnodeclient"})
	wantEqual(t, "the default service account", roles["default"], nil)
}

func TestDaemonSetsTolerateOnlyNamedTaints(t *testing.T) {
	want := []string{
		"node-role.kubernetes.io/controller", "node.kubernetes.io/not-ready", "node.cloudprovider.kubernetes.io/uninitialized",
		"example.com/spot",
	}
	for _, target := range append(providers(t, "cloudProvider: external", "daemonSetTolerations: [example.com/spot]"),
		clusterFile(t, "full")) {
		for name, daemonSet := range objects[appsv1.DaemonSet](t, target) {
			var keys []string
			for _, toleration := range daemonSet.Spec.Template.Spec.Tolerations {
				keys = append(keys, toleration.Key)
			}
			wantEqual(t, name, slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(want)))
		}
	}
}

func TestAUsersDaemonSetGetsTolerationsOnlyOnRequest(t *testing.T) {
	target := clusterFile(t, "full")
	target.Configs.Addons.Addons[0].SystemTolerations = false
	wantEqual(t, "tolerations", len(allPods(t, target)["agent"].Tolerations), 1)
}

func TestCoreDNSPrefersControllersAndSeparateNodes(t *testing.T) {
	template := objects[appsv1.Deployment](t, cluster(t))["coredns"].Spec.Template
	nodes, pods := template.Spec.Affinity.NodeAffinity, template.Spec.Affinity.PodAntiAffinity
	wantEqual(t, "the preferred label", nodes.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchExpressions[0].Key,
		"node.kubernetes.io/controller")
	apart := pods.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm
	wantEqual(t, "kept apart by", apart.TopologyKey, corev1.LabelHostname)
	wantEqual(t, "kept apart from", apart.LabelSelector.MatchLabels, template.Labels)
	wantEqual(t, "required nodes", nodes.RequiredDuringSchedulingIgnoredDuringExecution, nil)
	wantEqual(t, "required distance", pods.RequiredDuringSchedulingIgnoredDuringExecution, nil)
	wantEqual(t, "tolerations", template.Spec.Tolerations, []corev1.Toleration{
		{Key: "node-role.kubernetes.io/controller", Operator: corev1.TolerationOpExists},
	})
}

func TestCoreDNSGrowsBeforeANewControllerServes(t *testing.T) {
	target := cluster(t)
	target.Servers = []string{"192.0.2.11:7443", "192.0.2.12:7443", "192.0.2.13:7443"}
	wantEqual(t, "replicas", *objects[appsv1.Deployment](t, target)["coredns"].Spec.Replicas, 3)
}

func TestGrowthScalesCoreDNSAndRollsNoPod(t *testing.T) {
	for _, target := range providers(t) {
		before := allPods(t, target)
		for i, want := range []int32{2, 3, 4, 5} {
			target.Controllers = append(target.Controllers, controller(i+2))
			wantEqual(t, "replicas", *objects[appsv1.Deployment](t, target)["coredns"].Spec.Replicas, want)
		}
		wantEqual(t, "pods", allPods(t, target), before)
	}
}

func TestKubeProxyModeDefaultsByVersion(t *testing.T) {
	for _, test := range []struct{ version, line, want string }{
		{"v1.33.4", "", "ipvs"},
		{"v1.34.3", "", "ipvs"},
		{"v1.35.0", "", "nftables"},
		{"v1.37.2", "components: {kubeProxy: {mode: iptables}}", "iptables"},
	} {
		file := objects[corev1.ConfigMap](t, clusterAt(t, test.version, test.line))["kube-proxy"].Data["config.yaml"]
		got := decode[kubeproxyv1.KubeProxyConfiguration](t, []byte(file))
		wantEqual(t, test.version, string(got.Mode), test.want)
		wantEqual(t, "metrics", got.MetricsBindAddress, "0.0.0.0:10249")
	}
}

func TestKubeProxyListsItsPorts(t *testing.T) {
	for overlay, want := range map[string]int32{"{}": 10249, "{metricsBindAddress: 0.0.0.0}": 10249,
		"{metricsBindAddress: '[::]:9000'}": 9000} {
		ports := allPods(t, cluster(t, "components: {kubeProxy: {config: "+overlay+"}}"))["kube-proxy"].Containers[0].Ports
		wantEqual(t, overlay, []int32{ports[0].ContainerPort, ports[1].ContainerPort}, []int32{want, 10256})
	}
}

func TestANewConfigRollsItsPods(t *testing.T) {
	const cilium = "network: {provider: cilium}"
	for name, lines := range map[string][2]string{
		"kube-proxy": {"", "components: {kubeProxy: {config: {oomScoreAdj: 0}}}"},
		"flannel":    {"", "network: {podCIDR: 10.40.0.0/16}"},
		"cilium":     {cilium, cilium + "\ncomponents: {kubeProxy: {enable: true}}"},
	} {
		before := objects[appsv1.DaemonSet](t, cluster(t, lines[0]))[name].Spec.Template.Annotations
		after := objects[appsv1.DaemonSet](t, cluster(t, lines[1]))[name].Spec.Template.Annotations
		if maps.Equal(before, after) {
			t.Errorf("%s keeps its annotations %v", name, before)
		}
	}
}

func TestCiliumReplacesKubeProxyUnlessThatIsEnabled(t *testing.T) {
	for line, want := range map[string]string{"": "true", "components: {kubeProxy: {enable: true}}": "false"} {
		settings := objects[corev1.ConfigMap](t, cluster(t, "network: {provider: cilium}", line))["cilium-config"]
		wantEqual(t, line, settings.Data["kube-proxy-replacement"], want)
	}
}

func TestNetworkPodsReachTheApiserverWithoutItsService(t *testing.T) {
	for apiServer, want := range map[string]string{
		"{hosts: [api.example.com], externalPort: 443}": "api.example.com:443",
		"{hosts: [api.example.com], localProxy: true}":  "127.0.0.1:7445",
	} {
		pods := everyPod(t, "apiServer: "+apiServer)
		for _, name := range []string{"cilium", "cilium-operator", "flannel", "kube-proxy"} {
			env := map[string]string{}
			for _, variable := range pods[name].Containers[0].Env {
				env[variable.Name] = variable.Value
			}
			wantEqual(t, name, env["KUBERNETES_SERVICE_HOST"]+":"+env["KUBERNETES_SERVICE_PORT"], want)
			wantEqual(t, name+" is on the host's network", pods[name].HostNetwork, true)
		}
	}
}

func TestProvidersFollowTheAddressFamilies(t *testing.T) {
	for _, test := range []struct{ ranges, flannel, cilium string }{
		{
			"podCIDR: '10.20.0.0/16,fd00:20::/56', serviceCIDR: '10.3.0.0/16,fd00:3::/112'",
			`{"EnableIPv4":true,"Network":"10.20.0.0/16","EnableIPv6":true,"IPv6Network":"fd00:20::/56","Backend":{"Type":"vxlan"}}`, "true,true,",
		},
		{
			"podCIDR: 'fd00:20::/56', serviceCIDR: 'fd00:3::/112'",
			`{"EnableIPv4":false,"EnableIPv6":true,"IPv6Network":"fd00:20::/56","Backend":{"Type":"vxlan"}}`, "false,true,ipv6",
		},
	} {
		flannel := objects[corev1.ConfigMap](t, cluster(t, "network: {"+test.ranges+"}"))["flannel"].Data
		wantEqual(t, "flannel", strings.Join(strings.Fields(flannel["net-conf.json"]), ""), test.flannel)
		cilium := objects[corev1.ConfigMap](t, cluster(t, "network: {provider: cilium, "+test.ranges+"}"))["cilium-config"].Data
		wantEqual(t, "cilium", cilium["enable-ipv4"]+","+cilium["enable-ipv6"]+","+cilium["underlay-protocol"], test.cilium)
	}
}

func TestFlannelIsReadyOnceItsImageSaysSo(t *testing.T) {
	for override, want := range map[string]string{
		"''": "/readyz", "own.example:5000/flannel:v0.28.9": "/readyz",
		"own.example/flannel:v0.29.0@sha256:" + strings.Repeat("0", 64): "/readyz",
		"own.example/flannel:v0.27.4":                                   "/healthz", "own.example/flannel:stable": "/healthz",
	} {
		flanneld := allPods(t, cluster(t, "images: {overrides: {flannel: "+override+"}}"))["flannel"].Containers[0]
		wantEqual(t, override, flanneld.ReadinessProbe.HTTPGet.Path, want)
	}
}

func TestANodesAddressesFollowTheClustersFamilies(t *testing.T) {
	node := worker("default")
	node.Addresses = addresses("192.0.2.21", "2001:db8::21")
	for ranges, want := range map[string]string{
		"podCIDR: '10.20.0.0/16,fd00:20::/56', serviceCIDR: '10.3.0.0/16,fd00:3::/112'": "192.0.2.21,2001:db8::21",
		"podCIDR: 'fd00:20::/56,10.20.0.0/16', serviceCIDR: 'fd00:3::/112,10.3.0.0/16'": "2001:db8::21,192.0.2.21",
		"podCIDR: 'fd00:20::/56', serviceCIDR: 'fd00:3::/112'":                          "2001:db8::21,192.0.2.21",
	} {
		target := cluster(t, "network: {"+ranges+"}")
		wantFlag(t, hostSpec(t, target, node).GetKubelet().GetArgs(), "node-ip", want)
		wantEqual(t, "flannel is given the IPv6 address under "+ranges,
			slices.Contains(allPods(t, target)["flannel"].Containers[0].Command, "--public-ipv6=$(NODE_IP)"), strings.Contains(ranges, "/56,10."))
	}
}

func TestALoneCoreDNSPodGoesOnlyOnceItsSuccessorIsReady(t *testing.T) {
	target := cluster(t)
	target.SingleNode = true
	spec := objects[appsv1.Deployment](t, target)["coredns"].Spec
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxUnavailable, int(*spec.Replicas), false)
	if err != nil || *spec.Replicas != 1 || unavailable != 0 {
		t.Errorf("of %d pods, %d may be unavailable: %v", *spec.Replicas, unavailable, err)
	}
}
