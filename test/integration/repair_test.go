package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func awaitContent(t *testing.T, path, want string) {
	t.Helper()
	loopback.Eventually(t, path+" is restored", func() error {
		got, err := os.ReadFile(path)
		if err == nil && string(got) != want {
			return fmt.Errorf("it has %d other bytes", len(got))
		}
		return err
	})
}

func TestEmptiedFilesAreRestored(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	h := c.Found(t, "c1", loopback.ClusterFile(""))
	c.Converge(t, 1)
	const key = "/etc/kubernetes/pki/kube-apiserver/service-account.key"

	t.Run("with no server", func(t *testing.T) {
		h.ControlPlane.Stop(t)
		for _, path := range []string{kubeletCert, key, nodeletCache, nodeletIdentity, manifestDir + "etcd.yaml"} {
			want := expect.File(t, h.Path(path))
			check(t, os.Truncate(h.Path(path), 0))
			awaitContent(t, h.Path(path), want)
		}
		h.StartControlPlane(t)
		c.AwaitStatus(t, "the repairs are shown", func(s *pb.Status) bool { return len(s.GetRepairs()) >= 5 })
		c.Ctl("status").OK(t).Prints(t, "Drift repaired", kubeletCert)
	})

	t.Run("with the cache, while nodelet is down", func(t *testing.T) {
		h.Nodelet.Kill()
		want := expect.File(t, h.Path(key))
		for _, path := range []string{kubeletCert, key, nodeletCache} {
			check(t, os.Truncate(h.Path(path), 0))
		}
		sameManifests := unchanged(t, h.Path(manifestDir))
		h.StartNodelet(t)
		awaitNodelet(t, h, "has applied its bundle", applied)
		awaitContent(t, h.Path(key), want)
		for _, path := range leaves(t, h.Root) {
			_, err := loadPair(path)
			check(t, err)
		}
		sameManifests()
	})

	t.Run("a stray copy of a manifest is moved aside", func(t *testing.T) {
		stray := h.Path(manifestDir + "kube-apiserver.yaml.bak")
		content := expect.File(t, h.Path(manifestDir+"kube-apiserver.yaml")) + "# mine\n"
		check(t, os.Rename(c.File(t, "stray", content), stray))
		c.AwaitStatus(t, "the move is shown", func(s *pb.Status) bool { return strings.Contains(s.String(), "kube-apiserver.yaml.bak") })
		expect.Absent(t, stray)
		for path := range takeSnapshot(t, h.Root) {
			if expect.File(t, h.Path(path)) == content {
				return
			}
		}
		t.Error("the copy was deleted")
	})
}

func TestKillInMidWriteLeavesNoPartialFile(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	h := c.Found(t, "c1", loopback.ClusterFile(""))
	c.Converge(t, 1)
	h.Nodelet.Stop(t)
	pairs, all := leaves(t, h.Root), takeSnapshot(t, h.Path("/etc"))

	// Each round has every certificate reissued, and ends nodelet a few file events later than the last.
	for events := 1; events < 16; events += 2 {
		check(t, os.Remove(h.Path(nodeletCache)))
		watcher, err := fsnotify.NewWatcher()
		check(t, err)
		for _, path := range pairs {
			check(t, watcher.Add(filepath.Dir(path)))
		}
		h.StartNodelet(t)
		for range events {
			select {
			case <-watcher.Events:
			case <-time.After(loopback.Patience):
				t.Fatal("nodelet writes no certificates")
			}
		}
		h.Nodelet.Kill()
		check(t, watcher.Close())
		for _, path := range pairs {
			_, err := loadPair(path)
			check(t, err)
		}
	}

	h.StartNodelet(t)
	awaitNodelet(t, h, "has applied its bundle", applied)
	for path := range takeSnapshot(t, h.Path("/etc")) {
		if all[path] == "" {
			t.Errorf("a killed nodelet left /etc%s", path)
		}
	}
}
