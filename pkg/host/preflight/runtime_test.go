package preflight

import (
	"errors"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
)

func lookingIn(dir string) runtimeSettings {
	return runtimeSettings{Settings: runtimeconf.Settings{Runtime: runtimeconf.Containerd, Version: "1.6.20", PluginDirs: []string{dir}}}
}

func TestTheRuntimesSettingsAreJudgedByWhatTheClusterNeeds(t *testing.T) {
	type settings = runtimeconf.Settings
	systemd := tree{"run/systemd/system/x": ""}.write(t)
	const own, ours = "registry.k8s.io/pause:3.6", "r.example/pause:3.10.2"
	unread := errors.New("its process is not visible")
	for i, tc := range []struct {
		check    func(host, runtimeSettings) Result
		options  Options
		settings settings
		level    Level
		text     string
	}{
		{host.cgroupDriver, Options{Root: systemd}, settings{CgroupDriver: "systemd"}, OK, "systemd"},
		{host.cgroupDriver, Options{Root: systemd}, settings{CgroupDriver: "cgroupfs"}, Warning, `cgroup_manager = "systemd"`},
		{host.cgroupDriver, Options{Root: t.TempDir()}, settings{CgroupDriver: "systemd"}, Failure, `cgroup_manager = "cgroupfs"`},
		{host.cniConfigDir, Options{Provider: "routed"}, settings{CNIConfigDir: "/etc/cni/net.d/"}, OK, "read from"},
		{host.cniConfigDir, Options{Provider: "routed"}, settings{CNIConfigDir: "/etc/other"}, Failure, `network_dir = "/etc/cni/net.d"`},
		{host.cniConfigDir, Options{}, settings{CNIConfigDir: "/etc/other"}, Warning, "unless the pod network is your own"},
		{host.sandboxImage, Options{}, settings{SandboxImage: own}, OK, own},
		{host.sandboxImage, Options{SandboxImage: ours}, settings{SandboxImage: own}, Warning, `pause_image = "` + ours},
		{host.sandboxImage, Options{SandboxImage: ours}, settings{Unread: unread}, Warning, "not visible"},
		{host.registries, Options{}, settings{RegistriesGap: "off"}, OK, "auto_reload_registries = true"},
		{host.registries, Options{Registries: true}, settings{RegistriesGap: "off"}, Failure, "auto_reload_registries = true"},
		{host.registries, Options{Registries: true}, settings{Unread: unread}, Warning, "cannot tell"},
		{host.registries, Options{Registries: true}, settings{}, OK, "reads the files"},
	} {
		tc.settings.Runtime = runtimeconf.CRIO
		r := tc.check(host{Options: tc.options}, runtimeSettings{Settings: tc.settings})
		if r.Level != tc.level || !strings.Contains(r.Detail+" | "+r.Fix, tc.text) {
			t.Errorf("%d: got %+v, want %v with %q", i, r, tc.level, tc.text)
		}
	}
}
