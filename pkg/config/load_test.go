package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func encode(t *testing.T, enc encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestDefaults(t *testing.T) {
	const extras = `"extraArgs":[],"extraFiles":[],"extraVolumes":[],"extraEnv":{}`
	const pool = `"labels":{},"taints":[],"kubelet":{"config":{},"extraArgs":[]},"ephemeral":false`
	const want = `{"apiVersion":"eyewall/v1","kind":"Cluster","name":"a","kubernetesVersion":"v1.34.3",` +
		`"apiServer":{"hosts":[],"externalPort":6443,"localProxy":null,"aggregation":false,` +
		`"serviceAccountIssuer":"https://kubernetes.default.svc.cluster.local",` + extras + `},` +
		`"controllerManager":{` + extras + `},"scheduler":{` + extras + `},"etcd":{` + extras + `},` +
		`"kubelet":{"config":{},"extraArgs":[],"downloadURL":""},` +
		`"nodePools":[{"name":"controller",` + pool + `},{"name":"default",` + pool + `}],` +
		`"network":{"provider":"flannel","podCIDR":"10.20.0.0/14","serviceCIDR":"10.3.0.0/16","domain":"cluster.local"},` +
		`"components":{"coredns":{"enable":true},"kubeProxy":{"enable":true,"mode":"ipvs","config":{}},"cni":{"enable":true}},` +
		`"daemonSetTolerations":[],"cloudProvider":"","images":{"registry":"","overrides":{}},` +
		`"bootstrapToken":{"rotateEvery":"720h","overlap":"1h"},"certificates":{"lifetime":"8760h","kubeletLifetime":"72h"},` +
		`"rollout":{"timeout":"5m","maxUnavailable":"10%"},"staticPods":[],"addons":[]}`
	if got := string(mustLoad(t, minimal).JSON()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSavedFormsGiveTheSameCluster(t *testing.T) {
	clean := fullFile(t)
	want := mustLoad(t, clean)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"BOM":                  "\ufeff" + clean,
		"CRLF":                 crlf,
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":             encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16BE":             encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"UTF-16 without a BOM": encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), clean),
		"UTF-32":               encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"document markers":     "---\n# nothing\n---\n" + clean + "---\n...\n",
		"a directive":          "# note\n%YAML 1.2\n---\n" + clean,
		"JSON with tabs":       "\t" + strings.NewReplacer(`,"`, ",\n\t\"", "/", `\/`).Replace(string(want.JSON())),
	} {
		t.Run(name, func(t *testing.T) { wantSame(t, mustLoad(t, text), want) })
	}
}

func TestEqualMeaningGivesEqualBytes(t *testing.T) {
	const addon = `manifest: "{apiVersion: v1, kind: Namespace, metadata: {name: n1}}"`
	for name, pair := range map[string][2]string{
		"order and comments": {"network: {domain: x, provider: none}\ncloudProvider: external",
			"# why\ncloudProvider: external # so\nnetwork:\n  provider: none\n  domain: x"},
		"empty sections": {"", "apiServer:\nnetwork: {}\naddons: []\nkubelet:\n  config:\ncomponents:\n" +
			"  kubeProxy: {config: {ipvs: {}}}\nnodePools: [{name: default}]"},
		"booleans":      {"apiServer: {aggregation: true, localProxy: false}", `apiServer: {aggregation: "True", localProxy: no}`},
		"a quoted port": {"apiServer: {externalPort: 443}", `apiServer: {externalPort: "443"}`},
		"days":          {"certificates: {lifetime: 720h, kubeletLifetime: 36h}", "certificates: {lifetime: 30d, kubeletLifetime: 1d720m}"},
		"flags":         {"etcd: {extraArgs: [--log-level=a_b]}", "etcd: {extraArgs: [-log_level=a_b]}"},
		"hosts": {`apiServer: {hosts: [a.example.com, "2001:db8::1"]}`,
			`apiServer: {hosts: [A.Example.com., "[2001:DB8:0::1]", a.example.com]}`},
		"ranges": {"network: {podCIDR: '10.8.0.0/16,fd00::/56', serviceCIDR: '10.9.0.0/24,fd01::/112'}",
			"network: {podCIDR: [10.8.0.0/16, 'FD00::/56'], serviceCIDR: '10.9.0.0/24, fd01::/112'}"},
		"taints": {"nodePools: [{name: p, taints: ['a=b:NoSchedule', 'c:NoExecute']}]",
			"nodePools: [{name: p, taints: [{key: c, effect: NoExecute}, {key: a, value: b, effect: NoSchedule}]}]"},
		"anchors and merges": {
			"nodePools: [{name: p, labels: {a: b, c: d}}, {name: q, labels: {a: b, c: e}}]",
			"x-labels: &l {a: b, c: d}\nnodePools:\n- &p {name: p, labels: *l}\n- <<: [*p]\n  name: q\n  labels: {c: e, <<: *l}",
		},
		"upstream configs": {
			"kubelet: {config: {maxPods: 5, failSwapOn: false, syncFrequency: 1m, kubeReserved: {cpu: '1'}}}",
			"kubelet: {config: {kind: KubeletConfiguration, kubeReserved: {cpu: 1}, syncFrequency: 60s, failSwapOn: 'no', maxPods: '5'}}",
		},
		"Cilium replaces kube-proxy": {"network: {provider: cilium}", "network: {provider: Cilium}\ncomponents: {kubeProxy: {enable: false}}"},
		"but only if it is ours": {"network: {provider: cilium}\ncomponents: {cni: {enable: false}}",
			"network: {provider: cilium}\ncomponents: {cni: {enable: false}, kubeProxy: {enable: true}}"},
		"addons are on":    {"addons: [{name: x, " + addon + "}]", "addons: [{name: x, enable: yes, " + addon + "}]"},
		"ephemeral pools":  {"nodePools: [{name: p, ephemeral: true}]", "nodePools: [{name: p, ephemeral: true, forgetAfter: 10m}]"},
		"a short rotation": {"bootstrapToken: {rotateEvery: 1m}", "bootstrapToken: {rotateEvery: 1m, overlap: 30s}"},
	} {
		t.Run(name, func(t *testing.T) { wantSame(t, mustLoad(t, minimal+pair[1]), mustLoad(t, minimal+pair[0])) })
	}
	wantSame(t, mustLoad(t, "kubernetesVersion: 1.34.3\nname: a"), mustLoad(t, minimal))
}

