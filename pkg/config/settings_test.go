package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const tunedFile = minimal + `
apiServer:
  extraSANs: [VPN.example.com., "*.example.org", "[2001:DB8::1]", vpn.example.com]
  resources: {requests: {cpu: 0.5}, limits: {memory: 2048Mi}}
  patches:
    - apiVersion: v1
      metadata: {name: kube-apiserver, labels: {team: yes, gone: null}}
      spec:
        containers:
          - {name: kube-apiserver, livenessProbe: {failureThreshold: "20"}}
          - {name: helper, image: example.com/helper:1, volumeMounts: [{name: credentials, mountPath: /keys}]}
    - spec: {containers: [{name: helper, args: [run]}]}
etcd: {metricsAddress: Node}
network: {provider: cilium, nodeMaskSize: 23, mtu: 9000}
components:
  coredns:
    replicas: 3
    forward: ["192.0.2.53:53", "[2001:db8::53]:5353"]
    zones: [{name: Z.example., forward: [192.0.2.1]}, {name: a.example, forward: [192.0.2.2]}]
    extraConfig: "log\n"
    patches: [{kind: Service, spec: {trafficDistribution: PreferClose}}]
  kubeProxy: {resources: {limits: {cpu: 1}}}
  cni:
    keep: true
    patches: [{kind: ConfigMap, data: {enable-hubble: true}}]
`

func TestSettingsHaveOneSpellingAndSurviveStorage(t *testing.T) {
	c := mustLoad(t, tunedFile)
	wantRoundTrips(t, c)
	for _, want := range []string{
		`"extraSANs":["*.example.org","2001:db8::1","vpn.example.com"]`,
		`"resources":{"requests":{"cpu":"500m"},"limits":{"memory":"2Gi"}}`,
		`[{"kind":"Pod","metadata":{"labels":{"gone":null,"team":"yes"}},"spec":{"containers":[{"livenessProbe":{"failureThreshold":20}`,
		`"metricsAddress":"node:2381"`,
		`"coredns":{"enable":true,"replicas":3,"forward":["192.0.2.53","[2001:db8::53]:5353"],"zones":[{"name":"a.example"`,
		`"cni":{"enable":true,"keep":true,"patches":[{"data":{"enable-hubble":"true"},"kind":"ConfigMap"}]}`,
	} {
		if !bytes.Contains(c.JSON(), []byte(want)) {
			t.Errorf("%s lacks %s", c.JSON(), want)
		}
	}
	if _, err := FromJSON(bytes.Replace(c.JSON(), []byte(`"replicas"`), []byte(`"newer"`), 1)); err == nil {
		t.Error("a stored field that this release does not know was dropped")
	}

	before, clone := c.JSON(), c.Clone()
	clone.APIServer.ExtraSANs[0], clone.APIServer.Patches[0][2], clone.Components.CoreDNSSettings.Zones[0].Forward[0] = "x", 'x', "x"
	clear(clone.Components.KubeProxy.Resources.Limits)
	if !bytes.Equal(c.JSON(), before) {
		t.Error("a clone shares its settings")
	}
}

func TestEmptySettingsAreNotStored(t *testing.T) {
	wantSame(t, mustLoad(t, minimal+`
apiServer: {extraSANs: [], resources: {requests: {}, limits: {}}, patches: []}
network: {nodeMaskSize: 24, mtu: 0}
components: {coredns: {forward: [], zones: [], extraConfig: " "}}`), mustLoad(t, minimal))
}

func TestSettingsCanBeSetOneByOne(t *testing.T) {
	c, err := Set(mustLoad(t, minimal), []string{
		"components.coredns.zones.corp.example.forward=192.0.2.1", "scheduler.resources.limits.memory=1Gi",
		"etcd.patches={metadata: {labels: {a: b}}}",
	})
	if err != nil {
		t.Fatal(err)
	}
	if c, err = c.Switched(CoreDNSSwitch, Toggle{}); err != nil {
		t.Fatal(err)
	}
	wantSame(t, c, mustLoad(t, minimal+`
components: {coredns: {enable: false, zones: [{name: corp.example, forward: [192.0.2.1]}]}}
scheduler: {resources: {limits: {memory: 1Gi}}}
etcd: {patches: [{metadata: {labels: {a: b}}}]}`))
}

