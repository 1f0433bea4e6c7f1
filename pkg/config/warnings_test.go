package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func withArgs(section string, args ...string) string {
	return fmt.Sprintf("%s: {extraArgs: ['%s']}\n", section, strings.Join(args, "', '"))
}

func withKubelet(fields string) string { return "kubelet: {config: {" + fields + "}}\n" }

func withObject(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("addons:\n- {name: x, manifest: '{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: kube-system}, %s}'}\n",
		apiVersion, kind, name, rest)
}

func podWithPort(name, pool string, port int) string {
	return fmt.Sprintf("- {name: %s, pools: [%s], manifest: '{apiVersion: v1, kind: Pod, metadata: {name: %[1]s}, "+
		"spec: {hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: %[3]d}]}]}}'}\n", name, pool, port)
}

// wantWarning takes the start of the only warning, with "…" for any text, or "" for none.
func wantWarning(t *testing.T, text, want string) {
	t.Helper()
	if !strings.HasPrefix(text, "name:") {
		text = minimal + text
	}
	got := mustLoad(t, text).Warnings()
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*"))
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !pattern.MatchString(got[0])) {
		t.Errorf("got %q, want %q, for:\n%s", got, want, text)
	}
	for _, warning := range got {
		if strings.Contains(warning, secret) || !strings.Contains(warning, "; ") || strings.Contains(warning, "%!") {
			t.Errorf("%q shows a secret, has no fix, or is garbled", warning)
		}
	}
}

