package takeover

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	// extraDir is where a pod sees its extraFiles.
	extraDir = bundle.KubernetesDir + "/extra/"
	// logDir takes a log whose own folder cannot be handed to a pod's user.
	logDir = "/var/log/kubernetes/audit"
	// trustDirs hold the host's CAs, which our pods see too.
	trustDirs = "/etc/ssl/certs /etc/pki /etc/pki/* /etc/ca-certificates /usr/share/ca-certificates /usr/local/share/ca-certificates"
)

var (
	notInFileName = regexp.MustCompile(`[^\w.-]+|^[.-]`)
	looksSecret   = regexp.MustCompile(`PRIVATE KEY|client-key-data|(?i:(?:token|password|secret)"?\s*:\s*\S)`)
)

// use is what a program does with a volume. A later one outweighs an earlier.
type use int

const (
	// useUnknown is that of a volume which nothing names.
	useUnknown use = iota
	// useEnded is that of one whose files Eyewall gives the pod in another way.
	useEnded
	useRead
	useWritten
)

// carrier moves what one program finds on the host into its section of the file. Our pods are not root and
// see nothing of /etc/kubernetes, so a file is copied wherever it can be.
type carrier struct {
	*translator
	program string
	extras  *config.Extras
	mounts  mounts
	// uses are by mount path, and copies by the path that the old container saw.
	uses   map[string]use
	copies map[string]string
}

func (t *translator) newCarrier(program string, pod *corev1.Pod) *carrier {
	extras, _ := t.extras(program)
	return &carrier{t, program, extras, mountsOf(pod, mainContainer(pod, program)), map[string]use{}, map[string]string{}}
}

func (c *carrier) mark(p string, u use) {
	if m := c.mounts.find(p); m != nil {
		c.uses[m.MountPath] = max(c.uses[m.MountPath], u)
	}
}

// replace notes the flags that are not carried over.
func (c *carrier) replace(args flags) {
	for _, arg := range args {
		for _, p := range pathsIn(arg.value) {
			c.mark(p, useEnded)
		}
	}
}

func (c *carrier) carryFlags(args flags) flags {
	// Of several paths for one log the last counts, and the others would only claim volumes.
	last := args.value("audit-log-path")
	args = slices.DeleteFunc(slices.Clone(args), func(arg flag) bool { return arg.name == "audit-log-path" && arg.value != last })
	for i, arg := range args {
		if among(outputFlags, arg.name) {
			args[i].value = replacePaths(arg.value, func(p string) string { return c.carryOutput(arg.name, p) })
		} else {
			args[i].value = c.carryValue("--"+arg.name, arg.value)
		}
		if among("token-auth-file tls-sni-cert-key", arg.name) {
			c.warnOfSecret()
		}
	}
	return args
}

func replacePaths(value string, replace func(string) string) string {
	return pathInValue.ReplaceAllStringFunc(value, func(match string) string {
		start := strings.Index(match, "/")
		return match[:start] + replace(match[start:])
	})
}

func (c *carrier) carryValue(source, value string) string {
	return replacePaths(value, func(p string) string { return c.carryPath(source, p) })
}

// carryPath returns the path at which our pod will find what the old one found at p.
func (c *carrier) carryPath(source, p string) string {
	host := c.mounts.onHost(p)
	file, exists := c.f.Files[host]
	switch {
	case host == "":
	case exists && file.Mode.IsRegular() && len(file.Content) <= maxFileSize && utf8.Valid(file.Content):
		return extraDir + c.copy(path.Clean(p), host)
	case !exists && !strings.HasPrefix(source, "--"): // Text that only looks like a path.
	case within(p, bundle.KubernetesDir):
		c.obstaclef("%s: %s names %s, which cannot be copied into the cluster file, and Eyewall's pods see nothing else beneath %s; "+
			"move it elsewhere first", c.program, source, p, bundle.KubernetesDir)
	case exists && !openToAll(file.Mode):
		c.obstaclef("%s: %s names %s, which cannot be copied into the cluster file, and which only its owner may use; "+
			"Eyewall's pod is not root, so open it with `chmod o+rX` (o+rw for a socket) first", c.program, source, host)
	default:
		c.mark(p, useRead)
	}
	return p
}

func openToAll(mode fs.FileMode) bool {
	need := fs.FileMode(0o004)
	if mode.IsDir() {
		need = 0o005
	} else if mode&fs.ModeSocket != 0 {
		need = 0o006
	}
	return mode&need == need
}

// copy adds a file to extraFiles, with those that it names, and returns its name there.
func (c *carrier) copy(p, host string) string {
	if name := c.copies[p]; name != "" {
		return name
	}
	base := notInFileName.ReplaceAllString(path.Base(p), "_")
	base = base[max(0, len(base)-100):]
	name := base
	for i := 2; slices.ContainsFunc(c.extras.ExtraFiles, func(f config.File) bool { return f.Name == name }); i++ {
		name = fmt.Sprint(i, "-", base)
	}
	// It takes its place before the files that it names, which may name it in turn.
	place, content := len(c.extras.ExtraFiles), c.f.Files[host].Content
	c.copies[p], c.extras.ExtraFiles = name, append(c.extras.ExtraFiles, config.File{Name: name})
	lines := strings.Split(string(content), "\n")
	for _, ref := range referencesIn(content, path.Dir(p)) {
		switch moved := c.carryPath("the file "+host, ref.path); {
		case moved == ref.path:
		case ref.line > len(lines) || !replaceWord(&lines[ref.line-1], ref.text, moved):
			c.obstaclef("%s: line %d of %s names a file in a way that cannot be rewritten; write its path plainly, on one line",
				c.program, ref.line, host)
		}
	}
	c.extras.ExtraFiles[place].Content = strings.Join(lines, "\n")
	c.digest(host)
	c.mark(p, useEnded)
	c.changef("%s: %s is copied into the cluster file, and is changed there from then on", c.program, host)
	if slices.Contains(c.plan.Record.GetKeyFiles(), host) {
		c.changef("%s: the copy of %s does not follow a rotation; update it in the cluster file at each", c.program, host)
	}
	if looksSecret.Match(content) {
		c.warnOfSecret()
	}
	return name
}

