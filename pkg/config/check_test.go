package config

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

func TestRules(t *testing.T) {
	// Each text is line 3 of its file, and has exactly one mistake.
	for _, tc := range []struct{ text, want string }{
		{"apiVersion: eyewall/v2", `apiVersion: "eyewall/v2" is unknown`},
		{"kind: cluster", "kind: …write Cluster"},
		{"podCIDR: 10.8.0.0/16", "podCIDR: unknown field; indent it under network"},
		{"network: {provder: none}", `network.provder: …did you mean "provider"?`},
		{"network: flannel", "network: must be a mapping"},
		{"components: {coredns: false}", "components.coredns: …write {enable: false}"},
		{"components: {coredns: {enabled: false}}", `components.coredns.enabled: …did you mean "enable"?`},
		{"components: {cni: {enable: maybe}}", `components.cni.enable: "maybe" is not a boolean`},
		{"components: {kubeProxy: {mode: userspace}}", "components.kubeProxy.mode: …use one of ipvs, nftables, iptables"},
		{"cloudProvider: aws", "cloudProvider: …write external"},

		{"network: {provider: calico}", "network.provider: …as an addon"},
		{"network: {domain: a_b}", "network.domain: "},
		{"network: {podCIDR: 10.0.0.0/8, serviceCIDR: 10.3.0.0/24}", "network.serviceCIDR: podCIDR 10.0.0.0/8 overlaps serviceCIDR 10.3.0.0/24"},
		{"network: {podCIDR: '2001:db8:42::/56', serviceCIDR: '2001:db8:42:1::/112'}",
			"network.serviceCIDR: …2001:db8:42::/56 overlaps…2001:db8:42:1::/112"},
		{"network: {podCIDR: 10.0.0.0/8}", "network.podCIDR: podCIDR 10.0.0.0/8 overlaps serviceCIDR 10.3.0.0/16"},
		{"network: {podCIDR: 10.2.0.0/25}", "network.podCIDR: …each node takes a /24"},
		{"network: {podCIDR: 'fd00::/40', serviceCIDR: 'fd01::/112'}", "network.podCIDR: …use a /48 or smaller"},
		{"network: {podCIDR: 10.2.0.1/16}", "network.podCIDR: …write 10.2.0.0/16"},
		{"network: {podCIDR: 10.2.0.0}", `network.podCIDR: "10.2.0.0" is not an address range`},
		{"network: {podCIDR: 127.0.0.0/16}", "network.podCIDR: …reserved"},
		{"network: {podCIDR: '10.8.0.0/16,10.9.0.0/16'}", "network.podCIDR: must be one range"},
		{"network: {podCIDR: '10.8.0.0/16,fd00::/56'}", "network.podCIDR: …differ in address families"},
		{"network: {serviceCIDR: 10.3.0.0/29}", "network.serviceCIDR: …too small"},
		{"network: {serviceCIDR: 10.128.0.0/11}", "network.serviceCIDR: …too large"},

		{"apiServer: {hosts: api.example.com}", "apiServer.hosts: must be a list"},
		{"apiServer: {hosts: ['https://u:hunter2@a.example.com:443']}", "apiServer.hosts[0]: …apiServer.externalPort"},
		{"apiServer: {hosts: [192.0.2.300]}", "apiServer.hosts[0]: …neither"},
		{"apiServer: {hosts: [0.0.0.0]}", "apiServer.hosts[0]: …every client can dial"},
		{"apiServer: {hosts: [a, 10.3.0.9]}", "apiServer.hosts[1]: …lies in serviceCIDR"},
		{"apiServer: {hosts: [~]}", "apiServer.hosts[0]: is empty"},
		{"apiServer: {externalPort: 70000}", "apiServer.externalPort: 70000 is not a port"},
		{"apiServer: {externalPort: 0443}", "apiServer.externalPort: …octal or decimal"},
		{"apiServer: {serviceAccountIssuer: ''}", "apiServer.serviceAccountIssuer: is not an http or https URL"},

		{"apiServer: {extraArgs: [--secure-port=hunter2]}", "apiServer.extraArgs[0]: --secure-port belongs to Eyewall…apiServer.externalPort"},
		{"apiServer: {extraArgs: [-service_cluster_ip_range=x]}", "apiServer.extraArgs[0]: …network.serviceCIDR"},
		{"apiServer: {extraArgs: [--a=1,hunter2]}", "apiServer.extraArgs[1]: …quote a value that has commas"},
		{"apiServer: {extraArgs: [--token hunter2]}", `apiServer.extraArgs[0]: …with "=" and no space`},
		{"apiServer: {extraArgs: [--a=1 --secure-port=2]}", "apiServer.extraArgs[0]: holds more than one flag"},
		{"apiServer: {extraArgs: {token: hunter2}}", "apiServer.extraArgs: must be a list"},
		{"controllerManager: {extraArgs: [--cluster-signing-duration=1h]}", "controllerManager.extraArgs[0]: …certificates.kubeletLifetime"},
		{"scheduler: {extraArgs: [--kubeconfig=/a]}", "scheduler.extraArgs[0]: --kubeconfig belongs"},
		{"etcd: {extraArgs: [-initial-cluster-state=new]}", "etcd.extraArgs[0]: --initial-cluster-state belongs"},
		{"etcd: {extraEnv: {ETCD_DATA_DIR: hunter2}}", "etcd.extraEnv.ETCD_DATA_DIR: belongs to Eyewall"},
		{"etcd: {extraEnv: {TOKEN=hunter2}}", "etcd.extraEnv.TOKEN=...: is not a key"},
		{"etcd: {extraEnv: [TOKEN=hunter2]}", "etcd.extraEnv: must be a mapping"},
		{"etcd: {extraEnv: {A: [hunter2]}}", "etcd.extraEnv.A: must be a single value"},
		{"etcd: {extraEnv: {A: null}}", "etcd.extraEnv.A: is null to YAML"},
		{"etcd: {extraEnv: {A: &hunter2 }}", "etcd.extraEnv.A: is null to YAML"},
		{"etcd: {extraEnv: {1A: hunter2}}", "etcd.extraEnv.1A: is not a variable's name"},
		{"etcd: {extraFiles: [{name: ../a, content: hunter2}]}", "etcd.extraFiles[0].name: …plain file name"},
		{"etcd: {extraFiles: [{name: a, content: x}, {name: a, content: x}]}", "etcd.extraFiles[1].name: …also used by etcd.extraFiles[0]"},
		{"etcd: {extraFiles: [{name: a}]}", "etcd.extraFiles[0]: has no content"},
		{"etcd: {extraFiles: [{name: a, content: x, file: b}]}", "etcd.extraFiles[0].file: cannot be combined"},
		{"etcd: {extraFiles: [{name: a, content: " + strings.Repeat("x", maxHostFileSize+1) + "}]}", "etcd.extraFiles[0]: is larger than 1 MiB"},
		{"etcd: {extraVolumes: [{hostPath: /var//log/, mountPath: /a}]}", "etcd.extraVolumes[0].hostPath: /var/log is a system directory"},
		{"etcd: {extraVolumes: [{hostPath: /etc/kubernetes/pki, mountPath: /a}]}", "etcd.extraVolumes[0].hostPath: …system directory"},
		{"etcd: {extraVolumes: [{hostPath: /srv/a/../../etc, mountPath: /a}]}", "etcd.extraVolumes[0].hostPath: …plain absolute path"},
		{"etcd: {extraVolumes: [{hostPath: /srv/a, mountPath: /etc}]}", "etcd.extraVolumes[0].mountPath: …collides with /etc/kubernetes"},
		{"etcd: {extraVolumes: [{hostPath: /srv/a, mountPath: /etc/kubernetes/x}]}", "etcd.extraVolumes[0].mountPath: …collides"},
		{"etcd: {extraVolumes: [{hostPath: /srv/a, mountPath: /var/lib/etcd}]}", "etcd.extraVolumes[0].mountPath: Eyewall mounts"},

		{"kubelet: {extraArgs: [--node_ip=x]}", "kubelet.extraArgs[0]: --node-ip belongs…--address"},
		{"kubelet: {extraArgs: [--node-labels=node-role.kubernetes.io/a=]}", "kubelet.extraArgs[0]: a kubelet may not…nodePools"},
		{"kubelet: {config: {maxpods: 1}}", `kubelet.config.maxpods: …did you mean "maxPods"?`},
		{"kubelet: {config: {zzz: 1}}", "kubelet.config.zzz: unknown field; check its spelling"},
		{"kubelet: {config: {maxPods: 3000000000}}", "kubelet.config.maxPods: 3000000000 is out of range"},
		{"kubelet: {config: {syncFrequency: 30}}", `kubelet.config.syncFrequency: "30" is not a duration`},
		{"kubelet: {config: {staticPodPath: /a}}", "kubelet.config.staticPodPath: …staticPods"},
		{"kubelet: {config: {authentication: {anonymous: {enabled: true}}}}", "kubelet.config.authentication.anonymous.enabled: belongs"},
		{"kubelet: {config: {kind: Pod}}", "kubelet.config.kind: must be KubeletConfiguration"},
		{"kubelet: {downloadURL: 'https://a.example.com/{os}'}", "kubelet.downloadURL: has an unknown placeholder"},
		{"kubelet: {downloadURL: 'https://u:hunter2@a.example.com/k'}", "kubelet.downloadURL: holds a user name or password"},
		{"components: {kubeProxy: {config: {mode: ipvs}}}", "components.kubeProxy.config.mode: …set components.kubeProxy.mode"},

		{"nodePools: [{name: A}]", `nodePools[0].name: "A" is not a valid name`},
		{"nodePools: [{naem: a}]", `nodePools[0].naem: …did you mean "name"?`},
		{"nodePools: [{name: a}, {name: a}]", "nodePools[1].name: …also used by nodePools[0]"},
		{"nodePools: [{name: a, labels: {eyewall.io/pool: b}}]", "nodePools[0].labels.eyewall.io/pool: …belong to Eyewall"},
		{"nodePools: [{name: a, labels: {b: c d}}]", `nodePools[0].labels.b: "c d" is not a valid value`},
		{"nodePools: [{name: a, taints: [b=c]}]", "nodePools[0].taints[0]: …has no effect"},
		{"nodePools: [{name: a, taints: ['b:noschedule']}]", `nodePools[0].taints[0].effect: …did you mean "NoSchedule"?`},
		{"nodePools: [{name: a, kubelet: {config: {registerWithTaints: []}}}]", "nodePools[0].kubelet.config.registerWithTaints: belongs"},
		{"nodePools: [{name: a, forgetAfter: 1m}]", "nodePools[0].forgetAfter: applies only to ephemeral"},
		{"nodePools: [{name: a, ephemeral: true, forgetAfter: 0s}]", "nodePools[0].forgetAfter: 0s is out of range"},
		{"nodePools: [{name: controller, ephemeral: true}]", "nodePools[0].ephemeral: "},
		{"daemonSetTolerations: ['a=b:NoSchedule']", "daemonSetTolerations[0]: …only its key"},

		{"images: {registry: 'https://a.example.com'}", "images.registry: is not a registry"},
		{"images: {registry: mirror}", "images.registry: is not a registry"},
		{"images: {overrides: {kube_proxy: 'a:1'}}", `images.overrides.kube_proxy: …did you mean "kube-proxy"?`},
		{"images: {overrides: {etcd: 'A B'}}", "images.overrides.etcd: is not an image reference"},
		{"images: {overrides: {etcd: a.example.com/etcd}}", "images.overrides.etcd: …no tag or digest"},
		{"certificates: {lifetime: 1y}", `certificates.lifetime: "1y" is not a duration`},
		{"certificates: {lifetime: 999999999d}", "certificates.lifetime: …is not a duration"},
		{"certificates: {kubeletLifetime: 59s}", "certificates.kubeletLifetime: 59s is out of range; use 1m to"},
		{"bootstrapToken: {rotateEvery: 1h, overlap: 2h}", "bootstrapToken.overlap: 2h is not shorter"},
		{"rollout: {timeout: -1m}", "rollout.timeout: -1m is out of range"},
		{"rollout: {maxUnavailable: 0}", "rollout.maxUnavailable: "},
		{"rollout: {maxUnavailable: 101%}", "rollout.maxUnavailable: "},
	} {
		t.Run(tc.text[:min(len(tc.text), 60)], func(t *testing.T) {
			_, err := loadWith(minimal+tc.text, nil)
			wantErrors(t, err, "c.yaml:3: "+tc.want)
		})
	}
}