func TestWarningsOfTheControlPlane(t *testing.T) {
	api := func(args ...string) string { return withArgs("apiServer", args...) }
	manager := func(args ...string) string { return withArgs("controllerManager", args...) }
	withFile := func(flag, content string, more ...string) string {
		args := api(append(more, flag+"=/etc/kubernetes/extra/a")...)
		return strings.Replace(args, "]}", "], extraFiles: [{name: a, content: '"+content+"'}]}", 1)
	}
	for _, tc := range [][2]string{
		{api("--audit-policy-file=/etc/kubernetes/extra/audit.yaml", "--audit-log-path=-"),
			"apiServer.extraArgs: --audit-policy-file names /etc/kubernetes/extra/audit.yaml, which apiServer.extraFiles does not give"},
		{"scheduler: {extraArgs: [--config=/etc/kubernetes/extra/b], extraFiles: [{name: a, content: hunter2}]}",
			"scheduler.extraArgs: --config names"},
		{"etcd: {extraEnv: {A: 'hunter2 /etc/kubernetes/extra/a'}}", "etcd.extraEnv: A names /etc/kubernetes/extra/a"},
		{"etcd: {extraFiles: [{name: a, content: hunter2}]}", "etcd.extraFiles.a: no flag"},
		{"scheduler: {extraArgs: [--config=/etc/kubernetes/extra/a], extraFiles: [{name: a, content: b.crt}, {name: b.crt, content: c}]}", ""},
		{api("--token-auth-file=/srv/hunter2"), "apiServer.extraArgs: --token-auth-file names a path that is not mounted"},
		{"apiServer: {extraArgs: [--token-auth-file=/a/b], extraVolumes: [{hostPath: /srv/a, mountPath: /a, readOnly: true}]}", ""},
		{withFile("--audit-policy-file", "", "--audit-log-path=/var/log/hunter2"), "apiServer.extraArgs: --audit-log-path is not in a writable"},
		{withFile("--audit-policy-file", "", "--audit-log-path=/dev/stdout"), ""},
		{withFile("--audit-policy-file", ""), "apiServer.extraArgs: --audit-policy-file records nothing"},
		{api("--audit-log-path=-"), "apiServer.extraArgs: nothing is audited"},
		{api("--a=$(hunter2)"), "apiServer.extraArgs: --a uses a variable"},
		{"etcd: {extraArgs: ['--a=$(A)$$(B)'], extraEnv: {A: b}}", ""},
		{"etcd: {extraVolumes: [&v {hostPath: /srv/a, mountPath: /a}]}\nscheduler: {extraVolumes: [*v]}", "etcd.extraVolumes: scheduler also"},
		{api("--authorization-mode=AlwaysAllow"), "apiServer.extraArgs: --authorization-mode with AlwaysAllow"},
		{api("--authorization_mode=Node,RBAC", "--authorization-mode=AlwaysAllow"), "apiServer.extraArgs: …AlwaysAllow"},
		{api("--authorization-mode=RBAC"), "apiServer.extraArgs: --authorization-mode replaces Node,RBAC"},
		{api("--authorization-mode=Node", "--authorization-mode=RBAC"), ""},
		{api("--authorization-mode=Node,RBAC,Webhook"), "apiServer.extraArgs: …--authorization-webhook-config-file"},
		{withFile("--authorization-config", "", "--authorization-mode=Node,RBAC"), "apiServer.extraArgs: …both --authorization-mode and"},
		{withFile("--authorization-config", "authorizers: [{type: AlwaysAllow, name: hunter2}]"), "apiServer.extraFiles: …AlwaysAllow"},
		{withFile("--authorization-config", "authorizers: [{type: RBAC}] # type: AlwaysAllow"), ""},
		{api("--anonymous-auth"), "apiServer.extraArgs: with --anonymous-auth"},
		{api("--anonymous-auth=false"), ""},
		{withFile("--authentication-config", "anonymous: {enabled: true}", "--anonymous-auth=false"),
			"apiServer.extraArgs: …both --anonymous-auth"},
		{withFile("--authentication-config", "", "--oidc-client-id=hunter2"), "apiServer.extraArgs: …both --oidc- flags"},
		{api("--oidc-client-id=hunter2"), "apiServer.extraArgs: OIDC needs both"},
		{api("--oidc-client-id=a", "--oidc-issuer-url=http://hunter2"), "apiServer.extraArgs: …plain http"},
		{api("--oidc-client-id=a", "--oidc-issuer-url=https://a.example.com"), ""},
		{api("--service-account-lookup=false"), "apiServer.extraArgs: without --service-account-lookup"},
		{api("--service-account-issuer=hunter2"), "apiServer.extraArgs: --service-account-issuer replaces"},
		{api("--service-account-issuer=a", "--service-account-issuer=https://kubernetes.default.svc.cluster.local"), ""},
		{api("--enable-aggregator-routing"), "apiServer.extraArgs: has flags of the aggregation layer"},
		{api("--disable-admission-plugins=NodeRestriction"), "apiServer.extraArgs: --disable-admission-plugins has NodeRestriction"},
		{api("--disable-admission-plugins=a,hunter2", "--enable-admission-plugins=hunter2"), "apiServer.extraArgs: …a plugin in both"},
		{api("--enable-admission-plugins=AlwaysDeny"), "apiServer.extraArgs: the admission plugin AlwaysDeny"},
		{api("--enable-admission-plugins=AlwaysPullImages"), ""},
		{api("--allow-privileged=false"), "apiServer.extraArgs: without --allow-privileged"},
		{api("--runtime-config=apps/v1=false"), "apiServer.extraArgs: --runtime-config"},
		{api("--runtime-config=api/beta=false"), ""},
		{api("--kubelet-preferred-address-types=ExternalIP"), "apiServer.extraArgs: --kubelet-preferred-address-types"},
		{api("--service-node-port-range=80-32767"), "apiServer.extraArgs: --service-node-port-range includes 6443"},
		{api("--service-node-port-range=20000-32767"), ""},
		{api("--tls-min-version=VersionTLS10"), "apiServer.extraArgs: --tls-min-version"},
		{api("--feature-gates=AllAlpha=true"), "apiServer.extraArgs: --feature-gates"},
		{manager("--leader-elect=false"), "controllerManager.extraArgs: without --leader-elect"},
		{withArgs("scheduler", "--leader-elect-lease-duration=5s"), "scheduler.extraArgs: …--leader-elect-lease-duration"},
		{manager("--leader-elect-retry-period=9s"), "controllerManager.extraArgs: …1.2 times"},
		{manager("--bind-address=192.0.2.1"), "controllerManager.extraArgs: every controller gets this --bind-address"},
		{manager("--authorization-always-allow-paths=/*"), "controllerManager.extraArgs: --authorization-always-allow-paths"},
		{manager("--allocate-node-cidrs=false"), "controllerManager.extraArgs: flannel takes"},
		{manager("--allocate-node-cidrs") + "network: {provider: routed}", "controllerManager.extraArgs: --allocate-node-cidrs would"},
		{manager("--use-service-account-credentials=false"), "controllerManager.extraArgs: without --use-service"},
		{manager("--controllers=bootstrapsigner"), "controllerManager.extraArgs: --controllers leaves out csrapproving, csrsigning"},
		{manager("--controllers=*,-replicaset-controller"), "controllerManager.extraArgs: --controllers leaves out replicaset, which"},
		{manager("--controllers=*,-ttl"), ""},
		{manager("--node-monitor-grace-period=10s"), "kubelet.config.nodeLeaseDurationSeconds: …--node-monitor-grace-period"},
		{"etcd: {metricsAddress: 'node:7443'}", "etcd.metricsAddress: 7443 is controlplane-d's port"},
		{withArgs("etcd", "--unsafe-no-fsync"), "etcd.extraArgs: with --unsafe-no-fsync"},
		{"etcd: {extraEnv: {ETCD_UNSAFE_NO_FSYNC: 'true'}}", "etcd.extraArgs: with --unsafe-no-fsync"},
		{withArgs("etcd", "--strict-reconfig-check=false"), "etcd.extraArgs: without --strict"},
		{withArgs("etcd", "--heartbeat-interval=500"), "etcd.extraArgs: …5 times"},
		{withArgs("etcd", "--heartbeat-interval=500", "--election-timeout=2500"), ""},
		{withArgs("etcd", "--quota-backend-bytes=8192"), "etcd.extraArgs: --quota-backend-bytes"},
		{"etcd: {extraArgs: [--log-level=hunter2], extraEnv: {ETCD_LOG_LEVEL: hunter2}}", "etcd.extraEnv.ETCD_LOG_LEVEL: etcd does not start"},
		{withArgs("etcd", "--experimental-a") + "images: {overrides: {etcd: 'a.example.com/etcd:v3.7.0'}}", "etcd.extraArgs: etcd 3.7.0 has no"},
		{"apiServer: {resources: {limits: {memory: 128Mi}}}", "apiServer.resources.limits.memory: 128Mi is below the 256Mi"},
		{"etcd: {resources: {requests: {cpu: 500}}}", "etcd.resources.requests.cpu: 500 counts whole cores"},
		{"etcd: {metricsAddress: 'node:2381', resources: {requests: {cpu: 2}, limits: {memory: 4Gi}}}", ""},
	} {
		wantWarning(t, tc[0], tc[1])
	}
}

