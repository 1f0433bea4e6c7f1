//go:build long

package terraform

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const bootPackage = `
  package_url    = "https://files.example/eyewall"
  package_sha256 = sha256("eyewall")
`

func bootCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSecretsStayUntilTheyAreReplaced(t *testing.T) {
	f := newFolder(t)
	configure := func(servers string) {
		f.Configure(t, `
resource "terraform_data" "late" { input = `+servers+` }
resource "eyewall_secrets" "s" { servers = `+servers+` }
resource "eyewall_secrets" "late" { servers = terraform_data.late.output }
resource "terraform_data" "machines" { input = [for s in [eyewall_secrets.s, eyewall_secrets.late] : [s.secrets_file, s.worker_token]] }
output "all" {
  value     = [eyewall_secrets.s, eyewall_secrets.late]
  sensitive = true
}`)
	}
	type made struct {
		ID, Credentials string
		Admin           string `json:"admin_credentials"`
		SecretsFile     string `json:"secrets_file"`
		ControllerToken string `json:"controller_token"`
		WorkerToken     string `json:"worker_token"`
	}
	// read returns the secrets without their servers, once it has checked those.
	read := func(servers ...string) []made {
		var outputs struct{ All []made }
		f.Outputs(t, &outputs)
		for i := range outputs.All {
			for name, text := range map[string]*string{"terraform": &outputs.All[i].Credentials, "admin": &outputs.All[i].Admin} {
				credentials, err := identity.ParseCredentials([]byte(*text))
				bootCheck(t, err)
				if who, _ := credentials.Identity(); who.Name != name || !slices.Equal(credentials.Servers, servers) {
					t.Fatalf("the credentials are for %v at %v, want %s at %v", who, credentials.Servers, name, servers)
				}
				credentials.Servers = nil
				*text = string(credentials.Marshal())
			}
		}
		return outputs.All
	}

	configure(`["192.0.2.11"]`)
	if printed := f.Apply().OK(t); printed.Has("PRIVATE KEY") || printed.Has("ew1.") {
		t.Error("the apply printed a secret")
	}
	first := read("192.0.2.11:7443")
	f.Plan().Empty(t)

	for servers, want := range map[string][]string{`["a.example:1", "2001:db8::1"]`: {"a.example:1", "[2001:db8::1]:7443"}, "[]": nil} {
		configure(servers)
		f.Plan().Changes(t, map[string]string{"eyewall_secrets.s": "update", "eyewall_secrets.late": "update", "terraform_data.late": "update"})
		f.Apply().OK(t)
		if !slices.Equal(read(want...), first) {
			t.Errorf("the servers %s changed more than the servers", servers)
		}
		f.Plan().Empty(t)
	}

	configure(`["a b"]`)
	f.Plan().Fails(t, `"a b" is not HOST or HOST:PORT`)

	configure("[]")
	f.Apply("-replace=eyewall_secrets.s").OK(t)
	if now := read(); now[0].ID == first[0].ID || now[0].WorkerToken == first[0].WorkerToken || now[1] != first[1] {
		t.Error("a replacement must make new keys for that resource, and for no other")
	}
	if f.Destroy().OK(t); strings.Contains(f.State(t), "PRIVATE KEY") {
		t.Error("the state holds a key after destroy")
	}
}

