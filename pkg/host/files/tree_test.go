package files

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	inventoryPath = "/var/lib/eyewall/inventory.json"
	secretDir     = bundle.PKIDir + "/apiserver"
	secret        = secretDir + "/key.pem"
	manifest      = bundle.ManifestDir + "/kube-apiserver.yaml"
	podUser       = 65534
)

func pod(namespace, name string) string {
	return fmt.Sprintf("kind: Pod\nmetadata: {namespace: %q, name: %q}\n", namespace, name)
}

func controller() Want {
	return Want{
		Directories: []*pb.Directory{
			{Path: secretDir, Mode: 0o700, Owner: podUser, Mounted: true},
			{Path: bundle.EtcdDataDir, Mode: 0o700, Mounted: true},
		},
		Files: []*pb.File{
			{Path: secret, Content: []byte("key"), Mode: 0o600, Owner: podUser},
			{Path: manifest, Content: []byte(pod("kube-system", "kube-apiserver")), Mode: 0o644},
		},
	}
}

// host is a root directory and the Tree that manages it.
type host struct {
	*testing.T
	root string
	tree *Tree
}

func newHost(t *testing.T) *host {
	h := &host{T: t, root: t.TempDir()}
	h.restart()
	return h
}

func (h *host) restart() {
	tree, err := Open(h.root, inventoryPath)
	h.must(err)
	h.Cleanup(func() { h.must(tree.Close()) })
	h.tree = tree
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) at(path string) string { return filepath.Join(h.root, path) }

func (h *host) sync(want Want) Result {
	h.Helper()
	result, err := h.tree.Sync(want)
	h.must(err)
	return result
}

func (h *host) put(path, content string) {
	h.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.at(path)), 0o755))
	h.must(os.WriteFile(h.at(path), []byte(content), 0o600))
}

func (h *host) holds(path, want string) {
	h.Helper()
	if got, err := os.ReadFile(h.at(path)); err != nil || string(got) != want {
		h.Errorf("%s holds %.80q, %v; want %.80q", path, got, err, want)
	}
}

func (h *host) lacks(path string) {
	h.Helper()
	if _, err := os.Lstat(h.at(path)); err == nil {
		h.Errorf("%s exists", path)
	}
}

func (h *host) hasMode(path string, mode fs.FileMode, owner uint32) {
	h.Helper()
	info, err := os.Lstat(h.at(path))
	h.must(err)
	if info.Mode() != mode {
		h.Errorf("%s has mode %v, want %v", path, info.Mode(), mode)
	}
	if st := info.Sys().(*syscall.Stat_t); os.Geteuid() == 0 && (st.Uid != owner || st.Gid != owner) {
		h.Errorf("%s has owner %d:%d, want %d", path, st.Uid, st.Gid, owner)
	}
}

// stamps changes with any write beneath the root.
func (h *host) stamps() map[string]string {
	stamps := map[string]string{}
	h.must(filepath.Walk(h.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			st := info.Sys().(*syscall.Stat_t)
			stamps[path] = fmt.Sprint(st.Ino, st.Ctim, st.Mtim)
		}
		return err
	}))
	return stamps
}

func (h *host) repairs(result Result, want ...Repair) {
	h.Helper()
	if !slices.EqualFunc(result.Repaired, want, func(got, want Repair) bool {
		return got.Path == want.Path && strings.Contains(got.What, want.What)
	}) {
		h.Errorf("repaired %q, want %q", result.Repaired, want)
	}
}

func TestSyncWritesInOrderAndThenNothing(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	h := newHost(t)
	result := h.sync(controller())
	if want := []string{secret, manifest}; !slices.Equal(result.Written, want) {
		t.Errorf("wrote %q, want %q", result.Written, want)
	}
	h.repairs(result)
	h.holds(secret, "key")
	h.hasMode(secret, 0o600, podUser)
	h.hasMode(manifest, 0o644, 0)
	h.hasMode(secretDir, fs.ModeDir|0o700, podUser)
	h.hasMode(bundle.PKIDir, fs.ModeDir|0o755, 0)

	before := h.stamps()
	for range 2 {
		if result := h.sync(controller()); len(result.Written)+len(result.Repaired) > 0 {
			t.Errorf("a right host gave %+v", result)
		}
		h.restart()
	}
	if !maps.Equal(before, h.stamps()) {
		t.Error("a right host was written to")
	}
}