func TestWarningsOfKubelets(t *testing.T) {
	pool := func(settings string) string { return "nodePools: [{name: p, kubelet: " + settings + "}]\n" }
	for _, tc := range [][2]string{
		{withKubelet("maxPods: 500"), "kubelet.config.maxPods: is more than the 253 addresses of a node's /24"},
		{withKubelet("maxPods: 253"), ""},
		{withKubelet("maxPods: 500") + "network: {nodeMaskSize: 23}", ""},
		{withKubelet("maxPods: 500") + "network: {provider: none}", ""},
		{withKubelet("maxPods: 500") + "network: {podCIDR: 'fd00::/56', serviceCIDR: 'fd01::/112'}", ""},
		{withKubelet("maxPods: 500") + pool("{config: {podPidsLimit: 100}}"), "kubelet.config.maxPods: is more"},
		{pool("{config: {maxPods: 500}}"), "nodePools.p.kubelet.config.maxPods: is more"},
		{withArgs("kubelet", "--max-pods=500"), "kubelet.extraArgs: --max-pods: is more"},
		{"network: {nodeMaskSize: 26}", "network.nodeMaskSize: a /26 has 61 addresses"},
		{withKubelet("maxPods: 60") + "network: {nodeMaskSize: 26}", ""},
		{withKubelet("maxPods: 5"), "kubelet.config.maxPods: counts Eyewall's own pods"},
		{pool("{config: {maxPods: 5}}"), ""},
		{withKubelet("maxPods: -1"), "kubelet.config.maxPods: …negative"},
		{withArgs("kubelet", "--max-pods=50") + pool("{config: {maxPods: 30}}"), "nodePools.p.kubelet.config.maxPods: has no effect"},
		{"kubelet: {config: {imageGCHighThresholdPercent: 90}, extraArgs: [--image-gc-high-threshold=95]}",
			"kubelet.config.imageGCHigh…no effect"},
		{withKubelet("systemReserved: {memory: 1GB}"), "kubelet.config.systemReserved.memory: is not an amount"},
		{withKubelet("systemReserved: {memory: 1Gi, cpu: 500m, pid: 1000}"), ""},
		{withKubelet("kubeReserved: {memory: 512m}"), "kubelet.config.kubeReserved.memory: is less than 1Mi"},
		{withKubelet("kubeReserved: {cpu: 500}"), "kubelet.config.kubeReserved.cpu: counts whole cores"},
		{withKubelet("kubeReserved: {memroy: 1Gi}"), `kubelet.config.kubeReserved.memroy: …did you mean "memory"?`},
		{withArgs("kubelet", "--system-reserved=memory=hunter2"), "kubelet.extraArgs: --system-reserved: memory: is not an amount"},
		{withArgs("kubelet", "--system-reserved=hunter2"), "kubelet.extraArgs: --system-reserved: a kubelet does not start"},
		{withKubelet("evictionHard: {memory.available: 1GB}"), "kubelet.config.evictionHard.memory.available: is not a threshold"},
		{withKubelet("evictionHard: {memory: 1Gi}"), "kubelet.config.evictionHard.memory: …a signal"},
		{withKubelet("evictionHard: {nodefs.available: 90%}"), "kubelet.config.evictionHard.nodefs.available: is how much must stay free"},
		{withKubelet("evictionHard: {memory.available: 1Gi}"), "kubelet.config.evictionHard: replaces all…nodefs.available"},
		{withKubelet("evictionHard: {memory.available: 1Gi}, mergeDefaultEvictionSettings: true"), ""},
		{withKubelet("evictionHard: {nodefs.available: 0%}, imageGCHighThresholdPercent: 100"), ""},
		{withArgs("kubelet", "--eviction-hard=memory.available<1Gi,nodefs.available<5%"), ""},
		{withKubelet("evictionSoft: {memory.available: 1Gi}"), "kubelet.config.evictionSoft.memory.available: …evictionSoftGracePeriod"},
		{withKubelet("evictionSoftGracePeriod: {memory.available: 1m}") + pool("{config: {evictionSoft: {memory.available: 1Gi}}}"), ""},
		{withKubelet("evictionSoft: {memory.available: 1Gi}, evictionSoftGracePeriod: {memory.available: 1m}, " +
			"evictionHard: {memory.available: 2Gi, nodefs.available: 5%}"), "kubelet.config.evictionSoft.memory.available: is never reached"},
		{withKubelet("cpuManagerPolicy: static"), "kubelet.config.cpuManagerPolicy: …some CPU is reserved"},
		{withKubelet("kubeReserved: {cpu: 1}") + pool("{config: {cpuManagerPolicy: static}}"), ""},
		{withKubelet("cpuManagerPolicy: static, reservedSystemCPUs: '0'"), ""},
		{withKubelet("memoryManagerPolicy: Static"), "kubelet.config.memoryManagerPolicy: "},
		{withKubelet("reservedSystemCPUs: '0', kubeReservedCgroup: /a"), "kubelet.config.reservedSystemCPUs: "},
		{withKubelet("enforceNodeAllocatable: [pods, system-reserved]"), "kubelet.config.enforceNodeAllocatable: …systemReservedCgroup"},
		{withKubelet("cgroupsPerQOS: false"), "kubelet.config.cgroupsPerQOS: "},
		{withKubelet("cgroupsPerQOS: false, enforceNodeAllocatable: []"), ""},
		{withKubelet("imageGCHighThresholdPercent: 70"), "kubelet.config.imageGCHighThresholdPercent: "},
		{withKubelet("serializeImagePulls: true, maxParallelImagePulls: 4"), "kubelet.config.maxParallelImagePulls: "},
		{withKubelet("shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 20s"), "kubelet.config.shutdownGracePeriodCriticalPods: "},
		{withKubelet("shutdownGracePeriodCriticalPods: 20s"), ""},
		{withKubelet("shutdownGracePeriod: 10s, shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 5}]"),
			"kubelet.config.shutdownGracePeriodByPodPriority: "},
		{withKubelet("memorySwap: {swapBehavior: LimitedSwap}"), "kubelet.config.memorySwap: "},
		{withKubelet("containerLogMaxSize: 50MB"), "kubelet.config.containerLogMaxSize: "},
		{withKubelet("containerLogMaxFiles: 1"), "kubelet.config.containerLogMaxFiles: "},
		{withKubelet("nodeLeaseDurationSeconds: 400"), "kubelet.config.nodeLeaseDurationSeconds: "},
		{withKubelet("clusterDNS: [10.96.0.10]"), "kubelet.config.clusterDNS: lacks [10.3.0.10]"},
		{withKubelet("clusterDNS: [169.254.20.10]"), ""},
		{withKubelet("resolvConf: /run/systemd/resolve/stub-resolv.conf"), "kubelet.config.resolvConf: "},
		{withKubelet("readOnlyPort: 10255"), "kubelet.config.readOnlyPort: "},
		{withKubelet("tlsMinVersion: VersionTLS11"), "kubelet.config.tlsMinVersion: "},
		{withKubelet("featureGates: {AllAlpha: true}"), "kubelet.config.featureGates: "},
		{withArgs("kubelet", "--a=/etc/kubernetes/extra/hunter2"), "kubelet.extraArgs: --a names a file under"},
		{"name: a\nkubernetesVersion: v1.35.0\n" + withArgs("kubelet", "--pod-infra-container-image=a"), "kubelet.extraArgs: from 1.35"},
		{"nodePools: [{name: p, labels: {a: b}, kubelet: {extraArgs: [--node-labels=a=hunter2]}}]", "nodePools.p.labels: --node-labels gives a"},
	} {
		wantWarning(t, tc[0], tc[1])
	}
}

