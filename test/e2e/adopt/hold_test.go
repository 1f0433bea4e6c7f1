//go:build lab

package adopt

import (
	"flag"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

var holdFor = flag.Duration("hold", 0, "how long to keep the lab after its test, unless interrupted")

// hold is for a test to defer.
func hold(t *testing.T, c *cluster.Cluster) {
	if *holdFor == 0 {
		return
	}
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	t.Logf("holding the lab for %s, or until process %d is interrupted; try: sudo bin/lab exec -name %s c1 bash",
		*holdFor, os.Getpid(), c.Lab.Name())
	watch.Sleep(ctx, *holdFor)
}