func TestNameAndVersion(t *testing.T) {
	for text, wants := range map[string][]string{
		"kind: Cluster":                         {"c.yaml:1: kubernetesVersion: is required", "c.yaml:1: name: is required"},
		"name: ../a\nkubernetesVersion: latest": {`c.yaml:1: name: "../a" is not a valid name`, `c.yaml:2: kubernetesVersion: "latest" is not`},
		"name: a\nkubernetesVersion: 1.32.9":    {"c.yaml:2: kubernetesVersion: v1.32.9 is too old"},
		"name: a\nversion: v1.34.3":             {`c.yaml:2: version: unknown field; did you mean "kubernetesVersion"?`},
	} {
		_, err := loadWith(text, nil)
		wantErrors(t, err, wants...)
	}
}

// The decoder must cope with every type that the upstream structs hold, whatever value it meets.
func TestEveryUpstreamFieldTakesAnyShape(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var visit func(typ reflect.Type)
	visit = func(typ reflect.Type) {
		if typ = indirect(typ); seen[typ] {
			return
		}
		seen[typ] = true
		for _, text := range []string{"{zzz: 1}", "[1]", "1", "a"} {
			docs, _ := document.Parse(text, document.Options{MaxValues: 10})
			d := newDecoder("")
			value := d.value(docs[0], typ, "field")
			if value == nil && len(d.errs) > 0 {
				continue
			}
			if err := json.Unmarshal(encodeJSON(value), reflect.New(typ).Interface()); err != nil || value == nil {
				t.Errorf("%s as %s is neither decoded nor reported: %v", text, typ, err)
			}
		}
		switch {
		case selfDecoding(typ):
		case typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map:
			visit(typ.Elem())
		case typ.Kind() == reflect.Struct:
			for _, f := range fieldsOf(typ) {
				visit(f.typ)
			}
		}
	}
	visit(reflect.TypeFor[Cluster]())
	visit(reflect.TypeFor[corev1.Pod]())
}