func TestTextKeepsItsSpelling(t *testing.T) {
	c := mustLoad(t,
		"name: 012345\nkubernetesVersion: v1.34.3\ndaemonSetTolerations: [no]\netcd: {extraEnv: {A: 1.30, B: 0x1F, C: 2024-01-02, D: 12:30}}")
	for _, want := range []string{`name: "012345"`, `- "no"`, `A: "1.30"`, `B: "0x1F"`, `C: "2024-01-02"`, `D: "12:30"`} {
		if !strings.Contains(string(c.YAML()), want+"\n") {
			t.Errorf("%s is missing from:\n%s", want, c.YAML())
		}
	}
}

func TestUpstreamConfigsKeepExplicitZeros(t *testing.T) {
	c := mustLoad(t, minimal+"kubelet: {config: {readOnlyPort: 0, evictionHard: {}, "+
		"enforceNodeAllocatable: [], resolvConf: '', protectKernelDefaults: false, cgroupDriver: systemd}}")
	const want = `{"cgroupDriver":"systemd","enforceNodeAllocatable":[],"evictionHard":{},` +
		`"protectKernelDefaults":false,"readOnlyPort":0,"resolvConf":""}`
	if got := string(c.Kubelet.Config); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFreeFlagsKeepTheirOrderAndCommas(t *testing.T) {
	args := []string{
		"--service-account-issuer=https://b.example.com", "--service-account-issuer=https://a.example.com",
		"--feature-gates=A=true,B=false", "--oidc-client-id=x", "--authentication-config=/a", "--anonymous-auth", "--no-such-flag",
	}
	c := mustLoad(t, minimal+"apiServer:\n  extraArgs:\n  - "+strings.Join(args, "\n  - "))
	if !slices.Equal(c.APIServer.ExtraArgs, args) {
		t.Errorf("got %q, want %q", c.APIServer.ExtraArgs, args)
	}
}

func TestUnreadableFiles(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, tc := range map[string]struct{ text, want string }{
		"empty":            {"# nothing\n---\n", "c.yaml: the file is empty"},
		"a tab":            {minimal + "network:\n\tprovider: none\n", "c.yaml:4: this line is indented with a tab"},
		"a later tab":      {minimal + "network:\n  domain: a\n\tprovider: none\n", "c.yaml:5: this line is indented with a tab"},
		"indentation":      {minimal + "network:\n  domain: a\n    provider: none\n", "c.yaml:5: …check the indentation"},
		"an open quote":    {minimal + "cloudProvider: \"hunter2\n", "c.yaml:3: a quote is never closed"},
		"Latin-1":          {minimal + "# caf\xe9\n", "c.yaml:3: this line is neither UTF-8 nor UTF-16"},
		"binary":           {"\x1f\x8b\x08\x00hunter2", "c.yaml:1: the file holds a NUL byte"},
		"terminal colours": {minimal + "\x1b[0m\n", "c.yaml:3: this line holds a control character"},
		"a Markdown fence": {"```yaml\n" + minimal + "```\n", "c.yaml:1: this line is a Markdown fence"},
		"a no-break space": {"name:\u00a0a\nkubernetesVersion: v1.34.3\n", "c.yaml:1: this line holds a no-break space"},
		"a JSON comment":   {"// note\n{\n\"name\": \"a\"}", "c.yaml:1: neither YAML nor JSON has // comments"},
		"two documents":    {minimal + "---\nname: b\n", "c.yaml:4: a second document"},
		"a template":       {"name: {{ name }}\n", "c.yaml:1: …render the template"},
		"an unknown alias": {minimal + "etcd:\n  extraEnv: {A: *hunter2}\n", "c.yaml:4: a value that starts with * is an alias"},
		"an unknown tag":   {minimal + "cloudProvider: !hunter2 external\n", "c.yaml:3: cloudProvider: a value that starts with !"},
		"a merged scalar":  {minimal + "network: {<<: a}\n", "c.yaml:3: network.<<: can merge only mappings"},
		"an alias cycle":   {minimal + "x-a: &a [*a, *a]\n", "c.yaml:3: this alias is inside its own anchor"},
		"an alias bomb":    {minimal + bomb, "c.yaml:…aliases expand to more than"},
		"a bomb of text": {minimal + "x-a: &a " + strings.Repeat("x", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 20) + "]",
			"c.yaml:4: aliases expand"},
		"deep nesting": {minimal + "x-a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
			"c.yaml:3: values are nested more than 100"},
		"deeper nesting":   {strings.Repeat("[", 100_000), "c.yaml:1: values are nested more than 100"},
		"many values":      {minimal + "x-a: [" + strings.Repeat("a,", maxValues) + "]", "c.yaml:3: the file has more than 100000 keys"},
		"very many values": {"[" + strings.Repeat("a,", 4_000_000) + "]", "c.yaml:1: the file has more than 100000 keys"},
		"too large":        {strings.Repeat("#", MaxFileSize+1), "c.yaml: the file is larger than 64 MiB"},
		"a kubeconfig":     {"apiVersion: v1\nkind: Config\nclusters: []\nusers: [{token: hunter2}]", "c.yaml: this is a kubeconfig"},
		"credentials":      {"apiVersion: eyewall/v1\nkind: Credentials\nkey: hunter2", "c.yaml: this file holds ctl's credentials"},
		"a kubeadm config": {"apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n---\nkind: ClusterConfiguration",
			"c.yaml: this is a kubeadm config"},
		"tfvars":            {"# vars\ncluster_name = \"a\"\ncomponents = {\n  enable: true\n}\n", "c.yaml: this is a Terraform variables file"},
		"a module":          {"module \"a\" {\n  cluster_name = \"a\"\n}\n", "c.yaml: this is a Terraform file"},
		"tfvars as JSON":    {`{"cluster_name": "a"}`, "c.yaml: this is a Terraform variables file"},
		"a manifest":        {"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}", "c.yaml: this is a Deployment object"},
		"a key":             {"-----BEGIN PRIVATE KEY-----\nhunter2\n", "c.yaml: this is a PEM key"},
		"a token":           {"hunter2\n", "c.yaml: this is not a cluster file"},
		"unrelated mapping": {"hunter2: x\n", "c.yaml: this is not a cluster file"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := loadWith(tc.text, nil)
			wantErrors(t, err, tc.want)
		})
	}
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	_, err := loadWith(`kubernetesVersion: 1.30
components:
  core_dns: {enable: false}
name: a
name: b
staticPods: [{name: p, file: pod.yaml}]
apiServer:
  externalPort: https
`, map[string]string{"pod.yaml": "kind: Deployment"})
	wantErrors(t, err,
		`c.yaml:1: kubernetesVersion: "1.30" has no patch number`,
		`c.yaml:3: components.core_dns: unknown field; did you mean "coredns"?`,
		"c.yaml:5: name: is given twice, first on line 4",
		`c.yaml:8: apiServer.externalPort: "https" is not a whole number`,
		"pod.yaml:1: staticPods[0].file: this is not a Pod",
	)
}