func TestWarningsOfWhatTheFileInstalls(t *testing.T) {
	const team = "addons:\n- {name: a, enable: false, manifest: '{apiVersion: v1, kind: Namespace, metadata: {name: team}}'}\n" +
		"- {name: b, manifest: '{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: team}, stringData: {a: hunter2}}'}\n"
	apiService := withObject("apiregistration.k8s.io/v1", "APIService", "v1.a", "spec: {service: {name: a}}")
	for _, tc := range [][2]string{
		{"components: {cni: {enable: false}}", "components.cni.enable: no Node becomes Ready"},
		{"components: {cni: {enable: false}}\n" + withObject("apps/v1", "DaemonSet", "calico-node", ""), ""},
		{withObject("apps/v1", "DaemonSet", "calico-node", ""), "addons.x: the DaemonSet calico-node is a pod network"},
		{"components: {coredns: {enable: false}}", "components.coredns.enable: pods will ask [10.3.0.10]"},
		{"components: {coredns: {enable: false}}\n" + withKubelet("clusterDNS: [192.0.2.53]"), ""},
		{"components: {coredns: {enable: false, keep: true, forward: [192.0.2.53]}}", "components.coredns: its settings have no effect"},
		{"components: {coredns: {replicas: 1}}", "components.coredns.replicas: "},
		{"components: {coredns: {replicas: 3, forward: [192.0.2.53]}}", ""},
		{"network: {provider: cilium}\ncomponents: {kubeProxy: {config: {oomScoreAdj: 0}}}", "components.kubeProxy.config: has no effect"},
		{"network: {provider: cilium}\ncomponents: {kubeProxy: {resources: {limits: {cpu: 1}}}}", "components.kubeProxy: its resources"},
		{"components: {kubeProxy: {mode: nftables, config: {ipvs: {strictARP: true}}}}", "components.kubeProxy.config.ipvs: has no effect"},
		{"components: {kubeProxy: {mode: ipvs, config: {ipvs: {strictARP: true}, iptables: {masqueradeAll: true}}}}", ""},
		{"components: {kubeProxy: {config: {metricsBindAddress: '192.0.2.1:10249'}}}", "components.kubeProxy.config.metricsBindAddress: "},
		{withObject("v1", "ConfigMap", "coredns", "data: {a: hunter2}"), `addons.x: ConfigMap "coredns" is also an object of components.coredns`},
		{withObject("v1", "Service", "a", "spec: {clusterIP: 10.96.0.10}"), "addons.x: …outside network.serviceCIDR"},
		{withObject("v1", "Service", "a", "spec: {clusterIP: 10.3.0.10}"), "addons.x: …that of the apiserver or of CoreDNS"},
		{withObject("v1", "Service", "a", "spec: {clusterIP: None}"), ""},
		{apiService, `addons.x: the APIService "v1.a" needs the aggregation layer`},
		{apiService + "apiServer: {aggregation: true}", ""},
		{withObject("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "a",
			`roleRef: {name: cluster-admin}, subjects: [{name: "system:authenticated"}]`), "addons.x: …hands the cluster to system:authenticated"},
		{team, `addons.b: needs the namespace "team", which comes from the disabled addon a`},
		{strings.Replace(team, "enable: false", "enable: false, keep: true", 1), ""},
		{"staticPods:\n" + podWithPort("a", "controller", 6443), "staticPods.a: its port 6443 is also that of the apiserver"},
		{"staticPods:\n" + podWithPort("a", "default", 6443), ""},
		{"etcd: {metricsAddress: 'node:9379'}\nstaticPods:\n" + podWithPort("a", "", 9379), "staticPods.a: its port 9379 is also that of etcd"},
		{"staticPods:\n" + podWithPort("a", "default", 80) + podWithPort("b", "", 80), "staticPods.b: …the static pod a"},
		{"staticPods:\n" + podWithPort("a", "default", 80) + podWithPort("b", "controller", 80), ""},
		{"cloudProvider: external", "cloudProvider: every Node stays tainted"},
		{"images: {overrides: {cilium-agent: 'a.example.com/a:v1'}}", "images.overrides.cilium-agent: is not used"},
		{"images: {overrides: {coredns: 'a.example.com/a:latest'}}", "images.overrides.coredns: with the tag latest"},
	} {
		wantWarning(t, tc[0], tc[1])
	}
}