// The secrets are unknown in each of these plans, so the data source is not read.
func TestBadUserDataFailsTheFirstPlan(t *testing.T) {
	const (
		config  = `config = "{name: a, kubernetesVersion: v1.37.2}"`
		worker  = `role = "worker"; token = eyewall_secrets.s.worker_token; servers = ["a"]; ` + config
		founder = `role = "controller"; secrets_file = eyewall_secrets.s.secrets_file; `
	)
	f := newFolder(t)
	configure := func(body string) {
		f.Configure(t, `
variable "name" { default = "Node_1" }
resource "eyewall_secrets" "s" {}
data "eyewall_user_data" "u" {
`+strings.ReplaceAll(body, "; ", "\n")+bootPackage+"}")
	}
	large := `config = yamlencode({name = "a", kubernetesVersion = "v1.37.2", ` +
		`apiServer = {extraFiles = [{name = "a", content = join("", [for i in range(500) : sha256(i)])}]}})`
	for body, says := range map[string]string{
		`role = "worker"; ` + config: "token is missing",
		`role = "worker"; secrets_file = eyewall_secrets.s.secrets_file; ` + config: "secrets_file holds the key of the cluster's CA",
		`role = "worker"; token = eyewall_secrets.s.worker_token; ` + config:        "servers is empty",
		`role = "worker"; token = "ew1.0000.hunter2"; servers = ["a"]; ` + config:   "checksum fails",
		`role = "controller"; secrets_file = "caKey: hunter2"; ` + config:           "secrets_file must be that of an eyewall_secrets",
		worker + `; other_servers = ["b"]`:                                          "other_servers is only for the first controller",
		worker + `; format = "butane"`:                                              `format "butane" is unknown`,
		worker + `; format = "ignition"`:                                            "cni_plugins_url is required for Ignition",
		worker + `; hostname = "a'$b"`:                                              "is not a valid name",
		founder + config + `; leave_on_shutdown = true`:                             "leave_on_shutdown is only for workers",
		founder + config + `; other_servers = ["%h"]`:                               `other_servers has "%h"`,
		founder + `config = "{name: a, registries: [{password: hunter2}]}"`:         "kubernetesVersion: is required",
		founder + large: "max_size is 16384 bytes",
	} {
		configure(body)
		if f.Plan().Fails(t, says).Has("hunter2") {
			t.Errorf("the error for %s shows a secret", body)
		}
	}
	for _, body := range []string{
		founder + large + "; max_size = 65536",
		founder + "config = jsonencode({name = eyewall_secrets.s.id}); hostname = eyewall_secrets.s.id; other_servers = [eyewall_secrets.s.id]",
		`count = 2; role = "controller"; secrets_file = count.index == 0 ? eyewall_secrets.s.secrets_file : null; ` +
			`token = count.index == 0 ? null : eyewall_secrets.s.controller_token; servers = ["a"]; ` +
			`other_servers = count.index == 0 ? ["b"] : null; ` + config,
	} {
		configure(body)
		f.Plan().Changes(t, map[string]string{"eyewall_secrets.s": "create"})
	}

	// OpenTofu shows the provider no variable of a data source until it reads it.
	configure(worker + "; hostname = var.name")
	f.Apply().Fails(t, `hostname "Node_1" is not a valid name`)
	f.Plan().Fails(t, `hostname "Node_1" is not a valid name`)
}

func bootDecode(t *testing.T, text string, compressed bool) string {
	data, err := base64.StdEncoding.DecodeString(text)
	bootCheck(t, err)
	if compressed {
		reader, err := gzip.NewReader(bytes.NewReader(data))
		bootCheck(t, err)
		data, err = io.ReadAll(reader)
		bootCheck(t, err)
	}
	return string(data)
}

