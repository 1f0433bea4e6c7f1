package cluster

import (
	"context"
	"testing"
	"time"
)

// describeTimeout is short because whatever failed the test may have taken the servers with it.
const describeTimeout = 10 * time.Second

func (c *Cluster) describe(t testing.TB) {
	t.Helper()
	c.described.Store(true)
	show := func(title string, run func(context.Context, ...string) (string, error), args ...string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), describeTimeout)
		defer cancel()
		output, err := run(ctx, args...)
		if err != nil {
			output += err.Error()
		}
		t.Logf("%s:\n%s", title, output)
	}
	show("ctl status", c.TryCtl, "status")
	show("Nodes and pods", c.TryKubectl, "get", "nodes,pods", "--all-namespaces", "-o", "wide")
}

func (c *Cluster) saveLogs(t testing.TB) {
	t.Helper()
	dir, err := c.Lab.KeepLogs()
	if err != nil {
		t.Errorf("save the hosts' logs: %v", err)
	}
	t.Logf("the hosts' logs are in %s", dir)
}
