//go:build lab

package conformance

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const (
	// reportDir is saved with the rest of its host's logs.
	reportDir  = "/var/log/conformance"
	kubeconfig = "/root/kubeconfig"
	// stageTimeout is several times what either stage takes on two cores.
	stageTimeout = 2 * time.Hour
)

// A runner is a host outside the cluster that runs the suite. Specs dial nodes' addresses, so it must be in the lab.
type runner struct{ *lab.Host }

func newRunner(t *testing.T, c *cluster.Cluster, suite string) runner {
	host, err := c.Lab.AddHost(t.Context(), "suite", 100)
	cluster.Check(t, err)
	for _, program := range []string{"ginkgo", "e2e.test"} {
		cluster.Check(t, files.Copy(filepath.Join(suite, program), host.Path("/root/"+program)))
	}
	cluster.Check(t, os.WriteFile(host.Path(kubeconfig), []byte(c.Ctl(t, "kubeconfig", "admin")), 0o600))
	cluster.Check(t, os.Mkdir(host.Path(reportDir), 0o755))
	cluster.Check(t, os.WriteFile(host.Path(reportDir+"/cluster.yaml"), []byte(c.File), 0o644))
	return runner{host}
}

// run runs ginkgo over the specs that labels and the focus select, copies its output to out, and returns its report.
func (r runner) run(t *testing.T, name, labels string, out io.Writer, flags ...string) report {
	t.Helper()
	log, err := os.Create(r.Path(reportDir + "/" + name + ".log"))
	cluster.Check(t, err)
	defer log.Close()
	if *focus != "" {
		flags = append(flags, "--focus="+*focus)
	}
	cmd := r.Command(t.Context(), "/root/ginkgo", slices.Concat(flags, []string{
		"--label-filter=" + labels, "--flake-attempts=1", fmt.Sprint("--timeout=", stageTimeout), "--no-color", "--silence-skips",
		"--output-dir=" + reportDir, "--json-report=" + name + ".json", "/root/e2e.test", "--",
		"--kubeconfig=" + kubeconfig, "--provider=skeleton", "--disable-log-dump",
		// The suite waits for every node to be schedulable, and by itself forgives only kubeadm's taint.
		"--non-blocking-taints=node-role.kubernetes.io/controller",
	})...)
	cmd.Stdout = io.MultiWriter(log, out)
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		t.Errorf("ginkgo's %s stage: %v; see %s.log", name, err, name)
	}
	data, err := os.ReadFile(r.Path(reportDir + "/" + name + ".json"))
	cluster.Check(t, err)
	result, err := parseReport(data)
	cluster.Check(t, err)
	return result
}
