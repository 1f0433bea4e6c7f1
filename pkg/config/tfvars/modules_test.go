package tfvars

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

func sample(t testing.TB, name string) File {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".tf")
	if err != nil {
		t.Fatal(err)
	}
	return File{Name: name + ".tf", Data: data}
}

func text(name, content string) File { return File{Name: name, Data: []byte(content)} }

// block returns a file whose arguments start on line 3.
func block(arguments string) File {
	return text("c.tf", "module \"c\" {\nsource = \"typhoon//aws/flatcar-linux/kubernetes?ref=v1.34.1\"\n"+arguments+"\n}\n")
}

func TestImportOfAPlatformDescribesTheSameCluster(t *testing.T) {
	want := func(name, version, api, network string) string {
		return fmt.Sprintf("name: %s\nkubernetesVersion: %s\napiServer: {aggregation: true, %s}\nnetwork: {%s}\n", name, version, api, network)
	}
	const usual = "provider: cilium, podCIDR: 10.20.0.0/14, serviceCIDR: 10.3.0.0/16"
	aws := want("squall", "v1.34.1", "hosts: [squall.aws.example.com]", usual) + `daemonSetTolerations: [gpu]
nodePools:
  - {name: default, labels: {tier: general, example.com/spare: ""}}
  - {name: gpu, labels: {accelerator: "true"}, taints: ["gpu=true:NoSchedule"]}`
	azure := func(pods string) string {
		network := "provider: flannel, serviceCIDR: 10.3.0.0/16, podCIDR: " + pods
		return want("gust-test", "v1.33.3", "hosts: [gust-test.test.example.com]", network) + "components: {coredns: {enable: false}}"
	}
	windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		strings.ReplaceAll(string(sample(t, "aws").Data), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	newer := Options{KubernetesVersion: "v1.34.3"}
	for name, tc := range map[string]struct {
		files   []File
		options Options
		want    string
	}{
		"aws, with a pool":       {[]File{sample(t, "aws")}, Options{}, aws},
		"saved by PowerShell":    {[]File{text("-", windows)}, Options{}, aws},
		"azure, with references": {[]File{sample(t, "azure")}, Options{}, azure("10.64.0.0/16")},
		"the last value beats the default": {
			[]File{text("a", `ranges = { pods = "10.65.0.0/16" }`), sample(t, "azure"), text("b", `{"ranges": {"pods": "10.66.0.0/16"}}`)},
			Options{}, azure("10.66.0.0/16"),
		},
		"bare metal": {[]File{sample(t, "bare-metal")}, Options{}, want("attic", "v1.33.2", "hosts: [api.example.com]", usual) + `nodePools:
  - {name: n2, labels: {disk: ssd}}
  - {name: n4, labels: {disk: ssd}, taints: ["storage:NoSchedule"]}
  - {name: attic-spare, labels: {spare: "yes"}}`},
		"a local copy": {[]File{sample(t, "digital-ocean")}, newer,
			want("eddy", "v1.34.3", "hosts: [eddy.do.example.com]", "provider: cilium, serviceCIDR: 10.96.0.0/20")},
		"an old release's defaults": {[]File{sample(t, "google-cloud")}, Options{KubernetesVersion: "1.34.3", Module: "old"},
			want("breeze", "v1.34.3", "hosts: [breeze.example.com], externalPort: 443",
				"provider: cilium, podCIDR: 10.2.0.0/16, serviceCIDR: 10.3.0.0/16")},
		"the other cluster, and its pool": {[]File{sample(t, "google-cloud")}, Options{Module: "new"},
			want("gale", "v1.34.2", "hosts: [gale.example.com]", usual) + "nodePools: [{name: cheap}]"},
		"a cloud's variables": {[]File{text("v.tfvars", "cluster_name = \"a\"\ndns_zone = \"example.com\"\nkey = file(\"k\")")}, newer,
			want("a", "v1.34.3", "hosts: [a.example.com]", usual)},
		"bare metal's variables": {[]File{text("v.tfvars", "cluster_name = \"a\"\nk8s_domain_name = \"example.com\"")}, newer,
			want("a", "v1.34.3", "hosts: [example.com]", usual)},
		"the bootstrap module": {
			[]File{text("b.tf", "module \"b\" {\nsource = \"./terraform-render-bootstrap\"\ncluster_name = \"a\"\napi_servers = [\"b\"]\n"+
				"etcd_servers = aws_route53_record.etcds.*.fqdn\n}")},
			newer, want("a", "v1.34.3", "hosts: [b]", "provider: cilium, serviceCIDR: 10.3.0.0/24"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			file, _, err := ImportFiles(tc.files, tc.options)
			if err != nil {
				t.Fatal(err)
			}
			got, err := config.Load(file, config.Options{})
			if err != nil {
				t.Fatal(err)
			}
			want, err := config.Load([]byte(tc.want), config.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if changes := config.Diff(want, got); len(changes) > 0 {
				t.Errorf("differs from the wanted cluster: %v\n%s", changes, file)
			}
		})
	}
}

func TestImportOfAPlatformDropsNothingInSilence(t *testing.T) {
	for name, want := range map[string]string{
		"aws": "pod_cidr service_cidr module.squall_gpu.vpc_id module.squall_gpu.kubeconfig controller_count " +
			"dns_zone_id ssh_authorized_key worker_count worker_snippets",
		"azure": "service_cidr components.coredns.replicas location dns_zone_group var.ranges",
		"bare-metal": "pod_cidr service_cidr module.attic_spare.for_each module.attic_spare.kubeconfig nodePools.n2 nodePools.n4 " +
			"nodePools.attic-spare controllers matchbox_http_endpoint ssh_authorized_key workers",
	} {
		_, notes, err := ImportFiles([]File{sample(t, name)}, Options{})
		var subjects []string
		for _, note := range notes {
			subject, _, _ := strings.Cut(note, ": ")
			subjects = append(subjects, subject)
		}
		if err != nil || !slices.Equal(subjects, strings.Fields(want)) || strings.Contains(strings.Join(notes, ""), "hunter2") {
			t.Errorf("%s: got %v and the notes %q, want one each on %s and no secret", name, err, notes, want)
		}
	}
}

func TestRefusalsOfAPlatform(t *testing.T) {
	const named = "cluster_name = \"a\"\ndns_zone = \"example.com\"\n"
	doubling := "locals {\nl0 = \"hunter2\"\n"
	for i := 1; i < 100; i++ {
		doubling += fmt.Sprintf("l%d = \"${local.l%d}${local.l%[2]d}\"\n", i, i-1)
	}
	pool := func(arguments string) File {
		return text("p.tf", "module \"p\" {\nsource = \"typhoon//aws/flatcar-linux/kubernetes/workers\"\n"+arguments+"\n}")
	}
	for name, tc := range map[string]struct {
		files        []File
		module, want string
	}{
		"two clusters": {[]File{sample(t, "google-cloud")}, "", "google-cloud.tf: --module: is required, because there are 2 clusters"},
		"a wrong module": {[]File{sample(t, "google-cloud")}, "dns",
			"google-cloud.tf: --module: names none of the clusters; pass one of old, new"},
		"an old release":  {[]File{sample(t, "google-cloud")}, "old", "google-cloud.tf:2: source: v1.31.3 is too old"},
		"no release":      {[]File{sample(t, "digital-ocean")}, "", "digital-ocean.tf: --kubernetes-version: is required"},
		"a file twice":    {[]File{block(named), block(named)}, "", "c.tf:2: module.c: is defined twice"},
		"workers alone":   {[]File{pool("")}, "", "p.tf: there are only modules of workers"},
		"no zone":         {[]File{block(`cluster_name = "a"`)}, "", "c.tf: dns_zone: is required"},
		"no value":        {[]File{block("cluster_name = var.name\ndns_zone = \"b\"")}, "", "c.tf:3: cluster_name: needs var.name, which has no"},
		"no local":        {[]File{block(named + `pod_cidr = "${local.net}/16"`)}, "", "c.tf:5: pod_cidr: needs local.net, which is not defined"},
		"a function":      {[]File{block(named + `service_cidr = cidrsubnet("hunter2", 4, 1)`)}, "", "c.tf:5: service_cidr: is an expression"},
		"within a map":    {[]File{block(named + `components = { enable = data.a.b }`)}, "", "c.tf:5: components.enable: is an expression"},
		"within a list":   {[]File{block(named + `worker_node_labels = ["a=${a.b}"]`)}, "", "c.tf:5: worker_node_labels: is an expression"},
		"a pool's taint":  {[]File{block(named), pool(`node_taints = ["a=b:Never"]`)}, "", "p.tf:3: module.p.node_taints: "},
		"an empty file":   {[]File{text("c.tf", "# a\n")}, "", "c.tf: the file is empty"},
		"an open block":   {[]File{text("c.tf", "module \"c\" {\n")}, "", "c.tf:1: not valid in a Terraform file (unclosed"},
		"a stray value":   {[]File{text("c.tf", "module \"c\" {\n}\nkey = \"hunter2\"")}, "", "c.tf:3: key: is outside every block"},
		"the state":       {[]File{text("s", `{"serial": 1, "lineage": "hunter2"}`)}, "", "s: this is Terraform's state"},
		"modules in JSON": {[]File{text("c.tf.json", `{"module": {}}`)}, "", "c.tf.json: modules in Terraform's JSON syntax"},
		"a circle": {[]File{block(named + "pod_cidr = local.a"), text("l.tf", "locals {\na = local.b\nb = local.a\n}")}, "",
			"c.tf:5: pod_cidr: needs local.a, which refers to itself"},
		"locals that double": {[]File{block(named + "cloud_provider = local.l99"), text("l.tf", doubling+"}")}, "",
			"c.tf:5: cloud_provider: grows too large"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := ImportFiles(tc.files, Options{Module: tc.module})
			if got := fmt.Sprint(err); !strings.HasPrefix(got, tc.want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
				t.Errorf("got %v, want one error that starts %q", err, tc.want)
			}
		})
	}
}

func TestPastedTextGetsTheMessageOfAClusterFile(t *testing.T) {
	for terraform, yaml := range map[string]string{
		"```tf\nmodule \"c\" {\n}\n```\n":                         "```yaml\nname: a\n```\n",
		"module \"c\" {\n\u00a0 a = 1\n\u00a0 b = 2\n}\n":         "name: a\nnetwork:\u00a0b\nc: d\n",
		"module \"c\" {\n  a = \"caf\xe9\"\n}\n":                  "name: a\nb: caf\xe9\n",
		"cluster_name = \"a\"\ndns_zone\u00a0= \"example.com\"\n": "name: a\nnetwork:\u00a0b\nc: d\n",
	} {
		_, _, got := Import("", []byte(terraform), "")
		_, want := config.Load([]byte(yaml), config.Options{})
		if got == nil || want == nil || got.Error() != want.Error() {
			t.Errorf("%q: got %v, want %v", terraform, got, want)
		}
	}
	for line, want := range map[string]string{
		"a = \u201cb\u201d": "a curly quote", "a = \"b\u201d": "a curly quote", "\ufeffa = 1": "a byte order mark", "a\u200b = 1": "an invisible",
	} {
		if _, _, err := ImportFiles([]File{block(line)}, Options{}); !strings.HasPrefix(fmt.Sprint(err), "c.tf:3: this line holds "+want) {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}
