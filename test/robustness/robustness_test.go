package robustness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

var (
	seedFlag     = flag.Uint64("seed", 0, "the seed of the faults and the clients; 0 picks one")
	durationFlag = flag.Duration("duration", 0, "how long to go on with faults; every kind happens once in any case")
)

func TestClusterStaysConsistentUnderFaults(t *testing.T) {
	seed := *seedFlag
	if seed == 0 {
		seed = 1 + rand.Uint64N(1<<32)
	}
	t.Logf("seed %d; repeat it with -seed %d -duration %s", seed, seed, *durationFlag)

	c := startCluster(t)
	w := &workload{t: t, cluster: c, history: &history{began: time.Now()}, replicas: &replicas{cluster: c, hashes: map[uint64][]byte{}}}
	// Deferred, because the history may well explain why a wait has ended the test.
	defer func() { judgeLinearizable(t, w.history.all()) }()
	stop := w.start(seed, *durationFlag)
	defer stop()
	for round, f := range schedule(seed) {
		if t.Failed() || round > 0 && w.history.now() >= *durationFlag {
			break
		}
		endure(t, c, w.history, f)
	}
	c.awaitLeader(t)
	stop()

	// A restart rebuilds the replicas, so they are compared on both sides of it.
	w.replicas.awaitAgreement(t)
	c.powerCycle()
	end := readEnding(t, w)
	serial := w.replicas.awaitAgreement(t)
	events := w.history.all()
	for _, problem := range slices.Concat(losses(events, end), excesses(events, end)) {
		t.Error(problem)
	}
	t.Logf("ended at serial %d and revision %d, with %d nodes", serial, end.config.revision, len(end.nodes))
	for _, o := range []outcome{acknowledged, refused, unknown} {
		t.Logf("%s: %v", o, w.history.count(o, 0))
	}
	if w.history.count(refused, 0)[enrol] == 0 {
		t.Error("no host ever lost a race for a token")
	}
}

// endure holds a fault until the clients have begun and finished a minimum of work under it. So a
// slow machine makes the run longer, and a cluster that stops serving fails it.
func endure(t *testing.T, c *cluster, h *history, f fault) {
	t.Helper()
	victim := (c.awaitLeader(t) + f.offset) % controllers
	injected := f.inject(c, victim, f.lossy)
	defer injected.heal()
	began := h.now()
	time.Sleep(f.least)
	var done map[action]int
	loopback.Eventually(t, fmt.Sprintf("the cluster works under %s on %s", f, controllerName(victim)), func() error {
		done = h.count(acknowledged, began)
		for needed, least := range map[action]int{setConfig: 2, getConfig: 2, createToken: 1, enrol: 1, listTokens: 2} {
			if done[needed] < least {
				return fmt.Errorf("it has acknowledged only %v", done)
			}
		}
		if injected.felt != nil && !injected.felt() {
			return errors.New("the fault has had no effect")
		}
		return nil
	})
	t.Logf("%6.1fs %s on %s for %.1fs: %v", began.Seconds(), f, controllerName(victim), (h.now() - began).Seconds(), done)
}

// readEnding also adds its reads to the history, so the model judges the final state too.
func readEnding(t *testing.T, w *workload) (end ending) {
	t.Helper()
	w.cluster.await(t, "the final state is read", func(ctx context.Context, api *client.Client) (err error) {
		if end.config, err = w.readConfig(ctx, lastReader, api); err != nil {
			return err
		}
		if end.tokens, err = w.readTokens(ctx, lastReader, api); err != nil {
			return err
		}
		end.nodes, err = api.Nodes(ctx)
		return err
	})
	return end
}

// keep writes a file that outlives the test, and returns its path.
func keep(t *testing.T, pattern string, content []byte) string {
	t.Helper()
	file, err := os.CreateTemp("", "eyewall-robustness-"+pattern)
	check(t, err)
	_, err = file.Write(content)
	check(t, errors.Join(err, file.Close()))
	return file.Name()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
