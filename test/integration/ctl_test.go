package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// decode reads JSON as a script would, by the names of its fields.
func decode[T any](t *testing.T, result loopback.Result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.OK(t).Stdout), &value); err != nil {
		t.Fatalf("%v: %s", err, result)
	}
	return value
}

type listedToken struct {
	ID, Role, Pool, State  string
	Uses, MaxUses          int
	CreateTime, ExpireTime string
}

func listTokens(t *testing.T, c *loopback.Cluster) []listedToken {
	t.Helper()
	return decode[[]listedToken](t, c.Ctl("join-token", "list", "-o", "json"))
}

type listedNode struct{ Name, ID, Pool string }

func listNodes(t *testing.T, c *loopback.Cluster) []listedNode {
	t.Helper()
	return decode[[]listedNode](t, c.Ctl("node", "list", "-o", "json"))
}

// nodeID returns "" if no node has the name.
func nodeID(t *testing.T, c *loopback.Cluster, name string) string {
	t.Helper()
	nodes := listNodes(t, c)
	if i := slices.IndexFunc(nodes, func(n listedNode) bool { return n.Name == name }); i >= 0 {
		return nodes[i].ID
	}
	return ""
}

func awaitNodelet(t *testing.T, h *loopback.Host, what string, wanted func(*pb.LocalStatus) bool) {
	t.Helper()
	loopback.Eventually(t, "the nodelet of "+h.Name+" "+what, func() error {
		status := &pb.LocalStatus{}
		if h.RunNodelet("status", "-o", "json").Decode(t, status); !wanted(status) {
			return fmt.Errorf("its status is %v", status)
		}
		return nil
	})
}

// applied is true once a running nodelet has been over all its files.
func applied(s *pb.LocalStatus) bool { return s.GetRunning() && s.GetReport().GetAppliedHash() != "" }

// storesNothing returns a check that the config and its revision are as they are now.
func storesNothing(t *testing.T, c *loopback.Cluster) func() {
	t.Helper()
	revision, config := c.Status(t).GetRevision(), c.Ctl("config", "get").OK(t).Stdout
	return func() {
		t.Helper()
		if now := c.Status(t).GetRevision(); now != revision {
			t.Errorf("the revision went from %d to %d", revision, now)
		}
		if now := c.Ctl("config", "get").OK(t).Stdout; now != config {
			t.Errorf("the config went from\n%s\nto\n%s", config, now)
		}
	}
}

// apply runs `ctl apply` on the text of a cluster file.
func apply(c *loopback.Cluster, file string, flags ...string) loopback.Result {
	return c.Run(loopback.Command{Program: "ctl", Args: append([]string{"apply", "-f", "-", "--yes"}, flags...), Stdin: file})
}

func set(c *loopback.Cluster, assignments ...string) loopback.Result {
	return c.Ctl(append([]string{"config", "set", "--yes"}, assignments...)...)
}

func wait(flags ...string) loopback.Command {
	return loopback.Command{Program: "ctl", Args: append([]string{"wait"}, flags...)}
}

// timesOut expects a command to fail at a short --timeout, and to say why. On a busy machine the time
// can pass before the server's first answer, so only the saying gets more than one try.
func timesOut(t *testing.T, c *loopback.Cluster, command loopback.Command, phrases ...string) {
	t.Helper()
	command.Args = append(command.Args, "--timeout", "2s")
	loopback.Eventually(t, fmt.Sprintf("a timeout says %q", phrases), func() error {
		result := c.Run(command).Fails(t)
		_, final, _ := strings.Cut(result.Stderr, "error: ")
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(final, phrase) }) {
			return result.Err()
		}
		return nil
	})
}
