package runtimeconf

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

// serve answers on a socket with a config, in the form that CRI-O's source gives it. Real containerds are
// read by the lab tests of nodelet's registries.
func serve(t *testing.T, config string) (socket string) {
	dir := testca.Must(os.MkdirTemp("", "conf"))
	socket = filepath.Join(dir, "s")
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, config) })}
	listener := testca.Must(net.Listen("unix", socket))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), os.RemoveAll(dir) })
	return socket
}

func TestCRIOsConfigIsDecoded(t *testing.T) {
	const config = `[crio.runtime]
cgroup_manager = "systemd"
[crio.network]
network_dir = "/etc/cni/net.d/"
plugin_dirs = ["/opt/cni/bin/"]
[crio.image]
pause_image = "r.example/pause:1"
`
	for more, gap := range map[string]string{
		"auto_reload_registries = true":                                                     `its global_auth_file is ""`,
		`global_auth_file = "/etc/crio/eyewall-auth.json"`:                                  "its auto_reload_registries is off",
		"global_auth_file = \"/etc/crio/eyewall-auth.json\"\nauto_reload_registries = true": "",
	} {
		want := Settings{
			Runtime: CRIO, Version: "1.34.0", SandboxImage: "r.example/pause:1", CgroupDriver: "systemd",
			CNIConfigDir: "/etc/cni/net.d/", PluginDirs: []string{"/opt/cni/bin/"}, RegistriesGap: gap,
		}
		if got := Read(t.Context(), serve(t, config+more), CRIO, "1.34.0", nil); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestAnotherProgramOnTheSocketIsNotRunAsContainerd(t *testing.T) {
	s := Read(t.Context(), serve(t, ""), Containerd, "v2.3.7", []byte("{}"))
	if s.Unread == nil || !strings.Contains(s.Unread.Error(), "not containerd") || s.RegistriesGap != "" {
		t.Errorf("got %+v", s)
	}
}

func TestAChangeFitsTheFile(t *testing.T) {
	const file = "/etc/containerd/config.toml"
	for want, s := range map[string]Settings{
		"starts with `version = 2`, set":         {Version: "1.6.20~ds1", file: file},
		"starts with `version = 3`, set":         {Version: "v2.0.4", file: file},
		"[plugins.cri.registry]":                 {Version: "1.7.28", file: file, fileVersion: 1},
		`"io.containerd.grpc.v1.cri".registry]`:  {Version: "v2.3.7", file: file, fileVersion: 2},
		`"io.containerd.cri.v1.images".registry`: {Version: "v2.3.7", file: file, fileVersion: 4},
		"in a copy of /usr/share/config.toml":    {Version: "1.7.28", file: "/usr/share/config.toml", fileVersion: 2},
		"its registry.mirrors tables say":        {Version: "1.7.28", file: file, fileVersion: 2, conflicting: []string{"registry.mirrors"}},
	} {
		if s.Runtime = Containerd; !strings.Contains(s.SetRegistries(), want) {
			t.Errorf("%q lacks %q", s.SetRegistries(), want)
		}
	}
	for line, want := range map[string]string{"": "", "--log-level debug -c a": "a", "--config=b --root c": "b", "--config": ""} {
		if got := configFlag(strings.Fields(line)); got != want {
			t.Errorf("%q names %q, want %q", line, got, want)
		}
	}
}
