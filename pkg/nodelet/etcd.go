package nodelet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// plantedMarker names the enrolment whose seed a data directory came from.
const plantedMarker = "restored-for"

// inspectData says whether a directory is known to hold something, or known not to. A failed read shows neither.
func (h Host) inspectData(hostDir string) (present, gone bool) {
	entries, err := os.ReadDir(h.path(hostDir))
	return len(entries) > 0, len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist))
}

// plantEtcdSeed makes the data that `controlplane-d restore` left the member's own. It is copied,
// since the two directories may be on different disks, and a crash at any point is made good by the next call.
func (a *agent) plantEtcdSeed(spec *pb.Spec) error {
	seed := a.fromControlPlane(layout.EtcdSeedDir)
	i := slices.IndexFunc(spec.GetDirectories(), func(d *pb.Directory) bool { return d.GetPath() == bundle.EtcdDataDir })
	if _, err := os.Stat(filepath.Join(seed, "member")); err != nil || i < 0 {
		return nil //nolint:nilerr // With no seed there is nothing to do.
	}
	member := filepath.Join(a.path(bundle.EtcdDataDir), "member")
	if planted, _ := os.ReadFile(filepath.Join(member, plantedMarker)); string(planted) != a.self.ID {
		if _, err := os.Stat(member); err == nil {
			return fmt.Errorf("%s holds the data of an earlier etcd, so the restored data cannot go there; "+
				"stop that etcd and move the directory aside", member)
		}
		draft := member + ".restoring"
		if err := errors.Join(os.RemoveAll(draft), os.CopyFS(draft, os.DirFS(filepath.Join(seed, "member"))),
			os.WriteFile(filepath.Join(draft, plantedMarker), []byte(a.self.ID), 0o600)); err != nil {
			return fmt.Errorf("copy the restored etcd data: %w", err)
		}
		if err := handTo(draft, int(spec.GetDirectories()[i].GetOwner())); err != nil {
			return fmt.Errorf("give the restored data to etcd: %w", err)
		}
		syscall.Sync()
		if err := os.Rename(draft, member); err != nil {
			return err
		}
		syscall.Sync()
		a.log.Info("put the restored etcd data in place")
	}
	return os.RemoveAll(seed)
}

// handTo makes a tree private to its owner.
func handTo(dir string, owner int) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && os.Geteuid() == 0 {
			err = os.Lchown(path, owner, owner)
		}
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Chmod(path, 0o700)
		}
		return os.Chmod(path, 0o600)
	})
}
