package takeover

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// controlPlane lists causes before their symptoms.
var controlPlane = []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler}

// Manifest is a file in the kubelet's folder of static pods.
type Manifest struct {
	Path string
	Text []byte
	Pod  corev1.Pod
}

// ReadManifests returns those that the kubelet would run: whatever its extension, each file that holds a pod and is not hidden.
func ReadManifests(root string) (all []Manifest) {
	found, _ := os.ReadDir(filepath.Join(root, bundle.ManifestDir))
	for _, file := range found {
		m := Manifest{Path: bundle.ManifestDir + "/" + file.Name()}
		var err error
		m.Text, err = readRegular(filepath.Join(root, m.Path))
		if err == nil && !strings.HasPrefix(file.Name(), ".") && yaml.Unmarshal(m.Text, &m.Pod) == nil && m.Pod.Name != "" {
			all = append(all, m)
		}
	}
	return all
}

func (m *Manifest) ours() bool { return m.Pod.Annotations[bundle.SpecHashAnnotation] != "" }

func (m *Manifest) inControlPlane() bool {
	return m.Pod.Namespace == metav1.NamespaceSystem && slices.Contains(controlPlane, m.Pod.Name)
}

// OldControlPlane reports whether the pod is one that Eyewall's replaces.
func (m *Manifest) OldControlPlane() bool { return m.inControlPlane() && !m.ours() }

// readRegular does not hang on a FIFO.
func readRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, &os.PathError{Op: "read", Path: path, Err: os.ErrInvalid}
	}
	return os.ReadFile(path)
}