// bootCommand writes the files of user data beneath h's root, and returns the arguments of its init or join.
func bootCommand(t *testing.T, h *loopback.Host, userData string) []string {
	var read struct {
		WriteFiles []struct{ Path, Encoding, Content string } `json:"write_files"`
		Storage    struct {
			Files []struct {
				Path     string
				Contents struct{ Source, Compression string }
			}
		}
		Systemd struct{ Units []struct{ Contents string } }
	}
	bootCheck(t, yaml.Unmarshal([]byte(userData), &read))
	files, units := map[string]string{}, ""
	for _, file := range read.WriteFiles {
		if files[file.Path] = file.Content; file.Encoding != "" {
			files[file.Path] = bootDecode(t, file.Content, true)
		}
	}
	for _, file := range read.Storage.Files {
		if text, inline := strings.CutPrefix(file.Contents.Source, "data:;base64,"); inline {
			files[file.Path] = bootDecode(t, text, file.Contents.Compression != "")
		}
	}
	for _, unit := range read.Systemd.Units {
		units += unit.Contents
	}
	for path, content := range files {
		bootCheck(t, os.MkdirAll(filepath.Dir(h.Path(path)), 0o700))
		bootCheck(t, os.WriteFile(h.Path(path), []byte(content), 0o600))
	}
	command := regexp.MustCompile(`(init|join) --keep-trying[^;]*`).FindString(units + files["/etc/systemd/system/eyewall-setup.service"])
	return strings.Fields(strings.NewReplacer(`\`, "", "/etc/", h.Path("/etc")+"/").Replace(command))
}

func TestDaemonsBootFromUserDataAndTakeTheAddonsAfterwards(t *testing.T) {
	c, f := loopback.New(t), newFolder(t)
	c1, c2, w1 := c.Host(t, "c1"), c.Host(t, "c2"), c.Host(t, "w1")
	c.File(t, "cluster/network.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: network, namespace: default}}")
	c.File(t, "cluster/password", "hunter2")
	file := c.File(t, "cluster/cluster.yaml", loopback.ClusterFile(`
network: {provider: none}
registries: [{name: registry.example, username: eyewall, passwordFile: password}]
addons: [{name: network, files: [network.yaml]}]
`))
	host := func(h *loopback.Host, more string) string {
		return fmt.Sprintf(`
data "eyewall_user_data" %[1]q {
  hostname = %[1]q
  address  = %q
  servers  = [%q]
  config   = file(%[4]q)
  base_dir = dirname(%[4]q)
  %s%s}
output %[1]q {
  value     = data.eyewall_user_data.%[1]s
  sensitive = true
}`, h.Name, h.Address, c1.Address, file, strings.ReplaceAll(more, "; ", "\n"), bootPackage)
	}
	f.Configure(t, fmt.Sprintf(`
resource "eyewall_secrets" "s" { servers = [%q] }
output "credentials" {
  value     = eyewall_secrets.s.credentials
  sensitive = true
}`, c1.Address)+
		host(c1, fmt.Sprintf(`role = "controller"; secrets_file = eyewall_secrets.s.secrets_file; other_servers = [%q]`, c2.Address))+
		host(c2, `role = "controller"; token = eyewall_secrets.s.controller_token`)+
		host(w1, `role = "worker"; token = eyewall_secrets.s.worker_token; format = "ignition"; `+
			`cni_plugins_url = "https://files.example/cni"; cni_plugins_sha256 = sha256("cni")`))
	f.Apply().OK(t)
	f.Plan().Empty(t)

	var outputs map[string]json.RawMessage
	f.Outputs(t, &outputs)
	command := func(h *loopback.Host) []string {
		var data struct {
			Plain   string `json:"user_data"`
			Encoded string `json:"user_data_base64"`
		}
		bootCheck(t, json.Unmarshal(outputs[h.Name], &data))
		t.Logf("%s has %d bytes of user data, and %d in base64", h.Name, len(data.Plain), len(data.Encoded))
		if bootDecode(t, data.Encoded, h != w1) != data.Plain {
			t.Errorf("%s's two forms differ", h.Name)
		}
		return bootCommand(t, h, data.Plain)
	}
	c1.RunControlPlane(command(c1)...).OK(t)
	c1.StartControlPlane(t)
	c1.StartNodelet(t)
	c1.StartKubelet(t, bundle.Etcd, bundle.APIServer)
	w1.RunNodelet(command(w1)...).OK(t)
	w1.StartNodelet(t)

	c.File(t, filepath.Base(c.Credentials), f.Output(t, "credentials"))
	c.Ctl("apply", "-f", file, "--yes").OK(t)
	c.Ctl("wait", "--for", "converged", "--timeout", "110s").OK(t)
	api, err := kubernetes.NewForConfig(c.Kubeconfig(t, "admin"))
	bootCheck(t, err)
	_, err = api.CoreV1().ConfigMaps("default").Get(t.Context(), "network", metav1.GetOptions{})
	bootCheck(t, err)
	c2.RunControlPlane(command(c2)...).OK(t)
	c.Ctl("node", "list").OK(t).Prints(t, "c1", "c2", "w1")
}
