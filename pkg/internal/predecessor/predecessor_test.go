package predecessor_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/internal/predecessor"
)

const plain = `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30 # seconds
    loop
    reload
    loadbalance
}
`

func pod(t testing.TB, text string) (spec corev1.PodSpec) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func dns(t testing.TB, corefile string) predecessor.Objects {
	d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}}
	d.Spec.Template.Spec = pod(t, `containers: [{name: coredns, resources: {limits: {memory: 170Mi}, requests: {cpu: 0.1, memory: 70Mi}}}]`)
	return predecessor.Objects{CoreDNS: d, Corefile: corefile}
}

func wantLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	want = slices.DeleteFunc(want, func(s string) bool { return s == "" })
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestACorefileIsCarriedOrNamed(t *testing.T) {
	for _, c := range []struct {
		old, edited, settings string
		// note is what the settings cannot carry, and change what the default Corefile lacks.
		note, change string
	}{
		{settings: `{"replicas":3}`},
		{"/etc/resolv.conf", "192.0.2.53:53 192.0.2.54:5353", `{"replicas":3,"forward":["192.0.2.53","192.0.2.54:5353"]}`, "", "forward changes"},
		{"/etc/resolv.conf", "tls://192.0.2.53",
			`{"replicas":3,"extraConfig":"forward . tls://192.0.2.53 {\n       max_concurrent 1000\n    }\n"}`, "", "forward changes"},
		{"loop", "loop\nrewrite name a b", `{"replicas":3,"extraConfig":"rewrite name a b\n"}`, "", "directive rewrite goes"},
		{"cache 30", "cache 5", `{"replicas":3,"extraConfig":"cache 5\n"}`, "", "cache changes"},
		{".:53 {", "consul:53 {\n forward . 192.0.2.1\n}\n.:53 {",
			`{"replicas":3,"extraConfig":"consul:53 {\n forward . 192.0.2.1\n}\n"}`, "", "block consul:53 goes"},
		{"pods insecure", "pods verified", `{"replicas":3}`, "kubernetes loses its options", "kubernetes changes"},
		{"loop", "loop\nimport custom/*.override", `{"replicas":3}`, "import goes, since it reads a file", "import goes"},
		{"loop", "", `{"replicas":3}`, "gains the directive loop", "gains the directive loop"},
		{"/etc/resolv.conf", "127.0.0.1", `{"replicas":3}`, "does not take this Corefile", "forward changes"},
		{"loadbalance\n}", "", `{"replicas":3}`, "none of it is kept", "none of it is kept"},
	} {
		text := strings.Replace(plain, c.old, c.edited, 1)
		components, notes := predecessor.Settings(dns(t, text), "cluster.local")
		if got, _ := json.Marshal(components.CoreDNSSettings); string(got) != c.settings || components.CoreDNS.Enable {
			t.Errorf("%q: got %s, want %s", c.edited, got, c.settings)
		}
		wantLines(t, c.edited, notes, c.note)
		wantLines(t, c.edited, predecessor.CorefileChanges(text, plain), c.change)
	}
}

func TestKubeProxyIsReadFromItsFileOrItsFlags(t *testing.T) {
	for _, c := range []struct {
		command, file, mode, config string
		notes                       []string
	}{
		{"--config=/c.conf, --proxy-mode=ipvs",
			"{bindAddress: 0.0.0.0, mode: '', clusterCIDR: 10.0.0.0/8, conntrack: {maxPerCore: 0, min: null}}",
			"iptables", `{"conntrack":{"maxPerCore":0},"metricsBindAddress":"127.0.0.1:10249"}`, nil},
		{"--config, /c.conf", "{mode: ipvs, ipvs: {strictARP: true}, metricsBindAddress: 0.0.0.0, healthzBindAddress: '127.0.0.1:1', what: 1}",
			"ipvs", `{"ipvs":{"strictARP":true}}`, []string{"cannot read all", "healthzBindAddress goes"}},
		{"--proxy-mode=ipvs, --metrics-bind-address=0.0.0.0, --kubeconfig=/k, --ipvs-strict-arp, --ipvs-scheduler, lc, --profiling", "",
			"ipvs", `{"ipvs":{"scheduler":"lc","strictARP":true}}`, []string{"the flag --profiling goes"}},
	} {
		d := &appsv1.DaemonSet{}
		d.Spec.Template.Spec = pod(t, `{hostNetwork: true, containers: [{name: kube-proxy, command: [kube-proxy, `+c.command+`]}]}`)
		components, notes := predecessor.Settings(predecessor.Objects{KubeProxy: d, KubeProxyConfig: c.file}, "cluster.local")
		if got := components.KubeProxy; got.Mode != c.mode || string(got.Config) != c.config || got.Enable {
			t.Errorf("%s: got %s and %s", c.command, got.Mode, got.Config)
		}
		wantLines(t, c.command, notes, c.notes...)
	}
}

func TestWhatAPodLosesIsNamed(t *testing.T) {
	old := pod(t, `{nodeSelector: {kubernetes.io/os: linux, dns: "yes"}, imagePullSecrets: [{name: login}], tolerations: [{key: gpu}],
  volumes: [{name: config-volume}, {name: zones}],
  containers: [{name: sidecar}, {name: coredns, image: "dns:1", env: [{name: KEY, value: hush}], resources: {limits: {memory: 1Gi}}}]}`)
	next := pod(t, `{containers: [{name: coredns, image: "dns:2"}]}`)
	wantLines(t, "changes", predecessor.PodChanges(&old, &next), "from dns:1 to dns:2", "memory limit of 1Gi goes", "container sidecar goes",
		"volume zones goes", "variable KEY goes", "selector dns goes", "toleration of gpu goes", "imagePullSecrets goes")
	wantLines(t, "no change", predecessor.PodChanges(&old, &old))
}

func FuzzCorefile(f *testing.F) {
	f.Add(plain)
	f.Add(". # }\n\"{\" \"}\"")
	f.Fuzz(func(t *testing.T, text string) {
		predecessor.Settings(dns(t, text), "cluster.local")
		for _, line := range predecessor.CorefileChanges(text, text) {
			if strings.HasSuffix(line, " goes") || strings.HasSuffix(line, " changes") {
				t.Errorf("a Corefile differs from itself: %s", line)
			}
		}
	})
}
