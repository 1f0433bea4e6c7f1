package runtimeconf

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
)

// crioFile comes after the drop-ins of CRI-O's packages.
const crioFile = "/etc/crio/crio.conf.d/90-eyewall.conf"

// RegistriesCause says that the runtime does not read nodelet's files.
func (s Settings) RegistriesCause() string {
	return fmt.Sprintf("%s %s does not read the files that `registries` needs: %s", s.Runtime, s.Version, s.RegistriesGap)
}

// SetRegistries words the change after which it does.
func (s Settings) SetRegistries() string {
	switch s.Runtime {
	case CRIO:
		return "run `mkdir -p " + registry.CRIORegistriesDir + "`; " +
			s.change("crio.image", assign("global_auth_file", registry.CRIOAuthFile), "auto_reload_registries = true")
	case Containerd:
		change := s.change(s.table("images", ".registry"), assign("config_path", registry.ContainerdDir))
		if len(s.conflicting) > 0 {
			return "move what its " + strings.Join(s.conflicting, " and ") + " tables say into `registries`, and delete them; " + change
		}
		return change
	}
	return "use containerd or CRI-O, or remove `registries` from the cluster file"
}

// SetSandboxImage words a change of the sandbox image.
func (s Settings) SetSandboxImage(image string) string {
	switch {
	case s.Runtime == CRIO:
		return s.change("crio.image", assign("pause_image", image))
	case s.keysVersion() < 3:
		return s.change(s.table("images", ""), assign("sandbox_image", image))
	}
	return s.change(s.table("images", ".pinned_images"), assign("sandbox", image))
}

// SetCgroupDriver words a change to systemd or cgroupfs.
func (s Settings) SetCgroupDriver(driver string) string {
	if s.Runtime == CRIO {
		if driver == "systemd" {
			return s.change("crio.runtime", assign("cgroup_manager", driver))
		}
		return s.change("crio.runtime", assign("cgroup_manager", driver), assign("conmon_cgroup", "pod"))
	}
	handler := s.table("runtime", ".containerd.runtimes."+cmp.Or(s.handler, "runc"))
	option := fmt.Sprintf("SystemdCgroup = %t", driver == "systemd")
	if !s.AtLeast(2, 0) && cmp.Or(s.handler, "runc") == "runc" {
		// To containerd 1, a file that says anything of a runtime says all of it.
		return s.edit("set " + under(handler, assign("runtime_type", "io.containerd.runc.v2")) + " and " + under(handler+".options", option))
	}
	return s.change(handler+".options", option)
}

// SetCNIConfigDir words a change of the folder of CNI configs.
func (s Settings) SetCNIConfigDir(dir string) string {
	if s.Runtime == CRIO {
		return s.change("crio.network", assign("network_dir", dir))
	}
	return s.change(s.table("runtime", ".cni"), assign("conf_dir", dir))
}

// AddPluginDir words a change after which the runtime looks for CNI plugins in dir.
func (s Settings) AddPluginDir(dir string) string {
	quoted := []string{fmt.Sprintf("%q", dir)}
	for _, other := range s.PluginDirs {
		quoted = append(quoted, fmt.Sprintf("%q", other))
	}
	list := "[" + strings.Join(quoted, ", ") + "]"
	switch {
	case s.Runtime == CRIO:
		return s.change("crio.network", "plugin_dirs = "+list)
	case s.AtLeast(2, 1) && s.keysVersion() >= 3:
		return s.edit("delete the CNI table's bin_dir, if it has one, and set " + under(s.table("runtime", ".cni"), "bin_dirs = "+list))
	}
	return "link the other plugins into " + dir + "; " + s.change(s.table("runtime", ".cni"), assign("bin_dir", dir))
}

// Restart is the command that makes the runtime read its settings. Containers run on through it.
func (s Settings) Restart() string {
	if s.Runtime == CRIO {
		return "run `systemctl restart crio`"
	}
	return "run `systemctl restart containerd`"
}

// keysVersion is the version of containerd's file, which decides the names of its tables.
func (s Settings) keysVersion() int { return cmp.Or(s.fileVersion, s.nativeFileVersion()) }

// table names one beneath containerd's CRI plugin, which version 3 split into images and runtime.
func (s Settings) table(half, rest string) string {
	switch s.keysVersion() {
	case 1:
		return "plugins.cri" + rest
	case 2:
		return `plugins."io.containerd.grpc.v1.cri"` + rest
	}
	return `plugins."io.containerd.cri.v1.` + half + `"` + rest
}

func (s Settings) change(table string, lines ...string) string {
	return s.edit("set " + under(table, lines...))
}

func (s Settings) edit(what string) string {
	where := "in " + s.file
	switch {
	case s.Runtime == CRIO:
		where = "in " + crioFile
	case s.fileVersion == 0:
		where = fmt.Sprintf("in a new %s that starts with `version = %d`", s.file, s.keysVersion())
	case strings.HasPrefix(s.file, "/usr/"):
		where = "in a copy of " + s.file + " that containerd's unit names with --config"
	}
	return where + ", " + what + ", then " + s.Restart()
}

func under(table string, lines ...string) string {
	return "`" + strings.Join(lines, "` and `") + "` under `[" + table + "]`"
}

func assign(key, value string) string { return fmt.Sprintf("%s = %q", key, value) }
