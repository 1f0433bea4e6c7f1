package rehearsal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// stage shows one run the files that its pod will have, and changes none of the host's. Every mount is read-only.
type stage struct {
	root, name string
	change     Change
	// dir is a host path.
	dir string
	// shown are the bundle's files that the container can read.
	shown []*pb.File
	// writable and shared are paths in the container: those that the pod could write to, and those that another
	// container of the same change may fill.
	writable, shared []string
}

func newStage(root, name string, change Change) (*stage, error) {
	if err := os.MkdirAll(filepath.Join(root, stageDir), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(filepath.Join(root, stageDir), name+"-")
	return &stage{root: root, name: name, change: change, dir: path.Join(stageDir, filepath.Base(dir))}, err
}

func within(file, dir string) bool {
	return strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}

func beneath(files []*pb.File, dir string) []*pb.File {
	return slices.DeleteFunc(files, func(file *pb.File) bool { return !within(file.GetPath(), dir) })
}

func (s *stage) mount(pod *corev1.Pod) (mounts []*runtimeapi.Mount, err error) {
	// The pods of users have no probe.
	company := len(pod.Spec.Containers) > 1 || slices.ContainsFunc(s.change.Next.Spec.GetStaticPods(), func(other *pb.StaticPod) bool {
		return other.GetProbe() == nil && other.GetHash() != s.change.Before.pod(other.GetName()).GetHash()
	})
	for i, m := range program(pod, s.name).VolumeMounts {
		v := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == m.Name })
		if v < 0 || pod.Spec.Volumes[v].HostPath == nil || m.SubPathExpr != "" {
			return nil, fmt.Errorf("its volume %s is no plain host path", m.Name)
		}
		source := pod.Spec.Volumes[v].HostPath
		hostPath := path.Join(source.Path, m.SubPath)
		if hostPath == bundle.EtcdDataDir && s.name == bundle.Etcd {
			// The data stays out of reach, and so does any other file that a flag names there.
			s.writable, s.shared = append(s.writable, path.Clean(m.MountPath)), append(s.shared, path.Clean(m.MountPath))
			continue
		}
		shown, err := s.show(hostPath, ptr.Deref(source.Type, ""), path.Join(s.dir, strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		mounts = append(mounts,
			&runtimeapi.Mount{ContainerPath: m.MountPath, HostPath: shown, Readonly: true, SelinuxRelabel: shown != hostPath})
		if !m.ReadOnly {
			s.writable = append(s.writable, path.Clean(m.MountPath))
		}
		if company {
			s.shared = append(s.shared, path.Clean(m.MountPath))
		}
	}
	return mounts, nil
}

// show returns the host path that holds what hostPath will hold: that one, or else spare, which it makes.
func (s *stage) show(hostPath string, kind corev1.HostPathType, spare string) (string, error) {
	was, next := beneath(s.change.Before.files(), hostPath), beneath(s.change.Next.files(), hostPath)
	s.shown = append(s.shown, next...)
	same := slices.EqualFunc(was, next, func(a, b *pb.File) bool { return proto.Equal(a, b) })
	_, err := os.Stat(filepath.Join(s.root, hostPath))
	missing := errors.Is(err, fs.ErrNotExist)
	if same && !missing {
		return hostPath, err
	}
	directories := s.change.Next.Spec.GetDirectories()
	i := slices.IndexFunc(directories, func(d *pb.Directory) bool { return path.Clean(d.GetPath()) == hostPath })
	switch {
	case i >= 0 && directories[i].GetMounted() && (same || !directories[i].GetForeign()):
		return spare, s.copy(directories[i], spare, was, next)
	case same && (kind == corev1.HostPathUnset || kind == corev1.HostPathDirectoryOrCreate):
		return spare, os.Mkdir(filepath.Join(s.root, spare), 0o755) //nolint:gosec // As the kubelet or the runtime would make it.
	}
	return "", fmt.Errorf("its volume at %s is missing, or holds files of others that change too", hostPath)
}

// copy writes the next version of one of the bundle's directories at spare.
func (s *stage) copy(dir *pb.Directory, spare string, was, next []*pb.File) error {
	found, err := os.ReadDir(filepath.Join(s.root, dir.GetPath()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range found {
		if !slices.ContainsFunc(slices.Concat(was, next), func(file *pb.File) bool { return path.Base(file.GetPath()) == entry.Name() }) {
			return fmt.Errorf("%s holds %s, which is not Eyewall's", dir.GetPath(), entry.Name())
		}
	}
	spare = filepath.Join(s.root, spare)
	if err := os.Mkdir(spare, 0o700); err != nil {
		return err
	}
	for _, file := range next {
		target := filepath.Join(spare, strings.TrimPrefix(file.GetPath(), dir.GetPath()))
		if err := errors.Join(os.WriteFile(target, file.GetContent(), 0o600), give(target, file.GetMode(), file.GetOwner())); err != nil {
			return err
		}
	}
	return give(spare, dir.GetMode(), dir.GetOwner())
}

func give(file string, mode, owner uint32) error {
	err := os.Chmod(file, fs.FileMode(mode))
	if int(owner) != os.Getuid() {
		err = errors.Join(err, os.Chown(file, int(owner), int(owner)))
	}
	return err
}

// mayHaveCaused reports whether a program's complaint is about a way in which the stage differs from the real pod.
// A writable volume is read-only here, and a new one has yet to be given to the pod's user.
func (s *stage) mayHaveCaused(complaint string) bool {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(complaint, word) })
	}
	// A path may come from a variable.
	names := func(paths []string) bool { return len(paths) > 0 && (says(paths...) || says(hidden)) }
	return names(s.writable) && says("read-only file system", "permission denied") ||
		names(s.shared) && says("no such file", "connection refused")
}
