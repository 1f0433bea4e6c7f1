package takeover

import (
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

const (
	// outputFlags name what a program writes.
	outputFlags = "audit-log-path log-outputs"
	// relativeKeys are those whose values Kubernetes takes as paths from the folder of the file that has them.
	relativeKeys = "path kubeConfigFile certificate-authority client-certificate client-key tokenFile"
)

var pathInValue = regexp.MustCompile(`(?:^|[,:])(/[^/,:][^,:]*)`)

// pathsIn returns the absolute paths in the value of a flag or a variable.
func pathsIn(value string) []string {
	var paths []string
	for _, match := range pathInValue.FindAllStringSubmatch(value, -1) {
		paths = append(paths, match[1])
	}
	return paths
}

// within reports whether p is dir or lies beneath it.
func within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// mount is a volume as one container sees it.
type mount struct {
	corev1.VolumeMount
	// hostPath is empty for a volume of another kind.
	hostPath string
}

type mounts []mount

func mountsOf(pod *corev1.Pod, c *corev1.Container) mounts {
	var all mounts
	for _, m := range c.VolumeMounts {
		one := mount{VolumeMount: m}
		one.MountPath = path.Clean(m.MountPath)
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == m.Name && volume.HostPath != nil {
				one.hostPath = path.Join(volume.HostPath.Path, m.SubPath)
			}
		}
		all = append(all, one)
	}
	return all
}

// find returns the innermost mount that holds a path of the container's, or nil.
func (all mounts) find(p string) (found *mount) {
	for i, m := range all {
		if within(path.Clean(p), m.MountPath) && (found == nil || len(m.MountPath) > len(found.MountPath)) {
			found = &all[i]
		}
	}
	return found
}

// onHost returns where a path of the container's lies on the host, or "".
func (all mounts) onHost(p string) string {
	if m := all.find(p); m != nil && m.hostPath != "" {
		return path.Join(m.hostPath, strings.TrimPrefix(path.Clean(p), m.MountPath))
	}
	return ""
}

// reference is a place where one file names another.
type reference struct {
	// text is as it was written, on a line that is counted from 1. path is absolute.
	text, path string
	line       int
}

// referencesIn returns what may be paths in a file of YAML or JSON, which the container sees in dir.
func referencesIn(content []byte, dir string) []reference {
	var root yaml.Node
	if yaml.Unmarshal(content, &root) != nil {
		return nil
	}
	var found []reference
	var visit func(n *yaml.Node, key string)
	visit = func(n *yaml.Node, key string) {
		switch text := n.Value; {
		// The first holds the scheduler's credentials, which Eyewall replaces. The second holds paths of the API.
		case key == "clientConnection" || key == "nonResourceURLs":
		case n.Kind == yaml.MappingNode:
			for i := 0; i+1 < len(n.Content); i += 2 {
				visit(n.Content[i+1], n.Content[i].Value)
			}
		case n.Kind != yaml.ScalarNode:
			for _, item := range n.Content {
				visit(item, key)
			}
		case key == "" || text == "" || strings.Contains(text, "\n"):
		case path.IsAbs(text):
			found = append(found, reference{text, path.Clean(text), n.Line})
		case among(relativeKeys, key):
			found = append(found, reference{text, path.Join(dir, text), n.Line})
		}
	}
	visit(&root, "")
	return found
}