func TestAWantedChangeIsNoDrift(t *testing.T) {
	h := newHost(t)
	h.sync(controller())
	want := controller()
	want.Files[0].Content, want.Files[1].Mode, want.Directories[0].Mode = []byte("new"), 0o600, 0o750
	h.repairs(h.sync(want))
	h.holds(secret, "new")
	h.hasMode(manifest, 0o600, 0)
	h.hasMode(secretDir, fs.ModeDir|0o750, podUser)
}

func TestDriftIsRepairedAndReportedAcrossARestart(t *testing.T) {
	swap := func(with func(h *host) error) func(*host) error {
		return func(h *host) error {
			h.must(os.Remove(h.at(secret)))
			return with(h)
		}
	}
	for _, tc := range []struct {
		path, what string
		change     func(*host) error
	}{
		{secret, "was edited", func(h *host) error { return os.Truncate(h.at(secret), 0) }},
		{secret, "was deleted", func(h *host) error { return os.Remove(h.at(secret)) }},
		{secret, "had mode 0000", func(h *host) error { return os.Chmod(h.at(secret), 0) }},
		{secret, "had owner 7:7", func(h *host) error {
			if os.Geteuid() != 0 {
				h.Skip("changing an owner needs root")
			}
			return os.Chown(h.at(secret), 7, 7)
		}},
		{secretDir, "had mode 0777", func(h *host) error { return os.Chmod(h.at(secretDir), 0o777) }},
		{secret, "a FIFO", swap(func(h *host) error { return syscall.Mkfifo(h.at(secret), 0o600) })},
		{secret, "a directory", swap(func(h *host) error { return os.Mkdir(h.at(secret), 0o700) })},
		{secret, "a symbolic link", swap(func(h *host) error { return os.Symlink(h.at("/bystander"), h.at(secret)) })},
		{secret, "was edited", swap(func(h *host) error { return os.Link(h.at("/bystander"), h.at(secret)) })},
	} {
		t.Run(tc.what, func(t *testing.T) {
			h := newHost(t)
			h.put("/bystander", "untouched")
			h.sync(controller())
			h.must(tc.change(h))
			h.restart()
			h.repairs(h.sync(controller()), Repair{tc.path, tc.what})
			h.holds(secret, "key")
			h.hasMode(secret, 0o600, podUser)
			h.hasMode(secretDir, fs.ModeDir|0o700, podUser)
			h.holds("/bystander", "untouched")
			h.hasMode("/bystander", 0o600, 0)
			h.repairs(h.sync(controller()))
		})
	}
}

func TestWhatIsInTheWayIsKept(t *testing.T) {
	h := newHost(t)
	h.put(secret+"/notes", "in a directory")
	h.put(bundle.EtcdDataDir, "in a file")
	h.repairs(h.sync(controller()), Repair{bundle.EtcdDataDir, "was a file"}, Repair{secret, "was a directory"})
	h.holds(secret, "key")
	h.holds(secretDir+"/.key.pem.set-aside/notes", "in a directory")
	h.holds("/var/lib/.etcd.set-aside", "in a file")
}

func TestLinksInAPodsDirectoryAreNotFollowed(t *testing.T) {
	h := newHost(t)
	want := controller()
	want.Files = append(want.Files, &pb.File{Path: secretDir + "/extra/policy", Content: []byte("ours")})
	plant := func() {
		h.must(os.RemoveAll(h.at(secretDir + "/extra")))
		h.must(os.Symlink("../../../../elsewhere", h.at(secretDir+"/extra")))
	}
	h.put("/elsewhere/policy", "untouched")
	h.sync(want)

	plant()
	h.sync(want)
	h.holds(secretDir+"/extra/policy", "ours")
	h.holds("/elsewhere/policy", "untouched")

	plant()
	h.sync(controller())
	h.holds("/elsewhere/policy", "untouched")
}

