package tfvars

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const full = `# A cluster of the module.
cluster_name = "tempest"
api_servers  = ["tempest.example.com"]
etcd_servers = ["etcd0.example.com", "etcd1.example.com", "etcd2.example.com"]
networking   = "flannel"
pod_cidr     = "10.2.0.0/16"
service_cidr = "10.3.0.0/16"
container_images = {
  calico         = "quay.io/calico/node:v3.27.3"
  coredns        = "mirror.example.com/coredns:v1.13.1"
  flannel_cni    = "quay.io/poseidon/flannel-cni:v0.4.2"
  kube_apiserver = "registry.k8s.io/kube-apiserver:v1.34.2"
  "kube_proxy"   = "mirror.example.com/kube-proxy:v1.34.2"
}
enable_aggregation      = "false"
daemonset_tolerations   = ["no", "gpu"]
external_apiserver_port = 443
cluster_domain_suffix   = "k8s.example"
components = {
  coredns = { enable = false, replicas = 3 }
  flannel = null
}
service_account_issuer = "https://oidc.example.com"
cloud_provider         = "external"
api_token              = <<-EOT
  hunter2
EOT`

func mustImport(t *testing.T, filename, text, version string) (*config.Cluster, []string) {
	t.Helper()
	file, notes, err := Import(filename, []byte(text), version)
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(file, config.Options{})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, file)
	}
	return c, notes
}

func TestImportDescribesTheSameCluster(t *testing.T) {
	const named = "cluster_name = \"a\"\n"
	const base = "name: a\nkubernetesVersion: v1.34.3\napiServer: {aggregation: true}\n"
	network := func(provider string) string {
		return base + "network: {provider: " + provider + ", serviceCIDR: 10.3.0.0/24}\n"
	}
	const fullWant = `
name: tempest
kubernetesVersion: v1.34.2
apiServer: {hosts: [tempest.example.com], externalPort: 443, serviceAccountIssuer: "https://oidc.example.com"}
network: {provider: flannel, podCIDR: 10.2.0.0/16, serviceCIDR: 10.3.0.0/16, domain: k8s.example}
components: {coredns: {enable: false}}
daemonSetTolerations: ["no", gpu]
cloudProvider: external
images:
  overrides: {coredns: "mirror.example.com/coredns:v1.13.1", kube-proxy: "mirror.example.com/kube-proxy:v1.34.2"}
`
	for name, tc := range map[string]struct{ vars, want string }{
		"every variable":   {full, fullWant},
		"saved on Windows": {"\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"), fullWant},
		"trailing spaces":  {strings.ReplaceAll(full, "\n", " \n"), fullWant},
		"Cilium with kube-proxy": {named + "components = { kube_proxy = { enable = true } }",
			network("cilium") + "components: {kubeProxy: {enable: yes}}"},
		"the module's defaults": {named, network("cilium")},
		"nulls":                 {named + "networking = null\ncomponents = null\nenable_aggregation = null", network("cilium")},
		"JSON":                  {`{"cluster_name": "a", "networking": "flannel", "external_apiserver_port": "6443"}`, network("flannel")},
		"calico":                {named + `networking = "calico"`, network("none")},
		"Cilium by others": {named + "components = { cilium = { enable = false } }",
			network("cilium") + "components: {cni: {enable: no}, kubeProxy: {enable: no}}"},
		"no components": {
			named + "networking = \"flannel\"\ncomponents = { enable = false, coredns = { enable = true } }",
			network("flannel") + "components: {cni: {enable: no}, kubeProxy: {enable: no}, coredns: {enable: no}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := mustImport(t, "terraform.tfvars", tc.vars, "1.34.3")
			want, err := config.Load([]byte(tc.want), config.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if changes := config.Diff(want, got); len(changes) > 0 {
				t.Errorf("differs from the wanted cluster: %v", changes)
			}
		})
	}
}

