//go:build lab

package install

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

const metricsAddress = "127.0.0.1:7481"

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func expectServes(t *testing.T, c *cluster.Cluster) {
	c.RunPod(t, "web", "w1")
	c.RunPod(t, "client", "c1")
	c.Expose(t, "web")
	c.ExpectService(t, "web", "client", "web")
}

func TestThePackage(t *testing.T) {
	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	dist, root := filepath.Join(checkout, "dist"), t.TempDir()
	run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
	packages, err := filepath.Glob(filepath.Join(dist, "*_"+runtime.GOARCH+".deb"))
	if err != nil || len(packages) != 1 {
		t.Fatalf("want one package in %s, got %v: %v", dist, packages, err)
	}
	for _, dir := range []string{"var/lib/dpkg/info", "var/lib/dpkg/updates"} {
		cluster.Check(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	install := []string{"--root", root, "--log", filepath.Join(root, "dpkg.log"), "--force-script-chrootless", "--install", packages[0]}
	run(t, root, "dpkg", install...)

	if help := run(t, root, "usr/bin/eyewallctl", "--help"); !strings.Contains(help, "eyewallctl [command]") {
		t.Errorf("eyewallctl's help is %s", help)
	}
	run(t, root, "bash", "-n", "usr/share/bash-completion/completions/eyewallctl")
	// The units name programs that are only beneath the root, and need targets that are only outside it.
	run(t, root, "bash", "-c", `cp -Rn /usr/lib/systemd/system/*.target usr/lib/systemd/system/`)
	if complaints := run(t, root, "systemd-analyze", "verify", "--root", root, "--recursive-errors=no", "--man=no", "eyewall-controlplane.service", "eyewall-nodelet.service"); complaints != "" {
		t.Errorf("systemd-analyze verify: %s", complaints)
	}

	c := cluster.Start(t, cluster.Options{Name: "deb", BinDir: filepath.Join(root, "usr/bin")}, 1, 1)
	expectServes(t, c)
	containers := func() string {
		return c.Kubectl(t, "get", "pods", "--all-namespaces", "-o", "jsonpath={.items[*].status.containerStatuses[*].containerID}")
	}
	before := containers()
	run(t, root, "dpkg", install...)
	for _, n := range c.Nodes() {
		n.NodeletFlags = append(n.NodeletFlags, "--metrics-address", metricsAddress)
		n.Restart(t, cluster.Nodelet)
	}
	c.Wait(t, 2)
	c.ExpectService(t, "web", "client", "web")
	if after := containers(); after != before {
		t.Errorf("an upgrade replaced containers:\n%s\n%s", before, after)
	}

	// From here on, the apiserver is frozen.
	c1 := c.Node(t, "c1")
	c1.Must(t, "pkill", "-STOP", "-x", bundle.APIServer)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: c1.DialContext}}
	cluster.Eventually(t, "nodelet's metrics show the apiserver as unhealthy", func() error {
		response, err := client.Get("http://" + metricsAddress + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return cluster.Contains(string(text), `eyewall_component_healthy{component="kube-apiserver"} 0`, `eyewall_component_healthy{component="etcd"} 1`)
	})
	for component, phrase := range map[string]string{bundle.APIServer: "Serving securely", bundle.Kubelet: "kubelet", "kube-proxy": "Proxier"} {
		if log := c.Ctl(t, "logs", "c1", component, "--tail", "5000"); !strings.Contains(log, phrase) {
			t.Errorf("the log of %s lacks %q:\n%s", component, phrase, log)
		}
	}
}
