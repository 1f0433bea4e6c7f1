package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// SetAsideDir receives the manifests that the kubelet would have run in place of ours.
const SetAsideDir = bundle.KubernetesDir + "/manifests-set-aside"

// maxManifestSize is the most that the kubelet reads of a manifest.
const maxManifestSize = 10 << 20

// setShadowsAside moves away foreign manifests that compete with ours. The kubelet reads every file
// whose name has no leading dot, whatever its extension, and either of two with one pod name may win.
func (p *pass) setShadowsAside() error {
	var ours []string
	for _, hostPath := range p.want.kept() {
		if isManifest(hostPath) {
			ours = append(ours, path.Base(hostPath))
		}
	}
	if len(ours) == 0 {
		return nil
	}
	d, err := p.walker.open(bundle.ManifestDir, look)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer d.close()
	names, err := d.names()
	if err != nil {
		return fmt.Errorf("list %s: %w", bundle.ManifestDir, err)
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasPrefix(name, ".") || slices.Contains(ours, name) {
			continue
		}
		if st, err := d.stat(name); err != nil || kindOf(st) == unix.S_IFDIR {
			continue
		}
		pod := p.podIn(d, name)
		i := slices.IndexFunc(ours, func(our string) bool {
			return strings.HasPrefix(name, our) || pod != "" && pod == p.podIn(d, our)
		})
		if i < 0 {
			continue
		}
		if err := p.setAside(d, name, "could have run in place of "+ours[i]); err != nil {
			return err
		}
		if err := announce(d, ours[i]); err != nil {
			return fmt.Errorf("make the kubelet read %s again: %w", ours[i], err)
		}
	}
	return nil
}

// announce raises a file event for a manifest without changing it. When a file goes, the kubelet
// stops the pod that it named, even if another file names it too, and would find that other file
// only at its next listing, up to 20 seconds later.
func announce(d dir, name string) error {
	f, err := d.openFile(name)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return f.Chmod(info.Mode())
}

// podIn returns a manifest's "namespace/name", or nothing if it has none. It reads through a link,
// as the kubelet does.
func (p *pass) podIn(d dir, name string) string {
	data, err := regular.Read(filepath.Join(p.root, d.path, name), maxManifestSize)
	var pod struct {
		Metadata struct{ Namespace, Name string }
	}
	if err != nil || yaml.Unmarshal(data, &pod) != nil || pod.Metadata.Name == "" {
		return ""
	}
	return cmp.Or(pod.Metadata.Namespace, "default") + "/" + pod.Metadata.Name
}

func (p *pass) setAside(manifests dir, name, why string) error {
	hostPath := path.Join(bundle.ManifestDir, name)
	to, err := p.walker.open(SetAsideDir, force)
	if err != nil {
		return fmt.Errorf("set %s aside: %w", hostPath, err)
	}
	defer to.close()
	moved, err := manifests.move(name, to, name)
	if errors.Is(err, unix.EXDEV) {
		// The manifests are on a file system of their own.
		moved, err = manifests.hide(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// An editor's temporary file has gone by itself.
	case err != nil:
		return fmt.Errorf("set %s aside: %w", hostPath, err)
	default:
		p.repaired(hostPath, why+", and was moved to "+moved)
	}
	return nil
}