func TestWarningsOfNetworksPoolsAndSchedules(t *testing.T) {
	backup := func(directory, rest string) string {
		return "backup: {directory: " + directory + ", passphraseFile: /srv/secret/a, " + rest + "}"
	}
	for _, tc := range [][2]string{
		{"apiServer: {hosts: [localhost]}", "apiServer.hosts: …the node itself"},
		{"apiServer: {hosts: [api.example.com, 127.0.0.1], extraSANs: [localhost]}", ""},
		{"apiServer: {hosts: [kubernetes.default.svc.cluster.local]}", "apiServer.hosts: …only the cluster's own DNS"},
		{"network: {serviceCIDR: 10.3.0.0/27}", "network.serviceCIDR: 10.3.0.0/27 has room for only 30"},
		{"network: {podCIDR: 172.32.0.0/16}", "network.podCIDR: 172.32.0.0/16 has public addresses"},
		{"network: {podCIDR: 100.64.0.0/14}", ""},
		{"network: {mtu: 15000}", "network.mtu: 15000 is above"},
		{"network: {mtu: 9000}", ""},
		{"network: {mtu: 9000}\ncomponents: {cni: {enable: false, keep: true}}", "network.mtu: has no effect"},
		{"nodePools: [{name: controller, taints: &t ['a:NoSchedule']}, {name: default, taints: *t}]\ndaemonSetTolerations: [a]",
			"nodePools: every pool has a taint that keeps CoreDNS off"},
		{"nodePools: [{name: p, labels: {kubernetes.io/hostname: a}}]", "nodePools.p.labels: each kubelet sets kubernetes.io/hostname"},
		{"nodePools: [{name: p, ephemeral: true, forgetAfter: 10s}]", "nodePools.p.forgetAfter: "},
		{"certificates: {lifetime: 5m}", "certificates.lifetime: "},
		{"certificates: {kubeletLifetime: 10m}", "certificates.kubeletLifetime: "},
		{"rollout: {maxUnavailable: 100%}", "rollout.maxUnavailable: with 100%, "},
		{backup("/tmp/a", ""), "backup.directory: most hosts empty"},
		{backup("/var/lib/etcd/a", ""), "backup.directory: …would be lost with it"},
		{backup("/srv/secret", ""), "backup.passphraseFile: "},
		{backup("/srv/a", "every: 1m"), "backup.keep: 7 backup(s), one every 1m"},
		{backup("/srv/a", "every: 1h, keep: 1"), ""},
	} {
		wantWarning(t, tc[0], tc[1])
	}
}

