package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

type listedOperation struct {
	ID                       int
	State, Phase, WaitingFor string
}

// awaitOperation waits until the latest operation is held up by something, and returns its ID.
func awaitOperation(t *testing.T, c *loopback.Cluster, waitingFor string) (id string) {
	t.Helper()
	loopback.Eventually(t, "the operation waits for "+waitingFor, func() error {
		all := decode[[]listedOperation](t, c.Ctl("operation", "list", "-o", "json"))
		latest := all[len(all)-1]
		if id = fmt.Sprint(latest.ID); !strings.Contains(latest.WaitingFor, waitingFor) {
			return fmt.Errorf("it is %+v", latest)
		}
		return nil
	})
	return id
}

func expectMaxPods(t *testing.T, want int, hosts ...*loopback.Host) {
	t.Helper()
	for _, h := range hosts {
		if config := expect.File(t, h.Path(bundle.KubeletConfig)); !strings.Contains(config, fmt.Sprintf("maxPods: %d\n", want)) {
			t.Errorf("want maxPods %d on %s:\n%s", want, h.Name, config)
		}
	}
}

// stopNodelet returns once the leader has noticed.
func stopNodelet(t *testing.T, c *loopback.Cluster, h *loopback.Host) {
	t.Helper()
	h.Nodelet.Stop(t)
	c.AwaitStatus(t, h.Name+" is absent", func(s *pb.Status) bool {
		return slices.ContainsFunc(s.GetProblems(), func(p *pb.Problem) bool {
			return p.GetNode() == h.Name && strings.Contains(p.GetMessage(), "not connected")
		})
	})
}

// freeze leaves a nodelet connected, but unable to apply anything until the test ends.
func freeze(t *testing.T, h *loopback.Host) {
	t.Helper()
	h.Nodelet.Signal(t, syscall.SIGSTOP)
	t.Cleanup(func() { h.Nodelet.Signal(t, syscall.SIGCONT) })
}

// logged returns the first group of each match in what a controller has logged after its first bytes.
func logged(h *loopback.Host, after int, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(h.ControlPlane.Log()[after:], -1) {
		found = append(found, strings.Trim(match[1], `"`))
	}
	return found
}

func TestWorkersChangeInWaves(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("rollout: {maxUnavailable: 2}"))
	var workers []*loopback.Host
	for i := range 4 {
		workers = append(workers, c.Worker(t, fmt.Sprint("w", i+1)))
	}
	c.Converge(t, 5)
	expectWaves := func(t *testing.T, maxPods int, want ...string) {
		t.Helper()
		before := len(c1.ControlPlane.Log())
		set(c, fmt.Sprint("kubelet.config.maxPods=", maxPods)).OK(t)
		if got := logged(c1, before, `moving nodes.* first=(\w+ count=\d+)`); !slices.Equal(got, want) {
			t.Errorf("the waves were %q, want %q", got, want)
		}
	}

	t.Run("one goes first, and then as many as may be unavailable", func(t *testing.T) {
		expectWaves(t, 41, "c1 count=1", "w1 count=1", "w2 count=2", "w4 count=1")
		expectMaxPods(t, 41, workers...)
	})

	t.Run("an absent one holds nothing up, and catches up", func(t *testing.T) {
		stopNodelet(t, c, workers[0])
		expectWaves(t, 42, "c1 count=1", "w2 count=1", "w3 count=2")
		expectMaxPods(t, 41, workers[0])
		workers[0].StartNodelet(t)
		c.Converge(t, 5)
		expectMaxPods(t, 42, workers...)
	})
}

func TestAGateThatTimesOutUndoesTheChange(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("kubelet: {config: {maxPods: 40}}"))
	w1, w2 := c.Worker(t, "w1"), c.Worker(t, "w2")
	c.Converge(t, 3)
	sameConfig, sameWorker := storesNothing(t, c), unchanged(t, w2.Path("/etc"))

	freeze(t, w1)
	set(c, "kubelet.config.maxPods=41", "rollout.timeout=5s").Fails(t, "rolled back", "after 5s, nodelet on w1")
	expectMaxPods(t, 40, c1, w1, w2)
	sameConfig()
	sameWorker()
	c.Ctl("history").OK(t).Prints(t, "reverted", "Revision 2: timed out after 5s, nodelet on w1")
	c.Ctl("audit").OK(t).Prints(t, "reverted: timed out after 5s")
	c.Ctl("operation", "watch").Fails(t, "rolled back")
}

func TestOperationsCanBeWatchedPausedAndAborted(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("kubelet: {config: {maxPods: 40}}"))
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	// With no controller to try it, a change waits for as long as the test likes.
	stopNodelet(t, c, c1)

	t.Run("Ctrl-C leaves it running and says how to watch it", func(t *testing.T) {
		ctl := c.Start(t, "ctl", loopback.Command{Program: "ctl", Args: []string{"config", "set", "kubelet.config.maxPods=41", "--yes"}})
		ctl.AwaitLog(t, "waiting, since no controller")
		if ctl.Signal(t, os.Interrupt); ctl.Wait(t) != 1 {
			t.Error("want exit status 1")
		}
		expectIn(t, ctl.Log(), "ctl operation watch "+awaitOperation(t, c, "no controller"))
		c.Ctl("operation", "list").OK(t).Prints(t, "change kubelet.config.maxPods", "running", "hosts")
		timesOut(t, c, loopback.Command{Program: "ctl", Args: []string{"operation", "watch"}}, "no controller", "goes on")
	})

	t.Run("a queued one is cancelled alone", func(t *testing.T) {
		sameConfig := storesNothing(t, c)
		set(c, "kubelet.config.maxPods=99", "--no-wait").OK(t)
		c.Ctl("operation", "abort", awaitOperation(t, c, "goes first"), "--yes").OK(t).Prints(t, "cancelled")
		sameConfig()
	})

	t.Run("a paused one moves nothing until it is resumed", func(t *testing.T) {
		c.Ctl("operation", "pause").OK(t).Prints(t, "Operation 2", "paused")
		c1.StartNodelet(t)
		c.AwaitStatus(t, "c1 is back", func(s *pb.Status) bool {
			return !slices.ContainsFunc(s.GetProblems(), func(p *pb.Problem) bool { return p.GetComponent() == "nodelet" })
		})
		c.Ctl("operation", "watch").Fails(t, "ctl operation resume 2")
		expectMaxPods(t, 40, c1, w1)
		c.Ctl("operation", "resume").OK(t)
		c.Ctl("operation", "watch", "2").OK(t).Prints(t, "succeeded")
		expectMaxPods(t, 41, c1, w1)
	})
}

func TestAnAbortUndoesWhatHasChanged(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile("kubelet: {config: {maxPods: 40}}"))
	w1 := c.Worker(t, "w1")
	c.Converge(t, 2)
	sameConfig := storesNothing(t, c)

	freeze(t, w1)
	set(c, "kubelet.config.maxPods=41", "--no-wait").OK(t)
	id := awaitOperation(t, c, "on w1")
	expectMaxPods(t, 41, c1)
	c.Ctl("operation", "abort").Fails(t, "loopback", "--yes")
	c.Ctl("operation", "abort", "--yes").OK(t).Prints(t, "reverted")
	expectMaxPods(t, 40, c1, w1)
	sameConfig()

	c.Ctl("operation", "abort", id, "--yes").Fails(t, "has ended", "ctl rollback")
	c.Ctl("operation", "pause", "99").Fails(t, "no operation 99")
	c.Ctl("operation", "watch", "latest").Fails(t, "not the number")
}