func TestAnAdministratorsLinksAreFollowedBeneathTheRoot(t *testing.T) {
	h := newHost(t)
	h.must(os.MkdirAll(h.at("/etc"), 0o755))
	h.must(os.Symlink("/disk/kubernetes", h.at(bundle.KubernetesDir)))
	if _, err := h.tree.Sync(controller()); err == nil || !strings.Contains(err.Error(), "is a link to /disk/kubernetes") {
		t.Errorf("a link to a missing disk gave %v", err)
	}
	h.must(os.MkdirAll(h.at("/disk/kubernetes"), 0o755))
	h.repairs(h.sync(controller()))
	h.holds("/disk/kubernetes/pki/apiserver/key.pem", "key")
}

func TestAFailedWriteStopsThePass(t *testing.T) {
	h := newHost(t)
	h.sync(Want{Files: []*pb.File{{Path: "/old"}}})
	h.put(manifest, "foreign")
	h.must(os.Symlink("loop", h.at("/loop")))
	want := controller()
	// The read of this path finds nothing, and only the write fails.
	h.must(os.Symlink("unmounted", h.at("/disk")))
	want.Files = slices.Insert(want.Files, 1, &pb.File{Path: "/disk/key"})
	result, err := h.tree.Sync(want)
	if err == nil || !slices.Equal(result.Written, []string{secret}) {
		t.Fatalf("got %+v, %v", result, err)
	}
	h.holds("/old", "")
	h.holds(manifest, "foreign")

	if _, err := h.tree.Sync(Want{Files: []*pb.File{{Path: "/loop/key"}}}); err == nil {
		t.Error("wrote through a loop of links")
	}

	h.restart()
	h.sync(Want{})
	h.lacks(secret)
	h.holds(manifest, "foreign")
}

func TestOnlyRecordedFilesAreDeleted(t *testing.T) {
	h := newHost(t)
	h.put("/d/foreign", "")
	h.sync(Want{Files: []*pb.File{{Path: "/d/dropped"}, {Path: "/d/held"}, {Path: "/d/released"}}})
	h.put("/d/held", "edited")
	h.restart()
	h.sync(Want{Hold: []string{"/d/held", "/d/foreign"}, Release: []string{"/d/released"}})
	h.lacks("/d/dropped")
	h.holds("/d/held", "edited")

	h.restart()
	h.sync(Want{})
	h.lacks("/d/held")
	h.holds("/d/released", "")
	h.holds("/d/foreign", "")
}

func TestADamagedInventoryDeletesAndRestartsNothing(t *testing.T) {
	for _, damage := range []string{"", "null", `{"files":`, `{"files":{"../x":{}},"directories":{}}`} {
		h := newHost(t)
		want := controller()
		want.Files = append(want.Files, &pb.File{Path: "/other"})
		h.sync(want)
		h.put(inventoryPath, damage)
		h.restart()
		if result := h.sync(controller()); len(result.Written)+len(result.Repaired) > 0 {
			t.Errorf("inventory %q gave %+v", damage, result)
		}
		h.holds("/other", "")

		// Damage under a running process is mended from memory.
		h.put(inventoryPath, damage)
		h.sync(controller())
		h.restart()
		h.sync(Want{})
		h.lacks(secret)
	}
}

