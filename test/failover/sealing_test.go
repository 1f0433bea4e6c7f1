package failover

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/store"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

// storedSecrets returns the ciphertexts in a stopped controller's state.
func storedSecrets(t *testing.T, h *controller, of func(*storage.Reseal_Secret) bool) (all []string) {
	t.Helper()
	s, err := store.Read(filepath.Join(h.DataDir(), "raft"))
	check(t, err)
	for _, secret := range s.Secrets() {
		if of(secret) {
			all = append(all, string(secret.GetSealed().GetCiphertext()))
		}
	}
	return all
}

// holdsAny searches every byte of a controller's raft files, free pages included.
func holdsAny(t *testing.T, h *controller, secrets []string) (found bool) {
	t.Helper()
	check(t, filepath.WalkDir(filepath.Join(h.DataDir(), "raft"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data := expect.File(t, path)
			found = found || slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(data, secret) })
		}
		return err
	}))
	return found
}

func sealingGenerations(t *testing.T, h *controller) []uint32 {
	keys, err := seal.Unmarshal([]byte(expect.File(t, filepath.Join(h.DataDir(), "sealing-keys.json"))))
	check(t, err)
	return keys.Generations()
}

func TestRetiredKeysLeaveRaft(t *testing.T) {
	c := newCluster(t)
	all := c.three(t)
	// The second generation enters through the log, where the first came in a snapshot.
	c.Ctl("rotate", "ca", "aggregation", "--yes").OK(t)
	_, followers := c.leader(t, all)
	away := followers[0]
	away.ControlPlane.Stop(t)
	retired := storedSecrets(t, away, func(secret *storage.Reseal_Secret) bool { return secret.GetKey() == state.AggregationCA })
	everything := storedSecrets(t, away, func(*storage.Reseal_Secret) bool { return true })
	away.StartControlPlane(t)
	c.settle(t, all...)
	expectErased := func(what string, secrets []string, rotate func()) {
		t.Helper()
		for _, h := range all {
			if !holdsAny(t, h, secrets) {
				t.Fatalf("the search does not find %s on %s", what, h.Name)
			}
		}
		rotate()
		for _, h := range all {
			if holdsAny(t, h, secrets) {
				t.Errorf("%s still holds %s", h.Name, what)
			}
		}
	}
	expectErased("the old CA", retired, func() { c.Ctl("rotate", "ca", "aggregation", "--yes").OK(t) })

	before := c.backUp(t)
	expectErased("what the old sealing key opens", everything, func() {
		away.ControlPlane.Kill()
		c.Ctl("rotate", "sealing-key", "--no-wait").OK(t)
		c.awaitProblem(t, "rotate the sealing key", "absent nodes: "+away.Name)
		c.Ctl("rotate", "sealing-key", "--force", "--yes").OK(t)
		// It needs a snapshot that it cannot open, and must fetch the key.
		away.StartControlPlane(t).AwaitLog(t, "generations=[2]")
	})
	for _, h := range all {
		if got := sealingGenerations(t, h); !slices.Equal(got, []uint32{2}) {
			t.Errorf("%s has the sealing keys %v", h.Name, got)
		}
		h.powerOff()
	}
	for _, h := range all {
		c.boot(t, h.Host)
	}
	c.settle(t, all...)
	c.Ctl("config", "set", "kubelet.config.maxPods=50", "--yes").OK(t)
	c.tryRestore(t, c.Host(t, "c4"), before, passphrase).OK(t)
}
