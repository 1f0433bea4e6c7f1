package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func put(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFindTakesOnlyTheRightVersion(t *testing.T) {
	root, first, second := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("PATH", first+":"+second)
	install := func(dir, version string) string {
		return put(t, dir+"/kubelet", "#!/bin/sh\necho Kubernetes "+version+"\n")
	}
	finds := func(want string) {
		t.Helper()
		if got, err := Find(t.Context(), root, "v1.34.3"); err != nil || got != want {
			t.Errorf("found %q, %v; want %q", got, err, want)
		}
	}
	installDir := root + InstallDir + "/v1.34.3"

	install(first, "v1.34.30")
	install(second, "v1.34.3-rc.1")
	_, err := Find(t.Context(), root, "v1.34.3")
	if err == nil || !strings.Contains(err.Error(), "v1.34.30") || !strings.Contains(err.Error(), installDir+"/kubelet") {
		t.Errorf("got %v", err)
	}
	onPath := install(second, "v1.34.3+packager")
	finds(onPath)
	put(t, installDir+"/kubelet", "a broken download")
	finds(onPath)
	finds(install(installDir, "v1.34.3"))
}

func TestFitAddsOnlyWhatIsUnset(t *testing.T) {
	h := Host{CgroupDriver: "systemd", ResolvConf: "/upstream", RuntimeEndpoint: "unix:///cri.sock"}
	const config = `{"resolvConf":"","cgroupDriver":null,"oomScoreAdj":0,"failSwapOn":false,"podPidsLimit":9007199254740993,"future":"no"}`
	got, err := Fit([]byte(config), h)
	want := `cgroupDriver: systemd
containerRuntimeEndpoint: unix:///cri.sock
failSwapOn: false
future: "no"
oomScoreAdj: 0
podPidsLimit: 9007199254740993
resolvConf: ""
`
	if err != nil || string(got) != want {
		t.Errorf("got %v\n%s", err, got)
	}
	if got, err := Fit([]byte(`{"kind":"K"}`), Host{}); err != nil || string(got) != "kind: K\n" {
		t.Errorf("an unknown host gave %q, %v", got, err)
	}
	for _, bad := range []string{"", "null", "[]"} {
		if _, err := Fit([]byte(bad), h); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestInspect(t *testing.T) {
	root := t.TempDir()
	const upstream = "/run/systemd/resolve/resolv.conf"
	put(t, root+upstream, "nameserver 192.0.2.53\n")
	put(t, root+"/etc/resolv.conf", "# nameserver 127.0.0.53\nnameserver 192.0.2.53\n")
	if got := Inspect(root); got != (Host{CgroupDriver: "cgroupfs"}) {
		t.Errorf("a plain host gave %+v", got)
	}
	put(t, root+"/run/systemd/system/unit", "")
	put(t, root+"/etc/resolv.conf", "nameserver 127.0.0.53\n")
	if got := Inspect(root); got != (Host{CgroupDriver: "systemd", ResolvConf: upstream}) {
		t.Errorf("a systemd host gave %+v", got)
	}
}