func TestWarningsAreBounded(t *testing.T) {
	var files []string
	for i := range 500 {
		files = append(files, fmt.Sprintf("--a%d=/etc/kubernetes/extra/a", i))
	}
	if got := mustLoad(t, minimal+withArgs("etcd", files...)).Warnings(); len(got) != 101 || !strings.HasPrefix(got[100], "there are more") {
		t.Errorf("got %d warnings", len(got))
	}
}

func TestNoExampleGivesAWarning(t *testing.T) {
	for _, provider := range []Provider{Flannel, Cilium, Routed, NoNetwork} {
		data, err := Example("a", provider)
		if err != nil {
			t.Fatal(err)
		}
		if got := mustLoad(t, string(data)).Warnings(); len(got) > 0 {
			t.Errorf("the first file for %s gives %q", provider, got)
		}
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	loaded := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		// Those that do not load are of other programs, or name files.
		for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			for _, head := range []string{"", minimal} {
				if c, err := Load([]byte(head+m[1]), Options{}); err == nil {
					if loaded++; len(c.Warnings()) > 0 {
						t.Errorf("%s: got %q for:\n%s", page, c.Warnings(), m[1])
					}
				}
			}
		}
	}
	if loaded < 8 {
		t.Errorf("only %d examples load", loaded)
	}
}