func (c *carrier) warnOfSecret() {
	c.changef("the cluster file holds credentials, in the extraFiles of %s; keep it private. Eyewall does not renew them", c.program)
}

// replaceWord replaces the first value in a line of YAML or JSON that is exactly old.
func replaceWord(line *string, old, updated string) bool {
	match := regexp.MustCompile(`(?:^|[\s"'\[,])(` + regexp.QuoteMeta(old) + `)(?:$|[\s"'\]},])`).FindStringSubmatchIndex(*line)
	if match != nil {
		*line = (*line)[:match[2]] + updated + (*line)[match[3]:]
	}
	return match != nil
}

// carryOutput returns the path at which our pod writes the log that the old one wrote at p.
func (c *carrier) carryOutput(name, p string) string {
	m := c.mounts.find(p)
	switch {
	case within(p, "/dev") || within(p, "/proc") || m != nil && m.hostPath == "":
		return p
	case m != nil && m.MountPath != path.Clean(p) && c.canHandOver(m):
		c.mark(p, useWritten)
		return p
	}
	dir := logDir
	if c.program != bundle.APIServer {
		dir = path.Join(path.Dir(logDir), c.program)
	}
	if volume := (config.Volume{HostPath: dir, MountPath: dir}); !slices.Contains(c.extras.ExtraVolumes, volume) {
		c.extras.ExtraVolumes = append(c.extras.ExtraVolumes, volume)
	}
	c.mark(p, useEnded)
	c.changef("%s: --%s moves from %s to %s on the host, since the pod's user needs a folder of its own; point what reads the log there",
		c.program, name, cmp.Or(c.mounts.onHost(p), "the container"), path.Join(dir, path.Base(p)))
	return path.Join(dir, path.Base(p))
}

// canHandOver asks the loader whether a volume may be writable.
func (c *carrier) canHandOver(m *mount) bool {
	trial := defaults()
	trial.APIServer.ExtraVolumes = []config.Volume{{HostPath: m.hostPath, MountPath: m.MountPath}}
	_, err := config.Load(trial.JSON(), config.Options{})
	// That one is auditd's.
	return err == nil && m.hostPath != "/var/log/audit"
}

// finish carries the volumes of the host's that are still needed. It returns the mounts of other kinds, which take a patch.
func (c *carrier) finish() (others []corev1.VolumeMount) {
	var gone []string
	for _, m := range c.mounts {
		u := c.uses[m.MountPath]
		taken := slices.ContainsFunc(c.extras.ExtraVolumes, func(v config.Volume) bool { return v.MountPath == m.MountPath })
		switch file, exists := c.f.Files[m.hostPath]; {
		case within(m.MountPath, bundle.KubernetesDir) || within(bundle.KubernetesDir, m.MountPath) || taken:
			gone = append(gone, m.MountPath)
		case m.hostPath == "":
			others = append(others, m.VolumeMount)
		case among(trustDirs, m.MountPath) && c.program != bundle.Etcd && m.hostPath == m.MountPath:
		case c.program == bundle.Etcd && m.hostPath == bundle.EtcdDataDir:
			c.wiref("etcd: %s is handed to its user", bundle.EtcdDataDir)
		// kubeadm gives the controller manager a folder for FlexVolume drivers, whether or not there are any.
		case u == useEnded, u == useUnknown && (!exists || file.Empty && m.Name == "flexvolume-dir"),
			among("/etc/ssl/certs /etc/pki", m.MountPath):
			gone = append(gone, m.MountPath)
		default:
			volume := config.Volume{HostPath: m.hostPath, MountPath: m.MountPath, ReadOnly: u != useWritten}
			c.extras.ExtraVolumes = append(c.extras.ExtraVolumes, volume)
			c.describe(m, u, file)
		}
	}
	if len(gone) > 0 {
		c.wiref("%s: no longer mounts %s", c.program, strings.Join(gone, ", "))
	}
	return others
}

func (c *carrier) describe(m mount, u use, file File) {
	switch {
	case u == useWritten:
		c.changef("%s: %s is handed to the pod's user, with mode 0700, so only root can read it besides", c.program, m.hostPath)
	case !m.ReadOnly:
		c.changef("%s: the volume %s is read-only, since no flag writes there; a writable one would be handed to the pod's user",
			c.program, m.MountPath)
	}
	if u == useUnknown && !openToAll(file.Mode) {
		c.changef("%s: the volume %s stays, but only its owner can read it, and the pod is not root", c.program, m.MountPath)
	}
}