func TestManifestsThatShadowOursAreSetAside(t *testing.T) {
	h := newHost(t)
	h.put(manifest, "from another installer")
	h.repairs(h.sync(controller()), Repair{manifest, SetAsideDir})
	h.holds(SetAsideDir+"/kube-apiserver.yaml", "from another installer")

	ours := pod("kube-system", "kube-apiserver")
	unrelated := map[string]string{
		"/kube-apiserver-haproxy.yaml": pod("kube-system", "haproxy"),
		"/tenant.yaml":                 pod("tenant", "kube-apiserver"),
		"/.kube-apiserver.yaml.swp":    ours,
		"/kube-apiserver.yaml.d/old":   ours,
		"/README":                      "{not yaml",
	}
	for name, content := range unrelated {
		h.put(bundle.ManifestDir+name, content)
	}
	h.must(syscall.Mkfifo(h.at(bundle.ManifestDir+"/fifo"), 0o600))
	h.put(bundle.ManifestDir+"/copy.json", `{"metadata":{"namespace":"kube-system","name":"kube-apiserver"}}`)
	h.put(manifest+".bak", "first")
	h.repairs(h.sync(controller()), Repair{bundle.ManifestDir + "/copy.json", "kube-apiserver.yaml"}, Repair{manifest + ".bak", SetAsideDir})

	h.put(manifest+".bak", "second")
	h.repairs(h.sync(Want{Hold: []string{manifest}}), Repair{manifest + ".bak", ".bak.1"})
	h.lacks(manifest + ".bak")
	h.holds(SetAsideDir+"/kube-apiserver.yaml.bak", "first")
	h.holds(SetAsideDir+"/kube-apiserver.yaml.bak.1", "second")
	h.holds(manifest, ours)
	for name, content := range unrelated {
		h.holds(bundle.ManifestDir+name, content)
	}
}

func TestUsersVolumesDoNotHarmTheHost(t *testing.T) {
	h := newHost(t)
	h.put("/srv/policy.yaml", "a file")
	h.must(os.MkdirAll(h.at("/var/log"), 0o700))
	h.must(os.MkdirAll(h.at("/srv/shared"), 0o700))
	h.sync(Want{Directories: []*pb.Directory{
		{Path: "/srv/policy.yaml", Mode: 0o755, Foreign: true},
		{Path: "/srv/shared", Foreign: true},
		{Path: "/var/log", Mode: 0o750, Owner: podUser, Foreign: true},
		{Path: "/var/log/audit", Mode: 0o750, Owner: podUser, Foreign: true},
	}})
	h.sync(Want{})
	h.holds("/srv/policy.yaml", "a file")
	h.hasMode("/srv/shared", fs.ModeDir|0o700, 0)
	h.hasMode("/var/log", fs.ModeDir|0o700, 0)
	h.hasMode("/var/log/audit", fs.ModeDir|0o750, podUser)
}

func TestBadWantsAreRefusedBeforeAnyWrite(t *testing.T) {
	h := newHost(t)
	for _, want := range []Want{
		{Files: []*pb.File{{Path: "/good"}, {Path: "/../outside"}}},
		{Files: []*pb.File{{Path: "relative"}}},
		{Files: []*pb.File{{Path: "/a"}, {Path: "/a", Content: []byte("x")}}},
		{Files: []*pb.File{{Path: "/a"}, {Path: "/a/b"}}},
		{Files: []*pb.File{{Path: "/a"}}, Directories: []*pb.Directory{{Path: "/a"}}},
		{Hold: []string{""}},
	} {
		if _, err := h.tree.Sync(want); err == nil {
			t.Errorf("accepted %v", want)
		}
	}
	if stamps := h.stamps(); len(stamps) != 1 {
		t.Errorf("wrote %v", stamps)
	}
}

func TestRemoveAllTakesManifestsFirstAndLeavesData(t *testing.T) {
	h := newHost(t)
	want := controller()
	want.Files = append(want.Files, &pb.File{Path: "/a"})
	h.sync(want)
	h.put(bundle.EtcdDataDir+"/db", "data")
	h.restart()
	removed, err := h.tree.RemoveAll()
	if want := []string{manifest, "/a", secret}; err != nil || !slices.Equal(removed, want) {
		t.Errorf("removed %q, %v; want %q", removed, err, want)
	}
	h.lacks(secretDir)
	h.lacks(inventoryPath)
	h.holds(bundle.EtcdDataDir+"/db", "data")
	if removed, err := h.tree.RemoveAll(); err != nil || len(removed) > 0 {
		t.Errorf("a second run removed %q, %v", removed, err)
	}
}
