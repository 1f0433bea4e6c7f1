package takeover

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

const etcdUnit = "/etc/systemd/system/etcd-member.service"

// readEtcdUnit describes as a pod the container that Typhoon's unit runs, with docker or podman.
func readEtcdUnit(o Options, f *Facts) {
	unit, err := o.readFile(etcdUnit)
	if err != nil {
		f.obstaclef("Typhoon's etcd could not be read (%v); run this as root on a controller, and leave out --from if kubeadm made it", err)
		return
	}
	dropIns, _ := filepath.Glob(o.onHost(etcdUnit) + ".d/*.conf") // the pattern is well formed
	for _, name := range dropIns {
		text, err := os.ReadFile(name)
		if err != nil {
			f.obstaclef("%v; run this as root", err)
		}
		unit = append(append(unit, '\n'), text...)
	}
	run := parseEtcdUnit(string(unit))
	if run.image == "" {
		f.obstaclef("%s does not run the image in ETCD_IMAGE with docker or podman, so its settings are not known; "+
			"give it the form that Typhoon does", etcdUnit)
		return
	}
	var variables []string
	for _, name := range run.envFiles {
		text, err := o.readFile(name)
		if err != nil {
			f.obstaclef("etcd's settings could not be read (%v); run this as root, or put the file back", err)
			return
		}
		variables = append(variables, strings.Split(string(text), "\n")...)
	}
	f.Programs[bundle.Etcd] = run.pod(append(variables, run.env...))
}

// A containerRun is what a unit tells docker or podman.
type containerRun struct {
	image                        string
	envFiles, env, volumes, args []string
}

// parseEtcdUnit reads a unit followed by its drop-ins. The result has no image if no command runs one.
func parseEtcdUnit(text string) containerRun {
	environment, commands := map[string]string{}, map[string][][]string{}
	for _, line := range unitLines(text) {
		key, value, _ := strings.Cut(line, "=")
		switch key, words := strings.TrimSpace(key), unitWords(value); {
		case key == "Environment":
			for _, word := range words {
				name, value, _ := strings.Cut(word, "=")
				environment[name] = value
			}
		case len(words) == 0:
			delete(commands, key)
		default:
			commands[key] = append(commands[key], words)
		}
	}
	for _, words := range append(commands["ExecStartPre"], commands["ExecStart"]...) {
		for i, word := range words {
			words[i] = os.Expand(word, func(name string) string { return environment[name] })
		}
		if run := parseRun(words, environment["ETCD_IMAGE"]); run.image != "" {
			return run
		}
	}
	return containerRun{}
}

// unitLines leaves out comments, and joins the lines that a backslash continues.
func unitLines(text string) []string {
	var joined strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if start, continued := strings.CutSuffix(line, `\`); strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		} else if continued {
			joined.WriteString(start + " ")
		} else {
			joined.WriteString(line + "\n")
		}
	}
	return strings.Split(joined.String(), "\n")
}

// unitWords splits at the spaces outside quotes, and drops the quotes.
func unitWords(value string) (words []string) {
	var word []rune
	var quote rune
	for _, r := range value + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 || r != ' ' && r != '\t':
			word = append(word, r)
		case len(word) > 0:
			words, word = append(words, string(word)), nil
		}
	}
	return words
}

func parseRun(words []string, image string) (run containerRun) {
	if len(words) < 2 || words[1] != "run" {
		return run
	}
	lists := map[string]*[]string{"--env-file": &run.envFiles, "--env": &run.env, "-e": &run.env, "--volume": &run.volumes, "-v": &run.volumes}
	for i := 2; i < len(words); i++ {
		if words[i] == image {
			run.image, run.args = image, words[i+1:]
			break
		}
		name, value, valued := strings.Cut(words[i], "=")
		if list := lists[name]; list != nil && (valued || i+1 < len(words)) {
			if !valued {
				i++
				value = words[i]
			}
			*list = append(*list, value)
		}
	}
	return run
}

// pod takes variables as NAME=value, of which the last for a name counts. Those that etcd reads as flags become flags.
func (run containerRun) pod(variables []string) *corev1.Pod {
	c := corev1.Container{Name: bundle.Etcd, Image: run.image, Command: []string{bundle.Etcd}}
	var names []string
	values := map[string]string{}
	for _, line := range variables {
		name, value, ok := strings.Cut(strings.TrimSpace(line), "=")
		if _, seen := values[name]; ok && !seen && !strings.HasPrefix(name, "#") {
			names = append(names, name)
		}
		values[name] = value
	}
	for _, name := range names {
		switch setting, isFlag := strings.CutPrefix(name, "ETCD_"); {
		case values[name] == "": // etcd takes it as absent.
		case isFlag && setting != "UNSUPPORTED_ARCH":
			c.Command = append(c.Command, flag{strings.ToLower(strings.ReplaceAll(setting, "_", "-")), values[name]}.String())
		default:
			c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: values[name]})
		}
	}
	c.Command = append(c.Command, parseFlags(run.args).strings()...)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: bundle.Etcd, Namespace: metav1.NamespaceSystem}}
	for i, volume := range run.volumes {
		from, rest, _ := strings.Cut(volume, ":")
		to, options, _ := strings.Cut(rest, ":")
		name := fmt.Sprint("volume-", i)
		c.VolumeMounts = append(c.VolumeMounts,
			corev1.VolumeMount{Name: name, MountPath: cmp.Or(to, from), ReadOnly: strings.Contains(","+options+",", ",ro,")})
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: from}}})
	}
	pod.Spec.HostNetwork, pod.Spec.Containers = true, []corev1.Container{c}
	return pod
}