func TestImportNotesWhatHasNoCounterpart(t *testing.T) {
	_, notes := mustImport(t, "terraform.tfvars", full, "v1.35.0")
	var subjects []string
	for _, note := range notes {
		subject, _, _ := strings.Cut(note, ": ")
		subjects = append(subjects, subject)
	}
	want := []string{
		"--kubernetes-version", "components.coredns.replicas", "container_images.calico", "container_images.flannel_cni",
		"container_images", "etcd_servers", "api_token",
	}
	if !slices.Equal(subjects, want) || strings.Contains(strings.Join(notes, ""), "hunter2") {
		t.Errorf("got the notes %q, want one each on %q and no secret", notes, want)
	}
}

func TestImportRefusals(t *testing.T) {
	const named = "cluster_name = \"a\"\n"
	for name, tc := range map[string]struct{ vars, version, want string }{
		"no version":    {named, "", "v.tfvars: --kubernetes-version: is required"},
		"a bad version": {named, "1.34", "v.tfvars: --kubernetes-version: \"v1.34\" has no patch number"},
		"an old image": {named + `container_images = { kube_apiserver = "registry.k8s.io/kube-apiserver:v1.28.1" }`,
			"", "v.tfvars:2: container_images.kube_apiserver: v1.28.1 is too old"},
		"no name": {`networking = "flannel"`, "1.34.3", "v.tfvars: cluster_name: is required"},
		"an overlap": {named + "pod_cidr = \"10.0.0.0/8\"\nservice_cidr = \"10.3.0.0/24\"", "1.34.3",
			"v.tfvars:3: service_cidr: podCIDR 10.0.0.0/8 overlaps"},
		"a bad host":     {named + `api_servers = ["https://a.example.com"]`, "1.34.3", "v.tfvars:2: api_servers: must be a bare name"},
		"a bad port":     {named + "external_apiserver_port = -1", "1.34.3", "v.tfvars:2: external_apiserver_port: -1 is not a port"},
		"a huge number":  {named + "external_apiserver_port = 1e99999999", "1.34.3", "v.tfvars:2: external_apiserver_port: "},
		"text for list":  {named + `api_servers = "a"`, "1.34.3", "v.tfvars:2: api_servers: must be a list"},
		"a bare switch":  {named + `components = { coredns = false }`, "1.34.3", "v.tfvars:2: components.coredns: must be a map"},
		"a reference":    {"cluster_name = var.hunter2", "1.34.3", "v.tfvars:1: cluster_name: is not a literal"},
		"a loop":         {named + "api_servers = [for a in [1] : a]", "1.34.3", "v.tfvars:2: api_servers: is not a literal"},
		"a module":       {"module \"bootstrap\" {\n}", "1.34.3", "v.tfvars: no module block has Typhoon as its source"},
		"a block":        {named + "components {\n}", "1.34.3", "v.tfvars:2: a variables file has no blocks"},
		"a repeat":       {named + named, "1.34.3", "v.tfvars:2: not valid in a Terraform variables file (attribute redefined)"},
		"deep nesting":   {"a = " + strings.Repeat("[", 100_000), "1.34.3", "v.tfvars: the file has more than"},
		"too large":      {strings.Repeat("#", maxSize+1), "1.34.3", "v.tfvars: the file is larger"},
		"truncated JSON": {`{"cluster_name": "hunter2`, "1.34.3", "v.tfvars:1: a quote is never closed"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := Import("v.tfvars", []byte(tc.vars), tc.version)
			errs, _ := errors.AsType[config.Errors](err)
			if len(errs) != 1 || !strings.HasPrefix(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, want one error that starts %q", err, tc.want)
			}
		})
	}
}

func FuzzImport(f *testing.F) {
	f.Add(full)
	for _, name := range []string{"aws", "azure", "bare-metal", "digital-ocean", "google-cloud"} {
		f.Add(string(sample(f, name).Data))
	}
	f.Add(`{"cluster_name": "a", "components": {"enable": false}, "api_servers": ["a"]}`)
	f.Fuzz(func(t *testing.T, vars string) {
		file, _, err := Import("terraform.tfvars", []byte(vars), "v1.34.3")
		if err != nil {
			if errs, _ := errors.AsType[config.Errors](err); len(errs) == 0 {
				t.Fatalf("the error lists no mistake: %v", err)
			}
			return
		}
		if _, err := config.Load(file, config.Options{}); err != nil {
			t.Fatalf("the result does not load: %v\n%s", err, file)
		}
	})
}
