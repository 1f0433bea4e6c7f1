//go:build long

package failover

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

func TestAllContextsOutlastsClustersThatAreOldDownOrRotated(t *testing.T) {
	t.Parallel()
	c, old, hung := loopback.New(t), loopback.New(t), loopback.New(t)
	var err error
	if old.Release, err = tools.Released(t.Context()); err != nil {
		t.Fatal(err)
	}
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	old.Found(t, "o1", loopback.ClusterFile(""))
	h1 := hung.Found(t, "h1", loopback.ClusterFile(""))
	c.Converge(t, 1)
	ctl := func(args ...string) loopback.Result {
		return c.Run(loopback.Command{Program: "ctl", Args: args, Env: []string{"EYEWALL_CONFIG="}})
	}
	viewer := func(of *loopback.Cluster, name string) string {
		return c.File(t, name, of.Ctl("access", "create", name, "--role", "viewer").OK(t).Stdout)
	}
	original := viewer(c, "jo")
	ctl("context", "add", "rotated", original).OK(t)
	ctl("context", "add", "old", viewer(old, "sam")).OK(t)
	ctl("context", "add", "revoked", viewer(c, "gone")).OK(t)
	c.Ctl("access", "revoke", "gone").OK(t)
	want := map[string]string{"old": "no-api", "rotated": "no-api", "revoked": "error"}
	for i := range 6 {
		ctl("context", "add", fmt.Sprint("hung", i), hung.Credentials).OK(t)
		ctl("context", "add", fmt.Sprint("down", i), hung.Credentials, "--server", hung.Address(200)).OK(t)
		want[fmt.Sprint("hung", i)], want[fmt.Sprint("down", i)] = "unreachable", "unreachable"
	}
	h1.ControlPlane.Signal(t, syscall.SIGSTOP)
	defer h1.ControlPlane.Kill()
	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "1h", "--yes").OK(t)

	start := time.Now()
	result := ctl("status", "--all-contexts", "-o", "json").Fails(t, "there is no status of down0")
	took := time.Since(start)
	var lines []struct {
		Context, Health, Problem string
		NearestExpiry            *struct{}
	}
	// One after another, the twelve would take over a minute.
	if err := json.Unmarshal([]byte(result.Stdout), &lines); err != nil || len(lines) != len(want) || took > 15*time.Second {
		t.Fatalf("after %s: %v: %s", took, err, result)
	}
	t.Logf("%d contexts took %s", len(lines), took)
	for _, line := range lines {
		if line.Health != want[line.Context] || line.Problem == "" || (line.NearestExpiry != nil) != (line.Health == "no-api") {
			t.Errorf("want %s: %+v", want[line.Context], line)
		}
	}

	// That one command renewed the context, and left the file that it was copied from.
	c.Ctl("rotate", "ca", "eyewall", "--keep-old", "0", "--yes").OK(t)
	ctl("--context", "rotated", "status").OK(t)
	ctl("--config", original, "status").Fails(t)
	ctl("context", "add", "rotated", original).Fails(t, "--overwrite")

	c.Status(t)
	path := filepath.Join(c.Dir, "home", ".config", "eyewall", "contexts", "learns.yaml")
	ctl("context", "add", "learns", c.Credentials).OK(t)
	c2 := c.Host(t, "c2")
	c2.RunControlPlane(c2.JoinArgs(c1.Server(), c.Token(t, "controller"))...).OK(t)
	c2.StartControlPlane(t)
	loopback.Eventually(t, "the context has learned the second controller", func() error {
		ctl("--context", "learns", "status")
		stored, err := identity.ReadCredentials(path)
		if err == nil && !slices.Contains(stored.LearnedServers, c2.Server()) {
			err = fmt.Errorf("it has learned %v", stored.LearnedServers)
		}
		return err
	})
}
