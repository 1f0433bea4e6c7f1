package disk_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func TestWritePrivateLeavesOneFileForItsOwnerAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "key")
	err := errors.Join(disk.WritePrivate(path, []byte("the old one")), os.Chmod(path, 0o644), disk.WritePrivate(path, []byte("new")))
	if err != nil {
		t.Fatal(err)
	}
	if got := string(testca.Must(os.ReadFile(path))); got != "new" {
		t.Errorf("the file holds %q", got)
	}
	for name, want := range map[string]os.FileMode{dir: 0o700, path: 0o600} {
		if got := testca.Must(os.Stat(name)).Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
	if entries := testca.Must(os.ReadDir(dir)); len(entries) != 1 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestLockHasOneHolderAtATime(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		lock, err := disk.Lock(dir)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := disk.Lock(dir); !errors.Is(err, disk.ErrLocked) {
			t.Errorf("a second lock: %v", err)
		}
		lock.Close()
	}
}
