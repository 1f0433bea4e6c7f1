// Package nodelet wires the agent of a host together. It holds the latest bundle on disk and makes
// the host match it: on a new bundle, on a file event, on a timer and at boot. It needs no server
// for that, and never reads a server's silence as "delete".
package nodelet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
)

// nodelet's own files, as host paths.
const (
	stateDir        = layout.NodeletDir
	credentialsPath = stateDir + "/credentials.yaml"
	cachePath       = stateDir + "/cache.pb"
	inventoryPath   = stateDir + "/inventory.json"
	// removedPath holds the reason why the host is no longer in the cluster. It keeps a service
	// manager from starting the kubelet again, which would bring the Node back.
	removedPath = stateDir + "/removed"
	socketName  = "status.sock"
)

var (
	errNotEnrolled = errors.New("this host is not enrolled; run `nodelet join`, " +
		"or on a controller `controlplane-d init` or `join` (and check --controlplane-dir)")
	errRunning = errors.New("`nodelet run` is running on this host; stop it first")
)

// Host says where nodelet works.
type Host struct {
	// Root is the directory beneath which every host path lies.
	Root string
	// ControlPlaneDir is controlplane-d's data directory. Empty means the default, beneath Root.
	ControlPlaneDir string
	// Kubelet is false to write files only.
	Kubelet bool
	// CRISocket is empty to look for the runtime in the usual places.
	CRISocket string
}

func (h Host) path(hostPath string) string { return filepath.Join(h.Root, hostPath) }

// whole reports whether nodelet has the machine itself: its runtime, its routes and its ports.
func (h Host) whole() bool { return h.Kubelet && filepath.Clean(h.Root) == "/" }

// fromControlPlane returns the path of something that controlplane-d leaves for nodelet.
func (h Host) fromControlPlane(name string) string {
	return filepath.Join(cmp.Or(h.ControlPlaneDir, h.path(layout.ControlPlaneDir)), name)
}

func (h Host) enrolmentPath() string { return h.fromControlPlane(layout.EnrolmentFile) }

// credentials returns nodelet's own, or else those that controlplane-d has left for it.
func (h Host) credentials() (*identity.Credentials, identity.Identity, error) {
	own, err := identity.ReadCredentials(h.path(credentialsPath))
	left, leftErr := identity.ReadCredentials(h.enrolmentPath())
	switch {
	case leftErr == nil && err != nil:
		own = left
	case leftErr == nil && own.Key != left.Key:
		// The pods and the etcd data of the earlier enrolment would pass for the new one's.
		return nil, identity.Identity{}, fmt.Errorf("nodelet is still enrolled in the cluster %q from before, "+
			"and %s is a new enrolment; run `nodelet reset` first",
			own.Cluster, h.enrolmentPath())
	case leftErr == nil && !slices.Equal(own.Addresses, left.Addresses):
		own.Addresses, own.Servers = left.Addresses, left.Servers
	case errors.Is(err, fs.ErrNotExist) && errors.Is(leftErr, fs.ErrNotExist):
		return nil, identity.Identity{}, errNotEnrolled
	case errors.Is(err, fs.ErrNotExist):
		return nil, identity.Identity{}, leftErr
	case errors.Is(err, fs.ErrPermission):
		return nil, identity.Identity{}, fmt.Errorf("%w; run as root", err)
	case err != nil:
		return nil, identity.Identity{}, fmt.Errorf("%s is damaged; run `nodelet reset` and join again", h.path(credentialsPath))
	}
	self, err := own.Identity()
	return own, self, err
}

// lock keeps a second nodelet, or a reset, away from the host.
func (h Host) lock() (io.Closer, error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(h.path(stateDir)), 0o755), os.MkdirAll(h.path(stateDir), 0o700)); err != nil {
		return nil, err
	}
	lock, err := disk.Lock(h.path(stateDir))
	if errors.Is(err, disk.ErrLocked) {
		return nil, errRunning
	}
	return lock, err
}

// removed returns why the host is no longer in the cluster, or "".
func (h Host) removed() string {
	reason, _ := os.ReadFile(h.path(removedPath))
	return strings.TrimSpace(string(reason))
}

func (h Host) markRemoved(reason string) error {
	return disk.WritePrivate(h.path(removedPath), []byte(reason+"\n"))
}
