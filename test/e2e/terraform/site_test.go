//go:build lab

package terraform

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tofu"
	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

var (
	controllers = flag.Int("controllers", 3, "how many controllers the cluster has")
	holdFor     = flag.Duration("hold", 0, "how long to keep the lab after a step has failed, unless interrupted")
)

// operatorFile is the example's output admin_credentials, on the console.
const operatorFile = "/root/operator.yaml"

// A site is a cloud, and a console in it from which an operator runs the example.
type site struct {
	*cloud
	tofu *tofu.Folder
	vars variables
}

// variables are those of the example.
type variables struct {
	Controllers       map[string]string `json:"controllers"`
	Workers           map[string]string `json:"workers"`
	PackageURL        string            `json:"package_url"`
	PackageSHA256     string            `json:"package_sha256"`
	KubernetesVersion string            `json:"kubernetes_version"`
	Networking        string            `json:"networking"`
	Settings          json.RawMessage   `json:"settings"`
}

func newSite(t *testing.T) *site {
	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	debs, err := filepath.Glob(filepath.Join(checkout, "dist", "*_"+runtime.GOARCH+".deb"))
	if err != nil || len(debs) != 1 {
		t.Fatalf("want one .deb in dist, got %v: %v; run make e2e-terraform", debs, err)
	}
	program, err := tools.OpenTofu(t.Context())
	cluster.Check(t, err)

	c := cluster.New(t, cluster.Options{Name: "terraform", Systemd: true})
	console := c.AddHost(t, "operator", 5)
	c.Console = console
	console.Install(t, filepath.Join(checkout, "bin"))
	cluster.Check(t, files.Copy(program, console.Path("/usr/bin/tofu")))
	cluster.Check(t, os.CopyFS(console.Path("/root/mirror"), os.DirFS(filepath.Join(checkout, "dist/terraform"))))
	// A checkout may also hold the state and variables of somebody's own run.
	for _, dir := range []string{".", "example"} {
		paths, err := filepath.Glob(filepath.Join(moduleDir, dir, "*.tf"))
		cluster.Check(t, err)
		for _, path := range paths {
			console.WriteFile(t, filepath.Join("/root/terraform", dir, filepath.Base(path)), expect.File(t, path))
		}
	}

	s := &site{cloud: newCloud(t, c, debs[0]), vars: variables{
		Controllers:       map[string]string{},
		Workers:           map[string]string{"w1": "10.99.0.21", "w2": "10.99.0.22"},
		PackageURL:        "http://" + cloudAddress + "/eyewall.deb",
		PackageSHA256:     fmt.Sprintf("%x", sha256.Sum256([]byte(expect.File(t, debs[0])))),
		KubernetesVersion: tools.KubernetesVersion(),
		Networking:        "routed",
	}}
	for i := 1; i <= *controllers; i++ {
		s.vars.Controllers[fmt.Sprint("c", i)] = fmt.Sprint("10.99.0.", 10+i)
	}
	s.tofu = tofu.New(t, tofu.Options{
		Kit: "/usr/bin", Mirror: "/root/mirror", Dir: "/root/terraform/example", On: console.Host, Timeout: 2 * cluster.Patience,
	})
	s.tofu.Write(t, "machine/main.tf", expect.File(t, "testdata/machine/main.tf"))
	s.setFlags(t)
	s.tofu.Init().OK(t)
	return s
}

// setFlags writes the example's variables, with these flags for the apiserver and the settings that a lab needs.
func (s *site) setFlags(t *testing.T, flags ...string) {
	t.Helper()
	list, err := json.Marshal(append([]string{}, flags...))
	cluster.Check(t, err)
	s.vars.Settings = fmt.Appendf(nil,
		`{"apiServer": {"extraArgs": %s}, "kubelet": {"config": %s}, "components": {"kubeProxy": {"mode": "nftables", "config": %s}}}`,
		list, s.Lab.KubeletConfig(), s.Lab.KubeProxyConfig())
	text, err := json.Marshal(s.vars)
	cluster.Check(t, err)
	s.tofu.Write(t, "terraform.tfvars.json", string(text))
}

func (s *site) apply(t *testing.T, args ...string) tofu.Result {
	t.Helper()
	return s.during(t, func() tofu.Result { return s.tofu.Apply(args...) })
}

// ctl runs with the credentials that the example gives its operator.
func (s *site) ctl(t *testing.T, args ...string) string {
	t.Helper()
	return s.Console.Must(t, "ctl", slices.Concat([]string{"--config", operatorFile}, args)...)
}

func (s *site) status(t *testing.T) *pb.Status {
	t.Helper()
	status := &pb.Status{}
	cluster.Check(t, protojson.Unmarshal([]byte(s.ctl(t, "status", "-o", "json")), status))
	return status
}

// hold keeps the lab, and its cloud at work, for -hold.
func (s *site) hold(t *testing.T) {
	if *holdFor == 0 {
		return
	}
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	t.Logf("holding the lab for %s, or until process %d is interrupted; try: sudo bin/lab exec -name %s operator "+
		"env TF_CLI_CONFIG_FILE=%[4]s/.home/tofurc tofu -chdir=%[4]s plan", *holdFor, os.Getpid(), s.Lab.Name(), s.tofu.Dir)
	s.during(t, func() tofu.Result {
		watch.Sleep(ctx, *holdFor)
		return tofu.Result{}
	})
}
