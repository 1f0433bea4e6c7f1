package terraform

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/tfvars"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tofu"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	moduleDir = "../../../deploy/terraform"
	named     = "cluster_name = \"tempest\"\n"
	version   = "v1.34.3"
	stated    = named + "kubernetes_version = \"" + version + "\"\n"
)

// callModule returns a folder that calls the part of the module that needs no provider, once for each text of arguments.
func callModule(t *testing.T, calls []string) *tofu.Folder {
	t.Helper()
	program, err := tools.OpenTofu(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f := tofu.New(t, tofu.Options{Kit: filepath.Dir(program), Mirror: t.TempDir()})
	for _, name := range []string{"variables.tf", "cluster_file.tf"} {
		f.Write(t, "module/"+name, expect.File(t, filepath.Join(moduleDir, name)))
	}
	var main, files strings.Builder
	for i, arguments := range calls {
		fmt.Fprintf(&main, "module \"m%d\" {\nsource = \"./module\"\n%s\n}\n", i, arguments)
		fmt.Fprintf(&files, "module.m%d.cluster_file,", i)
	}
	f.Write(t, "main.tf", fmt.Sprintf("%soutput \"files\" {\nvalue = [%s]\nsensitive = true\n}\n", &main, &files))
	f.Run("get").OK(t)
	return f
}

// expectFiles holds the cluster file of each call to the one that is wanted.
func expectFiles(t *testing.T, calls, wants []string) {
	t.Helper()
	f := callModule(t, calls)
	f.Apply().OK(t)
	var outputs struct{ Files []string }
	f.Outputs(t, &outputs)
	for i, arguments := range calls {
		var loaded [2]string
		for j, file := range []string{outputs.Files[i], wants[i]} {
			c, err := config.Load([]byte(file), config.Options{})
			if err != nil {
				t.Fatalf("%v in:\n%s", err, file)
			}
			loaded[j] = string(c.YAML())
		}
		if loaded[0] != loaded[1] {
			t.Errorf("for\n%s\nthe module has\n%s\nwant\n%s", arguments, loaded[0], loaded[1])
		}
	}
}

func TestTheModuleReadsTyphoonsVariablesAsImportDoes(t *testing.T) {
	cases := []string{``, `
		api_servers             = ["tempest.example.com"]
		etcd_servers            = ["etcd0.example.com"]
		networking              = "Flannel"
		pod_cidr                = "10.2.0.0/16"
		service_cidr            = "10.3.0.0/16"
		container_images        = {
		  calico         = "quay.io/calico/node:v3.27.3"
		  flannel_cni    = "quay.io/poseidon/flannel-cni:v0.4.2"
		  kube_apiserver = "registry.k8s.io/kube-apiserver:v1.34.3"
		  kube_proxy     = "mirror.example.com/kube-proxy:v1.34.3-fips"
		}
		enable_aggregation      = "false"
		daemonset_tolerations   = ["no", "gpu"]
		external_apiserver_port = 443
		cluster_domain_suffix   = "k8s.example"
		components              = { coredns = { enable = false, replicas = 3 }, flannel = null }
		service_account_issuer  = "https://oidc.example.com"
		cloud_provider          = "external"`,
		"networking = null\ncomponents = null\nenable_aggregation = null\ncloud_provider = \"\"\nservice_account_issuer = null",
	}
	var images strings.Builder
	for _, image := range config.ImageNames() {
		fmt.Fprintf(&images, "%s = \"mirror.example.com/x:v3.6.5\"\n", strings.ReplaceAll(image, "-", "_"))
	}
	cases = append(cases, "container_images = {\n"+images.String()+"}")
	for _, network := range []string{"calico", "kube-router", "none", "routed"} {
		cases = append(cases, fmt.Sprintf("networking = %q\ncomponents = { enable = false }", network))
	}
	for _, network := range []string{"cilium", "flannel"} {
		for _, components := range []string{
			"", "enable = false, kube_proxy = { enable = true }", "kube_proxy = {}", "kube_proxy = { enable = true }",
			"kube_proxy = { enable = false }", "flannel = { enable = false }", "cilium = { enable = false }",
		} {
			cases = append(cases, fmt.Sprintf("networking = %q\ncomponents = { %s }", network, components))
		}
	}
	var calls, wants []string
	add := func(call, variables, version string) {
		file, _, err := tfvars.Import("cluster.tfvars", []byte(variables), version)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, variables)
		}
		calls, wants = append(calls, call), append(wants, string(file))
	}
	for _, variables := range cases {
		add(stated+variables, named+variables, version)
	}
	fromImage := named + `container_images = { kube_scheduler = "registry.k8s.io/kube-scheduler:v1.35.0-rc.1" }`
	add(fromImage, fromImage, "")
	expectFiles(t, calls, wants)
}

func TestTheModuleLaysSettingsOverTheVariables(t *testing.T) {
	expectFiles(t, []string{stated + `
		api_servers      = ["api.example.com"]
		networking       = "flannel"
		container_images = { coredns = "mirror.example.com/coredns:v1.13.1" }
		components       = { coredns = { enable = false } }
		pools            = { spot = { ephemeral = true }, gpu = { labels = { on = "yes" } } }
		settings = {
		  apiServer  = { extraArgs = ["--v=2"], aggregation = false }
		  network    = { mtu = 1400 }
		  components = { coredns = { keep = true }, kubeProxy = { mode = "iptables" } }
		  images     = { registry = "registry.internal", overrides = { pause = "mirror.example.com/pause:3.10" } }
		  kubelet    = { config = { maxPods = 30 } }
		}`}, []string{`
apiVersion: eyewall/v1
kind: Cluster
name: tempest
kubernetesVersion: v1.34.3
apiServer: {hosts: [api.example.com], extraArgs: [--v=2]}
network: {provider: flannel, serviceCIDR: 10.3.0.0/24, mtu: 1400}
components: {coredns: {enable: false, keep: true}, kubeProxy: {mode: iptables}}
images:
  registry: registry.internal
  overrides: {coredns: "mirror.example.com/coredns:v1.13.1", pause: "mirror.example.com/pause:3.10"}
kubelet: {config: {maxPods: 30}}
nodePools: [{name: spot, ephemeral: true}, {name: gpu, labels: {"on": "yes"}}]
`})
}

func TestTheModuleRefusesWhatItWouldIgnore(t *testing.T) {
	for arguments, want := range map[string]string{
		named: "kubernetes_version is required",
		stated + `container_images = { kube_proxy = "example.com/kube-proxy:v1.33.4" }`: "is v1.34.3, but container_images has v1.33.4",
		stated + `settings = { nodePools = [] }`:                                        "Give nodePools in the variable pools",
		stated + `settings = "apiServer: {}"`:                                           "settings must be an object",
		stated + `pools = ["gpu"]`:                                                      "pools must map each pool's name",
	} {
		callModule(t, []string{arguments}).Plan().Fails(t, want)
	}
}
