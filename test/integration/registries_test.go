package integration

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

const registriesConfig = `registries:
- {name: docker.io, mirrors: ["mirror.invalid:5000/hub"]}
- {name: "mirror.invalid:5000", username: u, password: hush-at-first}
`

// holders lists the files beneath root that hold a password in any form, and checks that only their owner can read them.
func holders(t *testing.T, root, password string) (paths []string) {
	t.Helper()
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // A running daemon's temporary file may have gone.
		}
		data, _ := os.ReadFile(path)
		if strings.Contains(string(data), password) || strings.Contains(string(data), base64.StdEncoding.EncodeToString([]byte("u:"+password))) {
			if paths = append(paths, strings.TrimPrefix(path, root)); info.Mode() != 0o600 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
		}
		return nil
	}))
	return paths
}

func TestARegistrysPasswordIsOnlyWhereItIsNeeded(t *testing.T) {
	t.Parallel()
	files := []string{"/etc/containerd/certs.d/docker.io/hosts.toml", "/etc/crio/eyewall-auth.json", "/var/lib/kubelet/config.json"}
	onAHost := slices.Insert(slices.Clone(files), 2, "/var/lib/eyewall/nodelet/cache.pb")
	expect := func(root, password string, want []string) {
		t.Helper()
		if got := holders(t, root, password); !slices.Equal(got, want) {
			t.Errorf("%s is in %q, want %q", password, got, want)
		}
	}
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(registriesConfig))
	c.Converge(t, 1)
	expect(c1.Root, "hush-at-first", onAHost)

	r := c.Ctl("config", "set", "registries.mirror.invalid:5000.password=hush-after-that", "--yes").OK(t)
	c.Converge(t, 1)
	expect(c1.Root, "hush-after-that", onAHost)
	expect(c1.Root, "hush-at-first", nil)
	if shown := r.Stdout + r.Stderr + c.Ctl("audit").OK(t).Stdout + c.Ctl("history").OK(t).Stdout; strings.Contains(shown, "hush") {
		t.Errorf("a password is in:\n%s", shown)
	}

	c.Ctl("config", "set", "registries=null", "--yes").OK(t)
	c.Converge(t, 1)
	expect(c1.Root, "hush-after-that", nil)

	file := c.File(t, "render.yaml", "name: a\nkubernetesVersion: v1.34.3\n"+registriesConfig)
	c.Ctl("render", "-f", file, "--controller", "c1=192.0.2.1", "--out", "rendered").OK(t).Says(t, "nodelet preflight")
	// With no nodelet to pull the sandbox image, the runtime needs the registry's own password too.
	expect(filepath.Join(c.Dir, "rendered/nodes/c1"), "hush-at-first",
		slices.Insert(files, 1, "/etc/containerd/certs.d/mirror.invalid_5000_/hosts.toml"))
}
