package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// Install puts the three programs of a directory where the package does, and like it replaces those that run. It restarts nothing.
// It is for a cluster with Options.Installed.
func (n *Node) Install(t testing.TB, binDir string) {
	t.Helper()
	for _, program := range []string{string(ControlPlane), string(Nodelet), "ctl"} {
		path := n.Path("/usr/bin/" + program)
		Check(t, files.Copy(filepath.Join(binDir, program), path+".new"))
		Check(t, os.Rename(path+".new", path))
	}
}
