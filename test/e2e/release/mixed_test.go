//go:build lab

package release

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// installOnFollowers leaves one controller on the old release, the leader if that runs it.
func (s *scenario) installOnFollowers(t *testing.T) {
	for _, n := range s.followers(t) {
		if s.runs[n] == s.old && len(s.controllersOn(s.old)) > 1 {
			s.install(t, n, s.new)
		}
	}
}

func (s *scenario) goBack(t *testing.T) {
	followers := s.followers(t)
	s.install(t, followers[slices.IndexFunc(followers, func(n *cluster.Node) bool { return s.runs[n] == s.new })], s.old)
}

func (s *scenario) installOnAllButOne(t *testing.T) {
	for _, n := range s.Nodes() {
		if s.runs[n] == s.old && n.Name != straggler {
			s.install(t, n, s.new)
		}
	}
}

func (s *scenario) killOldLeader(t *testing.T) { s.killLeaderMidway(t, s.old) }

func (s *scenario) killNewLeader(t *testing.T) { s.killLeaderMidway(t, s.new) }

// killLeaderMidway has the only controller of a release begin a change, and kills it when that has reached some controllers but
// not all. The change must succeed under the other release.
func (s *scenario) killLeaderMidway(t *testing.T, r release) {
	only := s.controllersOn(r)
	if len(only) != 1 {
		t.Fatalf("%d controllers run %s, want one", len(only), r.version)
	}
	leader := only[0]
	s.elect(t, leader)

	s.changes++
	flag := fmt.Sprintf("--kube-api-burst=%d", 100+s.changes)
	id := s.begin(t, "config", "set", "scheduler.extraArgs=["+flag+"]")
	cluster.Eventually(t, "the change to reach a controller", func() error {
		if s.schedulersWith(t, flag) == 0 {
			return errors.New("no manifest has the flag")
		}
		return nil
	})
	status, err := s.TryStatus(t.Context())
	cluster.Check(t, err)
	leader.Kill(t, cluster.ControlPlane)
	if status.GetLeader() != leader.Name || s.schedulersWith(t, flag) == len(s.Controllers()) {
		t.Fatalf("%s was not killed as the leader, with its change half done: %v", leader.Name, status)
	}

	// It returns as a follower, which must take in what the other release writes.
	t.Logf("%s at %s leads after %s at %s", s.Leader(t).Name, s.runs[s.Leader(t)].version, leader.Name, r.version)
	leader.Start(t, cluster.ControlPlane)
	s.expectSuccess(t, id)
	if s.Leader(t) == leader {
		t.Fatalf("%s leads again, so it may have ended its own operation", leader.Name)
	}
	if count := s.schedulersWith(t, flag); count != len(s.Controllers()) {
		t.Errorf("%d schedulers have %s", count, flag)
	}
	s.settle(t)
}

// elect holds elections until a controller wins.
func (s *scenario) elect(t *testing.T, n *cluster.Node) {
	cluster.Eventually(t, n.Name+" to win an election", func() error {
		leader := s.Leader(t)
		if leader == n {
			return nil
		}
		leader.Kill(t, cluster.ControlPlane)
		s.Leader(t)
		leader.Start(t, cluster.ControlPlane)
		s.settle(t)
		return fmt.Errorf("%s led", leader.Name)
	})
}

// schedulersWith counts the controllers whose scheduler's manifest has a flag.
func (s *scenario) schedulersWith(t *testing.T, flag string) (count int) {
	for _, n := range s.Controllers() {
		// A manifest is absent while it is being replaced.
		manifest, err := os.ReadFile(n.Path(bundle.ManifestPath(bundle.Scheduler)))
		if !errors.Is(err, fs.ErrNotExist) {
			cluster.Check(t, err)
		}
		if strings.Contains(string(manifest), flag) {
			count++
		}
	}
	return count
}