// A field that upstream renames would otherwise go unguarded without a sign.
func TestOwnedFieldsExistUpstream(t *testing.T) {
	for holder, owned := range map[reflect.Type]ownership{
		reflect.TypeFor[KubeletSettings](): ownedKubeletFields(),
		reflect.TypeFor[KubeProxy]():       ownedKubeProxyFields(),
	} {
		for _, group := range owned {
			for path := range strings.FieldsSeq(group.names) {
				typ := holder
				for name := range strings.SplitSeq("config."+path, ".") {
					var ok bool
					if typ, ok = fieldsOf(typ).find(name); !ok {
						t.Fatalf("the config of %s has no field %s", holder, path)
					}
				}
			}
		}
	}
}

func TestWarnings(t *testing.T) {
	const tainted = minimal + "nodePools: [{name: gpu, taints: ['gpu:NoSchedule', 'soft:PreferNoSchedule']}]\n"
	for _, tc := range []struct{ text, want string }{
		{minimal, ""},
		{fullFile(t), ""},
		{minimal + "network: {provider: cilium}", ""},
		{"name: a\nkubernetesVersion: v1.37.0", ""},
		{"name: a\nkubernetesVersion: v1.38.0", "kubernetesVersion: v1.38.0 is newer than 1.37"},
		{"name: a\nkubernetesVersion: v1.35.0\ncomponents: {kubeProxy: {mode: ipvs}}", "components.kubeProxy.mode: Kubernetes deprecates ipvs"},
		{tainted, "nodePools.gpu.taints: gpu keeps the CNI (flannel) and kube-proxy off"},
		{tainted + "network: {provider: routed}", "nodePools.gpu.taints: gpu keeps kube-proxy off"},
		{tainted + "daemonSetTolerations: [gpu]", ""},
		{minimal + "components: {kubeProxy: {enable: false}}", "components.kubeProxy.enable: "},
		{minimal + "apiServer: {localProxy: false}", "apiServer.localProxy: "},
		{minimal + "apiServer: {externalPort: 443}", "apiServer.externalPort: "},
		{minimal + "kubelet: {downloadURL: 'http://a.example.com/{version}'}", "kubelet.downloadURL: hosts will run as root"},
		{minimal + "kubelet: {downloadURL: 'https://a.example.com/kubelet'}", "kubelet.downloadURL: without {version}"},
		{minimal + "registries: [{name: r.example, username: u, password: 'a b'}]", ""},
		{minimal + "registries: [{name: r.example, username: u, password: 'ab '}]", "registries.r.example.password: begins or ends with"},
		{minimal + "registries: [{name: r.example, username: u, password: ' ab'}]", "registries.r.example.password: begins or ends with"},
		{minimal + `registries: [{name: r.example, username: u, password: "ab\n  \n"}]`, "registries.r.example.password: begins or ends with"},
		{minimal + "network: {podCIDR: 10.8.0.0/23}", "network.podCIDR: 10.8.0.0/23 has room for only 2"},
		{minimal + "images: {overrides: {kube-proxy: 'a.example.com/p:v1.33.0'}}", "images.overrides.kube-proxy: its tag v1.33.0 differs"},
	} {
		got := mustLoad(t, tc.text).Warnings()
		if tc.want == "" && len(got) > 0 || tc.want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], tc.want)) {
			t.Errorf("got %q, want %q, for:\n%s", got, tc.want, tc.text)
		}
	}
}