func TestJSONMistakesHaveLines(t *testing.T) {
	_, err := loadWith("{\n \"name\": \"a\",\n \"kubernetesVersion\": 1.30,\n \"name\": \"b\"\n}", nil)
	wantErrors(t, err, `c.yaml:3: kubernetesVersion: "1.30"`, "c.yaml:4: name: is given twice, first on line 2")
}

func TestLoadFile(t *testing.T) {
	dir := t.TempDir()
	const text = minimal + "etcd: {extraFiles: [{name: a.txt, file: a.txt}]}"
	for name, content := range map[string]string{"cluster.yaml": text, "a.txt": "\ufeffone\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := mustLoad(t, minimal+`etcd: {extraFiles: [{name: a.txt, content: "one\n"}]}`)
	got, err := LoadFile(filepath.Join(dir, "cluster.yaml"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, got, want)

	_, err = LoadFile("-", strings.NewReader(text), nil)
	wantErrors(t, err, `<stdin>:3: etcd.extraFiles[0].file: cannot read "a.txt"`)
	t.Chdir(dir)
	if got, err = LoadFile("-", strings.NewReader(text), nil); err != nil {
		t.Fatal(err)
	}
	wantSame(t, got, want)

	if _, err := LoadFile("absent.yaml", nil, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v for an absent file", err)
	}
	_, err = Load([]byte(text), Options{})
	wantErrors(t, err, "line 3: etcd.extraFiles[0].file: files cannot be read here; put the text inline")
}

func TestLiveCluster(t *testing.T) {
	live := mustLoad(t, minimal+"network: {domain: k8s.test}\ncomponents: {kubeProxy: {mode: iptables}}")
	opts := Options{Filename: "c.yaml", Live: live}
	c, err := Load([]byte("name: a\nkubernetesVersion: v1.34.5\nnetwork: {domain: k8s.test}"), opts)
	if err != nil || c.Components.KubeProxy.Mode != "iptables" {
		t.Errorf("a patch release with no mode gave %v, %v", c, err)
	}
	c, err = Load([]byte("name: a\nkubernetesVersion: v1.35.0\nnetwork: {domain: k8s.test}"), opts)
	if err != nil || c.Components.KubeProxy.Mode != "iptables" {
		t.Errorf("the next minor with no mode gave %v, %v", c, err)
	}
	_, err = Load([]byte("name: b\nkubernetesVersion: v1.36.0\nnetwork:\n  provider: none\n"+
		"  podCIDR: 10.8.0.0/16\n  serviceCIDR: 10.9.0.0/16\n"), opts)
	wantErrors(t, err,
		"c.yaml:1: name: cannot change on a live cluster, from a to b",
		"c.yaml:2: kubernetesVersion: …cannot skip a minor version",
		"c.yaml:3: network.domain: cannot change…its default cluster.local; state k8s.test",
		"c.yaml:4: network.provider: cannot change",
		"c.yaml:5: network.podCIDR: cannot change",
		"c.yaml:6: network.serviceCIDR: cannot change",
	)
}

func TestProxyModeFollowsTheVersionAtCreation(t *testing.T) {
	for version, want := range map[string]string{"v1.33.0": "ipvs", "v1.34.9": "ipvs", "v1.35.0-rc.1": "nftables", "v1.40.0": "nftables"} {
		if got := mustLoad(t, "name: a\nkubernetesVersion: "+version).Components.KubeProxy.Mode; got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

func TestExample(t *testing.T) {
	for _, tc := range []struct {
		name, wantName         string
		provider, wantProvider Provider
	}{{"", "example", "", Flannel}, {"012345", "012345", Routed, Routed}, {"null", "null", NoNetwork, NoNetwork}} {
		data, err := Example(tc.name, tc.provider)
		if err != nil {
			t.Fatal(err)
		}
		want := fmt.Sprintf("name: %q\nkubernetesVersion: v1.37.2\napiServer: {aggregation: true}\nnetwork: {provider: %s}\n"+
			"kubelet: {identity: host}", tc.wantName, tc.wantProvider)
		wantSame(t, mustLoad(t, string(data)), mustLoad(t, want))
	}
	_, err := Example("A B", "flanel")
	wantErrors(t, err, `name: "A B" is not a valid name`, `network.provider: …did you mean "flannel"?`)
}

func FuzzLoad(f *testing.F) {
	f.Add(fullFile(f))
	f.Add(string(mustLoad(f, minimal).JSON()))
	f.Add(minimal + "x-a: &a {extraEnv: {A: \" b\\n\"}}\netcd: {<<: *a}\n" +
		"kubelet: {config: {logging: {flushFrequency: 5s}, memoryThrottlingFactor: 0.5}}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Load([]byte(text), Options{})
		if err == nil {
			wantRoundTrips(t, c)
		} else if errs, _ := errors.AsType[Errors](err); len(errs) == 0 {
			t.Fatalf("the error lists no mistake: %v", err)
		}
	})
}
