//go:build lab

package install

import (
	"flag"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

var installed = flag.String("installed", "", "the directory into which go install put the programs")

func TestGoInstall(t *testing.T) {
	if *installed == "" {
		t.Fatal("-installed is missing; run make e2e-install")
	}
	expectServes(t, cluster.Start(t, cluster.Options{Name: "source", BinDir: *installed}, 1, 1))
}

func TestChecksums(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sha256sum", "--check", "--strict", "SHA256SUMS")
	cmd.Dir = inCheckout(t, "dist")
	output, err := cmd.CombinedOutput()
	files := 0
	cluster.Check(t, filepath.WalkDir(cmd.Dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "SHA256SUMS" {
			files++
		}
		return err
	}))
	if checked := strings.Count(string(output), ": OK"); err != nil || checked != files {
		t.Errorf("%d of %d files are checked: %v\n%s", checked, files, err, output)
	}
}

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	return filepath.Join(checkout, path)
}

// released returns the content of the one file in dist that matches a pattern.
func released(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(inCheckout(t, "dist/"+pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("want one dist/%s, got %v: %v", pattern, paths, err)
	}
	return expect.File(t, paths[0])
}

// providePackage puts the .deb at /root/eyewall.deb, readies dpkg, and returns the file's content.
func providePackage(t *testing.T, n *cluster.Node) string {
	t.Helper()
	deb := released(t, "*_"+runtime.GOARCH+".deb")
	n.WriteFile(t, "/root/eyewall.deb", deb)
	shell(t, n, "mkdir -p /var/lib/dpkg/{info,updates}")
	return deb
}

// shell runs a line in root's home.
func shell(t *testing.T, n *cluster.Node, line string) string {
	t.Helper()
	return strings.TrimSpace(n.Must(t, "bash", "-ec", "cd /root; "+line))
}

func expectServes(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.ExpectService(t, "web", "c1", "w1")
}

// shutdownLimit is what a preempted host may have.
const shutdownLimit = 30 * time.Second

// awaitShutdown cuts the power once every service has stopped on the way to a target.
func awaitShutdown(t *testing.T, n *cluster.Node, target string) {
	t.Helper()
	cluster.Within(t, shutdownLimit, n.Name+" to shut down", func() error {
		_, err := n.Try(t.Context(), "systemctl", "is-active", target)
		return err
	})
	expectKubelets(t, n, "0")
	n.PowerOff(t)
}

func rebootHost(t *testing.T, n *cluster.Node) {
	t.Helper()
	n.Must(t, "systemctl", "reboot")
	awaitShutdown(t, n, "reboot.target")
	n.PowerOn(t)
}
