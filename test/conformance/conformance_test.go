//go:build lab

package conformance

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

var (
	focus = flag.String("focus", "", "run only the specs whose names match this regular expression, for debugging")
	// With 16 on two cores, deleted namespaces queue for longer than a spec waits for its own.
	procs = flag.Int("procs", 12, "how many specs run at once")
)

func TestConformance(t *testing.T) {
	if _, err := regexp.Compile(*focus); err != nil {
		t.Fatalf("FOCUS must be a regular expression: %v", err)
	}
	if *procs < 1 {
		t.Fatalf("PROCS is %d; it must be 1 or more", *procs)
	}
	version, err := tools.ConformanceVersion()
	cluster.Check(t, err)
	suite, err := tools.Conformance(t.Context())
	cluster.Check(t, err)
	c := start(t, version, suite)
	r := newRunner(t, c, suite)

	plan := r.run(t, "plan", "Conformance", io.Discard, "--dry-run")
	_, total := plan.selected()
	if total == 0 {
		t.Fatalf("no [Conformance] spec matches %q", *focus)
	}
	t.Logf("running %d specs", total)
	begin := time.Now()
	passed, faults := judge(plan, []report{
		r.run(t, "serial", "Conformance && Serial", os.Stdout),
		r.run(t, "parallel", "Conformance && !Serial", os.Stdout, fmt.Sprint("--procs=", *procs)),
	})
	for _, fault := range faults {
		t.Error(fault)
	}
	t.Logf("%d of %d specs passed in %s", passed, total, time.Since(begin).Round(time.Second))
	if t.Failed() {
		return // the cluster saves the logs, and with them the reports
	}
	dir, err := c.Lab.KeepLogs()
	cluster.Check(t, err)
	t.Logf("the hosts' logs are in %s, and the reports in its suite/conformance", dir)
	if *focus != "" {
		t.Skipf("only the specs that match %q ran, so this is no result for the suite", *focus)
	}
	t.Logf("every [Conformance] spec of Kubernetes %s passed", version)
}

// start returns a ready cluster of one controller and two workers that can pull the suite's images.
func start(t *testing.T, version, suite string) *cluster.Cluster {
	packages, err := tools.ConformancePackages(t.Context())
	cluster.Check(t, err)
	recipes, err := standIns(t.Context(), suite, packages)
	cluster.Check(t, err)
	built, fromLab, err := images(strings.Fields(output(t, filepath.Join(suite, "e2e.test"), "--list-images")), recipes)
	cluster.Check(t, err)

	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	options := cluster.Options{Name: "conformance", Version: version, Images: fromLab}
	options.File = output(t, filepath.Join(checkout, "bin", "ctl"), "config", "init", "--provider", "routed")
	if !strings.Contains(options.File, "\nkubernetesVersion: "+version+"\n") {
		t.Fatalf("ctl config init does not write Kubernetes %s; pin the version that it writes in test/tools/modules/kubernetes", version)
	}
	c := cluster.Start(t, options, 1, 2)
	serve(t, c, built)
	return c
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout)
}
