// Package registries keeps a host's runtime and kubelet supplied with the cluster's registries, and
// tries a change to them before anything depends on it.
package registries

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// inventoryPath is apart from that of a bundle's other files, since these are written before the images of a bundle are pulled.
const inventoryPath = layout.NodeletDir + "/registries.json"

// Keeper holds the files. It is safe for concurrent use, and touches nothing on a host that has never had registries.
type Keeper struct {
	root string
	// kubeletAge says how long the kubelet has run, if it does.
	kubeletAge func() (time.Duration, bool)
	changed    watch.Signal
	wake       watch.Signal
	problem    watch.Value[error]
	runtime    inspection

	mu   sync.Mutex
	tree *files.Tree
	// kind is the runtime's name, or empty when nodelet writes files only.
	kind string
	// enforced is the registries of the bundle that the host has. The runtime's run ahead while the next is prepared.
	enforced, staged registry.Set
	sandbox          string
	// dropped holds when each password that a running kubelet may remember was taken from its file.
	dropped map[string]time.Time
}

// New returns the Keeper of a host that has the given bundle, which may be nil.
func New(root string, held *pb.Spec, kubeletAge func() (time.Duration, bool)) *Keeper {
	return &Keeper{
		root: root, kubeletAge: kubeletAge, changed: watch.NewSignal(), wake: watch.NewSignal(),
		enforced: held.GetRegistries(), staged: held.GetRegistries(), dropped: map[string]time.Time{},
	}
}

// Changed receives when Problem may have changed.
func (k *Keeper) Changed() <-chan struct{} { return k.changed }

// Close leaves the files as they are.
func (k *Keeper) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tree == nil {
		return nil
	}
	return k.tree.Close()
}

// Remove deletes the files, and puts back those of the operator's whose place they took.
func Remove(root string) error {
	tree, err := files.Open(root, inventoryPath)
	if err != nil {
		return err
	}
	_, err = tree.RemoveAll()
	return errors.Join(err, tree.Close())
}

// Waiting says what must happen before Sync can write all that it should, or returns "".
func (k *Keeper) Waiting() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.staged {
		if _, remembered := k.dropped[r.GetName()]; remembered && len(r.GetMirrors()) > 0 {
			return "restarting the kubelet, so that it offers the password of " + r.GetName() + " to no mirror"
		}
	}
	return ""
}

func (k *Keeper) sync(kind string, spec *pb.Spec) (files.Result, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	age, running := k.kubeletAge()
	maps.DeleteFunc(k.dropped, func(_ string, at time.Time) bool { return !running || age < time.Since(at) })
	before := k.enforced
	k.kind, k.enforced, k.sandbox = kind, spec.GetRegistries(), spec.GetRequirements().GetSandboxImage()
	for _, r := range before.ForKubelet() {
		if running && k.enforced.ForKubelet().Get(r.GetName()).GetPassword() == "" {
			k.dropped[r.GetName()] = time.Now()
		}
	}
	result, err := k.write()
	if len(result.Written) > 0 {
		k.wake.Raise()
	}
	return result, err
}

// stage gives the runtime its files for set. The kubelet's follow only once Sync has that bundle.
func (k *Keeper) stage(kind string, set registry.Set) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kind, k.staged = kind, set
	_, err := k.write()
	return err
}

func (k *Keeper) write() (result files.Result, err error) {
	if k.tree == nil {
		if _, err := os.Stat(filepath.Join(k.root, inventoryPath)); err != nil && len(k.staged)+len(k.enforced) == 0 {
			return result, nil //nolint:nilerr // There is nothing to write, and nothing was ever written.
		}
		if k.tree, err = files.Open(k.root, inventoryPath); err != nil {
			return result, err
		}
	}
	want, set := files.Want{Borrow: true}, k.safe()
	if len(set) > 0 && k.kind != runtimeconf.CRIO {
		want.Files = append(set.Containerd(), registry.ContainerdProbe())
	}
	if k.kind != runtimeconf.Containerd {
		want.Files = append(want.Files, set.CRIO()...)
	}
	for _, f := range want.Files {
		// An empty folder that stayed would hide the operator's own for that name, or their _default.
		if dir := path.Dir(f.GetPath()); strings.HasSuffix(path.Dir(dir), "/certs.d") {
			want.Directories = append(want.Directories, &pb.Directory{Path: dir})
		}
	}
	if len(k.enforced.ForKubelet()) > 0 {
		want.Files = append(want.Files, k.enforced.Kubelet(k.operatorsLogins())...)
	}
	return k.tree.Sync(want)
}

// safe returns staged without the mirrors of a registry whose password the kubelet has, or may remember.
func (k *Keeper) safe() registry.Set {
	set := slices.Clone(k.staged)
	for i, r := range set {
		if _, remembered := k.dropped[r.GetName()]; remembered || k.enforced.ForKubelet().Get(r.GetName()).GetPassword() != "" {
			set[i] = proto.CloneOf(r)
			set[i].Mirrors = nil
		}
	}
	return set
}

// operatorsLogins returns the file that the kubelet would read if ours were not there. It reads only the first that it finds.
func (k *Keeper) operatorsLogins() []byte {
	paths := []string{
		registry.KubeletFile + files.BorrowedSuffix, registry.KubeletFile,
		path.Join(cmp.Or(os.Getenv("HOME"), "/"), ".docker/config.json"), "/.docker/config.json",
	}
	for _, p := range paths {
		if p == registry.KubeletFile && k.tree.Has(p) {
			continue
		}
		if data, err := os.ReadFile(filepath.Join(k.root, p)); err == nil {
			return data
		}
	}
	return nil
}