func TestTheAliasesOfAllAssignmentsCountTogether(t *testing.T) {
	live := mustLoad(t, minimal)
	for name, value := range map[string]string{
		"many values": "[&a [" + strings.Repeat("a,", 250) + "]," + strings.Repeat("*a,", 250) + "]",
		"long values": "[&a " + strings.Repeat("a", 32<<10) + "," + strings.Repeat("*a,", 450) + "]",
	} {
		_, err := Set(live, slices.Repeat([]string{"daemonSetTolerations=" + value}, 6))
		if err == nil || !strings.Contains(err.Error(), "the aliases of the assignments expand") {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
}

func TestMistakesInSettings(t *testing.T) {
	dns := func(fields string) string { return "components: {coredns: {" + fields + "}}" }
	pod := func(spec string) string { return "etcd: {patches: [{spec: {" + spec + "}}]}" }
	main := func(fields string) string { return pod("containers: [{name: etcd, " + fields + "}]") }
	template := func(component, spec string) string {
		return "components: {" + component + ": {patches: [{spec: {template: {spec: {" + spec + "}}}}]}}"
	}
	for text, want := range map[string]string{
		`apiServer: {extraSANs: ["https://a.example"]}`:                                "extraSANs[0]: must be a bare name",
		`apiServer: {extraSANs: ["a.*.example"]}`:                                      "neither a DNS name",
		`apiServer: {extraSANs: [0.0.0.0]}`:                                            "not an address that a certificate can name",
		`etcd: {extraArgs: ["--listen-metrics-urls=http://0.0.0.0:2381"]}`:             "set etcd.metricsAddress instead",
		`controllerManager: {extraArgs: [--node-cidr-mask-size=23]}`:                   "set network.nodeMaskSize instead",
		`etcd: {metricsAddress: "192.0.2.11:2381"}`:                                    "every controller has; write node:2381",
		`etcd: {metricsAddress: "http://0.0.0.0:2381"}`:                                "every controller has",
		`etcd: {metricsAddress: ":2379"}`:                                              "port 2379 is in use",
		`etcd: {metricsAddress: "node:80"}`:                                            "use 1024 to 65535",
		`scheduler: {metricsAddress: node}`:                                            "--bind-address=0.0.0.0 in scheduler.extraArgs",
		`network: {nodeMaskSize: 29}`:                                                  "use 16 to 28",
		`network: {nodeMaskSize: 0}`:                                                   "use 16 to 28",
		`network: {nodeMaskSize: 20, podCIDR: 10.20.0.0/22}`:                           "each node takes a /20",
		`network: {nodeMaskSize: 28, podCIDR: 10.32.0.0/11}`:                           "use a /12 or smaller",
		`network: {nodeMaskSize: 24, podCIDR: "fd00::/56", serviceCIDR: "fd01::/112"}`: "use 64 to 124",
		`network: {mtu: 1300, podCIDR: "fd00::/56", serviceCIDR: "fd01::/112"}`:        "use 1350 to",
		`network: {mtu: 1400, provider: none}`:                                         "has no effect",
		`etcd: {resources: {requests: {memroy: 1Gi}}}`:                                 `did you mean "memory"?`,
		`etcd: {resources: {limits: {memory: 512m}}}`:                                  "such as 512Mi",
		`etcd: {resources: {limits: {memory: 1GB}}}`:                                   "not a quantity",
		`etcd: {resources: {limits: {cpu: 0}}}`:                                        "for no limit",
		`etcd: {resources: {requests: {cpu: -1}}}`:                                     "negative",
		`etcd: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}`:                    "above its limit",
		"network: {provider: routed}\ncomponents: {cni: {patches: [{}]}}":              "runs no pods",
		dns(`replicas: 0`):                                                             "enable: false",
		dns(`replcas: 2`):                                                              `did you mean "replicas"?`,
		dns(`forward: [127.0.0.53]`):                                                   "would loop",
		dns(`forward: [10.3.0.10]`):                                                    "would loop",
		dns(`forward: ["192.0.2.1 }"]`):                                                "not a resolver's address",
		dns(`forward: ["fe80::1%a }"]`):                                                "not a resolver's address",
		dns(`zones: [{name: "a {", forward: [192.0.2.1]}]`):                            "not a DNS name",
		dns(`zones: [{name: a.example}]`):                                              "forward: is required",
		dns(`zones: [{name: svc.cluster.local, forward: [192.0.2.1]}]`):                "cluster's own names",
		dns(`zones: [{name: local, forward: [192.0.2.1]}]`):                            `"forward local ADDRESS"`,
		dns(`extraConfig: "hosts {\n` + secret + `"`):                                  "line 1 never ends",
		dns(`extraConfig: ".:53 {\n log\n}"`):                                          "main server block",
		dns(`extraConfig: "a.example:53"`):                                             `has no "{"`,
		dns(`extraConfig: "log\nready :1"`):                                            "line 2: ready belongs to Eyewall",
		dns(`extraConfig: "log \x9b"`):                                                 "control character",
		dns(`extraConfig: "forward . 192.0.2.1", forward: [192.0.2.2]`):                "keep one of the two",
		dns(`patches: [{spec: {replicas: 5}}]`):                                        "set components.coredns.replicas instead",
		dns(`patches: [{kind: ConfigMap}]`):                                            "write Deployment or Service",
		dns(`patches: [{kind: Service, spec: {clusterIP: None}}]`):                     "tenth address",
		dns(`patches: [{spec: {template: null}}]`):                                     "would delete what belongs",
		`etcd: {patches: [{op: add, path: /spec, value: ` + secret + `}]}`:             "not a strategic merge patch",
		`etcd: {patches: [{metadata: {name: other}}]}`:                                 "must be etcd",
		`etcd: {patches: [{metadata: {uid: a}}]}`:                                      "belongs to Eyewall",
		`etcd: {patches: [{metadata: {annotations: {eyewall.io/a: b}}}]}`:              "belongs to Eyewall",
		`etcd: {patches: [{metadata: {labels: {$patch: replace}}}]}`:                   "is a directive",
		`etcd: {patches: [{spec: null}]}`:                                              "would delete what belongs",
		pod(`hostAliasses: []`):                                                        `did you mean "hostAliases"?`,
		pod(`hostAliases: [{hostnames: [a]}]`):                                         "has no ip",
		pod(`hostNetwork: false`):                                                      "belongs to Eyewall",
		pod(`volumes: [{name: data, emptyDir: {}}]`):                                   "belongs to Eyewall",
		pod(`volumes: [{name: s, secret: {secretName: s}}]`):                           "refers to an API object",
		pod(`containers: [{name: ectd, workingDir: /}]`):                               `did you mean "etcd"?`,
		main(`$patch: delete`):                                                         "is a directive",
		main(`image: other:1`):                                                         "set images.overrides.etcd instead",
		main(`args: [--a=` + secret + `]`):                                             "set etcd.extraArgs instead",
		main(`env: [{name: A, value: ` + secret + `}]`):                                "set etcd.extraEnv instead",
		main(`resources: {limits: {cpu: 1}}`):                                          "set etcd.resources instead",
		main(`livenessProbe: {httpGet: {port: 1}}`):                                    "only the probe's times",
		main(`livenessProbe: {periodSeconds: often}`):                                  "not a whole number",
		main(`volumeMounts: [{name: nowhere, mountPath: /a}]`):                         "not in spec.volumes",
		main(`volumeMounts: [{name: data, mountPath: /etc//kubernetes/pki/}]`):         "belongs to Eyewall",
		template("kubeProxy", `tolerations: [{operator: Exists}]`):                     "daemonSetTolerations",
		template("kubeProxy", `containers: [{name: kube-proxy, args: [--config=/a]}]`): "components.kubeProxy.config",
		main(`livenessProbe: {periodSeconds: -3}`):                                     "livenessProbe of the container \"etcd\" has a negative",
		main(`startupProbe: {successThreshold: 2}`):                                    "successThreshold above 1",
		template("cni", `containers: [{name: a, image: "a\nb"}]`):                      "is not an image reference",
		template("cni", `initContainers: [{name: flannel, image: a}]`):                 "both a container and an init container",
		template("cni", `containers: [{name: flanel, args: [-v=2]}]`):                  `did you mean "flannel"?`,
	} {
		t.Run(text, func(t *testing.T) {
			_, err := Load([]byte(minimal+text), Options{Filename: "c.yaml"})
			wantErrors(t, err, "c.yaml:…"+want)
		})
	}
}

func TestAPatchsVariablesAreHidden(t *testing.T) {
	c := mustLoad(t, minimal+`etcd: {patches: [{spec: {containers: [{name: b, image: b, env: [{value: 'a"`+secret+`', name: PLAIN}]}]}}]}`)
	redacted, hidden := c.Redacted()
	for _, text := range []string{string(redacted.JSON()), fmt.Sprint(Diff(mustLoad(t, minimal), c))} {
		if strings.Contains(text, secret) || !strings.Contains(text, "patches") {
			t.Errorf("got %s", text)
		}
	}
	if !slices.Equal(hidden, []string{`a"` + secret}) || !bytes.Contains(c.JSON(), []byte(secret)) {
		t.Errorf("%q was hidden, and the config is now %s", hidden, c.JSON())
	}
}

func TestWhatALiveNetworkCanChange(t *testing.T) {
	for _, c := range []struct{ was, now, want string }{
		{"", "nodeMaskSize: 23", "from 24 to 23; keep 24"},
		{"nodeMaskSize: 23", "", "to its default 24; state 23"},
		{"", "nodeMaskSize: 24", ""},
		{"", "mtu: 1400", "with flannel…leave it out"},
		{"mtu: 1400", "", "with flannel…state 1400"},
		{"provider: routed", "provider: routed, mtu: 1400", ""},
		{"provider: cilium, mtu: 1400", "provider: cilium", ""},
	} {
		_, err := Load([]byte(minimal+"network: {"+c.now+"}"), Options{Live: mustLoad(t, minimal+"network: {"+c.was+"}")})
		if c.want == "" {
			wantErrors(t, err)
		} else {
			wantErrors(t, err, "…"+c.want)
		}
	}
}

func TestNodeMaskSizeSplitsOneRange(t *testing.T) {
	for network, want := range map[string]string{
		`nodeMaskSize: 22`: "10.20.4.0/22",
		`nodeMaskSize: 26, podCIDR: "fd00::/56,10.20.0.0/16", serviceCIDR: "fd01::/112,10.3.0.0/16"`: "fd00:0:0:1::/64,10.20.0.64/26",
		`nodeMaskSize: 80, podCIDR: "fd00::/64", serviceCIDR: "fd01::/112"`:                          "fd00::1:0:0:0/80",
	} {
		if got := mustLoad(t, minimal+"network: {"+network+"}").Network.NodeSubnets(1).String(); got != want {
			t.Errorf("%s: the second node gets %s, want %s", network, got, want)
		}
	}
	if got := mustLoad(t, minimal+"network: {nodeMaskSize: 22}").MaxNodes(); got != 256 {
		t.Errorf("there is room for %d nodes, want 256", got)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("{spec: {containers: [{name: etcd, livenessProbe: {periodSeconds: 3}}, {name: b, image: b, ports: [{containerPort: 1}]}]}}")
	f.Add("{metadata: {labels: {a: null}}, spec: {volumes: [{name: a, emptyDir: {}}], tolerations: [{key: a}]}}")
	f.Fuzz(func(t *testing.T, patch string) {
		if c, err := Load([]byte(minimal+"etcd: {patches: ["+strings.ReplaceAll(patch, "\n", " ")+"]}"), Options{}); err == nil {
			wantRoundTrips(t, c)
		}
	})
}
