//go:build lab

package gates

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// A kubelet that has never heard from an apiserver removes no pod, not even a static one whose manifest is gone.
func TestAControlPlaneThatNeverRanCanBeMended(t *testing.T) {
	if testing.Short() {
		t.Skip("part of make e2e-changes")
	}
	c := cluster.New(t, cluster.Options{Name: "mend", BinDir: *binDir, Config: []string{"apiServer: {extraArgs: [--no-such-flag]}"}})
	c.Init(t, c.AddHost(t, "c1", 11))
	cluster.Eventually(t, "the status to name the flag", func() error {
		status, _ := c.TryCtl(t.Context(), "status")
		return cluster.Contains(status, "unknown flag: --no-such-flag")
	})
	c.Change(t, "config", "set", "apiServer.extraArgs=[]")
	c.Wait(t, 1)
}
