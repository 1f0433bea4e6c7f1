package terraform

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tofu"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

func TestMain(m *testing.M) { loopback.Main(m) }

// kit lies among loopback's programs, and goes with them.
var kit = sync.OnceValues(func() (string, error) {
	checkout, err := tools.Checkout()
	if err != nil {
		return "", err
	}
	// go test knows nothing of what a child process compiles, but a change to a file that was looked at ends a cached pass.
	err = filepath.WalkDir(filepath.Join(checkout, "cmd", "terraform-provider-eyewall"), func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			_, err = os.Stat(path)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	dir := filepath.Join(loopback.BinDir(), "kit")
	return dir, tofu.Install(context.Background(), dir)
})

// newFolder returns an empty working directory for tofu.
func newFolder(t *testing.T) *tofu.Folder {
	t.Helper()
	dir, err := kit()
	if err != nil {
		t.Fatal(err)
	}
	return tofu.New(t, tofu.Options{Kit: dir})
}
