package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestNoClusterIsFoundedOnLocalhost(t *testing.T) {
	t.Parallel()
	h := loopback.New(t).Host(t, "c1")
	h.Name = "localhost"
	h.Init(t, loopback.ClusterFile("")).Fails(t, "localhost", "--name")
	h.Init(t, loopback.ClusterFile(""), "--keep-trying").Fails(t, "localhost", "--name")
	expectEmpty(t, h.Root)
}

func TestALoneControllerNeedsNoOtherServers(t *testing.T) {
	t.Parallel()
	loopback.New(t).Host(t, "c1").Init(t, loopback.ClusterFile(""), "--if-absent", "--keep-trying", "--server=").OK(t)
}

func TestAJoinThatKeepsTrying(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	token, revoked := c.Token(t, "worker"), c.Token(t, "worker")
	c.Ctl("join-token", "revoke", tokenID(revoked)).OK(t)

	t.Run("ends on what cannot heal", func(t *testing.T) {
		h := c.Host(t, "refused")
		for says, flags := range map[string][]string{
			"revoked":           {"--token", revoked},
			"already held":      {"--name", c1.Name},
			"hostnamectl":       {"--name", "localhost"},
			"neither an IP":     {"--address", "eth0"},
			"not a valid node ": {"--name", "Not_A_Name"},
		} {
			result := h.Join(c1.Server(), token, append(flags, "--keep-trying")...).Fails(t, says)
			if strings.Contains(result.Stderr, "still trying") {
				t.Errorf("want no retry: %s", result)
			}
		}
		expectEmpty(t, h.Root)
	})

	t.Run("waits for an address", func(t *testing.T) {
		h := c.Host(t, "unaddressed")
		timesOut(t, c, h.NodeletCommand(h.JoinArgs(c1.Server(), token, "--keep-trying", "--address", "198.51.100.0/30")...),
			"gave up", "no primary address")
	})

	t.Run("waits for the host to pass its checks", func(t *testing.T) {
		h := c.Host(t, "unready")
		command := h.NodeletCommand(h.JoinArgs(c1.Server(), token, "--keep-trying", "--cri-socket", "/absent.sock")...)
		command.Args = append(command.Args, "--kubelet=true")
		join := c.Start(t, "unready", command)
		join.AwaitLog(t, "still trying: the host is not ready")
		join.AwaitLog(t, "no container runtime")
		join.Signal(t, os.Interrupt)
		if status := join.Wait(t); status == 0 {
			t.Error("an interrupted join succeeded")
		}
		expectEmpty(t, h.Root)
	})

	t.Run("waits for the first controller", func(t *testing.T) {
		w1, c2, controllerToken := c.Host(t, "w1"), c.Host(t, "c2"), c.Token(t, "controller")
		c1.ControlPlane.Stop(t)
		joins := []*loopback.Process{
			c.Start(t, "worker", w1.NodeletCommand(w1.JoinArgs(c1.Server(), token, "--keep-trying")...)),
			c.Start(t, "controller", c2.ControlPlaneCommand(c2.JoinArgs(c1.Server(), controllerToken, "--keep-trying")...)),
		}
		for _, join := range joins {
			join.AwaitLog(t, "still trying")
		}
		c1.StartControlPlane(t)
		for _, join := range joins {
			if status := join.Wait(t); status != 0 {
				t.Errorf("a join exited with %d: %s", status, join.Log())
			}
		}
	})
}
