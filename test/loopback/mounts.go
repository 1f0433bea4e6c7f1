package loopback

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

// pathInText matches a value in YAML or JSON that is an absolute path, with the character before it.
var pathInText = regexp.MustCompile(`[\s"']/[\w./-]+`)

// view is the file system as one container sees it.
type view struct {
	// mounts maps a path in the container to a path on this machine.
	mounts map[string]string
	// scratch stands in for the container's own file system.
	scratch string
}

// translate returns the arguments and environment with which a pod's program, run outside any
// container, uses the files beneath root that it would have had mounted.
func translate(manifest []byte, root, scratch string) (args, env []string, err error) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(manifest, &pod); err != nil {
		return nil, nil, err
	}
	if len(pod.Spec.Containers) != 1 || len(pod.Spec.Containers[0].Command) == 0 {
		return nil, nil, errors.New("want one container, with a command")
	}
	container := pod.Spec.Containers[0]
	v := view{mounts: map[string]string{}, scratch: scratch}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				v.mounts[mount.MountPath] = filepath.Join(root, volume.HostPath.Path)
			}
		}
	}

	args = slices.Concat(container.Command[1:], container.Args)
	if container.Command[0] == bundle.ControllerManager {
		// It creates this directory, by default beneath /usr.
		args = append(args, "--flex-volume-plugin-dir=/flex-volumes")
	}
	for i := range args {
		if args[i], err = v.assignment(args[i]); err != nil {
			return nil, nil, err
		}
	}
	env = []string{"HOME=" + scratch, "TMPDIR=" + scratch}
	for _, variable := range container.Env {
		mapped, err := v.assignment(variable.Name + "=" + variable.Value)
		if err != nil {
			return nil, nil, err
		}
		env = append(env, mapped)
	}
	return args, env, os.MkdirAll(scratch, 0o700)
}

// assignment maps the value of NAME=VALUE if it is a path. One outside every mount goes to scratch.
func (v view) assignment(text string) (string, error) {
	name, value, _ := strings.Cut(text, "=")
	if !filepath.IsAbs(value) {
		return text, nil
	}
	if v.mounted(value) == "" {
		return name + "=" + filepath.Join(v.scratch, value), nil
	}
	path, err := v.file(value)
	return name + "=" + path, err
}

// mounted returns where a path lies on this machine, or "" if it is in no mount.
func (v view) mounted(path string) string {
	path = filepath.Clean(path)
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		if source, ok := v.mounts[dir]; ok {
			return filepath.Join(source, strings.TrimPrefix(path, dir))
		}
	}
	return ""
}

// file maps a mounted path. A file that names other mounted paths, as a kubeconfig does, is replaced
// by a copy that has them mapped. Any other is used in place, so that the program sees it change.
func (v view) file(path string) (string, error) {
	source := v.mounted(path)
	// Whether it is a directory or is yet to be written, what cannot be read names no paths.
	content, _ := os.ReadFile(source)
	var errs []error
	mapped := pathInText.ReplaceAllStringFunc(string(content), func(match string) string {
		if match[1:] == path || v.mounted(match[1:]) == "" {
			return match
		}
		inner, err := v.file(match[1:])
		errs = append(errs, err)
		return match[:1] + inner
	})
	if mapped == string(content) {
		return source, nil
	}
	copied := filepath.Join(v.scratch, path)
	return copied, errors.Join(append(errs, os.MkdirAll(filepath.Dir(copied), 0o700), os.WriteFile(copied, []byte(mapped), 0o600))...)
}
