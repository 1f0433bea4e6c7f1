package takeover

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
)

// remains returns the patterns of a tool's keys, certificates and settings, relative to the root. Other files in the same
// folders are the operator's. kubeadm's admin.conf stays too, since people and their scripts use it where it is.
func remains(tool string) []string {
	in := func(dir, patterns string) (all []string) {
		for pattern := range strings.FieldsSeq(patterns) {
			all = append(all, path.Join(dir, pattern)[1:])
		}
		return all
	}
	common := slices.Concat(in(bundle.KubeletDir, "pki/kubelet.crt pki/kubelet.key"), in(bundle.PKIDir, "ca.key apiserver.crt apiserver.key"))
	if tool == adoption.Typhoon {
		return slices.Concat(common,
			in(bundle.KubernetesDir, "kubeconfig ca.crt"),
			in(bundle.PKIDir, "admin.conf controller-manager.conf scheduler.conf service-account.* etcd-client* aggregation-*"),
			in("/etc", "etcd/etcd.env ssl/etcd/etcd/peer* ssl/etcd/etcd/server* ssl/etcd/etcd-client*"))
	}
	return slices.Concat(common,
		in(bundle.KubernetesDir, "kubelet.conf bootstrap-kubelet.conf controller-manager.conf scheduler.conf super-admin.conf"),
		in(bundle.PKIDir, "apiserver-etcd-client.* apiserver-kubelet-client.* front-proxy-ca.* front-proxy-client.* sa.key sa.pub"),
		in(bundle.PKIDir+"/etcd", "ca.key healthcheck-client.* peer.crt peer.key server.crt server.key"),
		in(bundle.KubeletDir, "config.yaml instance-config.yaml kubeadm-flags.env"))
}

// Finish sets the old tool's remaining files aside, except those that a static pod mounts and those that inUse claims.
// It returns the ones that stay.
func (t *Takeover) Finish(inUse func(hostPath string) bool) (kept []string, err error) {
	if t.journal.Finished || !t.journal.Committed {
		return nil, nil
	}
	mounts := t.staticMounts()
	for _, pattern := range remains(t.journal.Tool) {
		found, _ := fs.Glob(os.DirFS(t.Root), pattern) // The patterns are valid.
		for _, name := range found {
			hostPath := "/" + name
			info, err := os.Lstat(t.path(hostPath))
			switch {
			case err != nil:
				return nil, err
			case t.recorded(hostPath), !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0:
			case Mounted(hostPath, mounts), inUse(hostPath):
				kept = append(kept, hostPath)
			default:
				if err := inTurn(func() error { return t.copyAside(hostPath) }, func() error { return t.remove(hostPath) }); err != nil {
					return nil, err
				}
			}
		}
	}
	t.journal.Finished = true
	return kept, t.save()
}

// staticMounts returns the host paths that static pods mount, but for the folders that our control plane keeps its credentials in.
func (t *Takeover) staticMounts() (mounts []string) {
	for _, m := range ReadManifests(t.Root) {
		for _, volume := range m.Pod.Spec.Volumes {
			if volume.HostPath != nil && (!m.inControlPlane() || strings.HasPrefix(volume.Name, "extra-")) {
				mounts = append(mounts, volume.HostPath.Path)
			}
		}
	}
	return mounts
}

// Mounted reports whether a file is what one of some mounts is for. A mount of all of /etc, or of the kubelet's directory as
// storage drivers have it, is for something else.
func Mounted(hostPath string, mounts []string) bool {
	return slices.ContainsFunc(mounts, func(mount string) bool {
		mount = path.Clean(mount)
		return within(hostPath, mount) && !within(bundle.KubeletDir, mount) && !within("/etc/ssl", mount)
	})
}
