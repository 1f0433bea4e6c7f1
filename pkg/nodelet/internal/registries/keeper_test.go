package registries

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const hostsFile = registry.ContainerdDir + "/r.example/hosts.toml"

// host has containerd's files, and a kubelet that started at a given time.
type host struct {
	*Keeper
	t       *testing.T
	started time.Time
}

func newHost(t *testing.T, root string) *host {
	h := &host{t: t, started: time.Now()}
	h.Keeper = New(root, nil, func() (time.Duration, bool) { return time.Since(h.started), true })
	t.Cleanup(func() { wantError(t, h.Close()) })
	return h
}

func (h *host) take(set ...*pb.Registry) {
	wantError(h.t, h.stage(runtimeconf.Containerd, set))
	testca.Must(h.sync(runtimeconf.Containerd, specOf(set...)))
}

// contents returns every file, and every folder of a registry.
func (h *host) contents() map[string]string {
	found := map[string]string{}
	wantError(h.t, filepath.WalkDir(h.root, func(path string, entry fs.DirEntry, err error) error {
		if path = strings.TrimPrefix(path, h.root); path != inventoryPath && (!entry.IsDir() || strings.Contains(path, "certs.d/")) {
			data, _ := os.ReadFile(h.root + path)
			found[path] = string(data)
		}
		return err
	}))
	return found
}

func loginAt(name string, mirrors ...string) *pb.Registry {
	return &pb.Registry{Name: name, Username: "u", Password: "p", Mirrors: mirrors}
}

func TestAHostWithNoRegistriesIsNotTouched(t *testing.T) {
	h := newHost(t, t.TempDir())
	h.take()
	if entries := testca.Must(os.ReadDir(h.root)); len(entries) > 0 || h.tree != nil {
		t.Errorf("it has %v", entries)
	}
}

func TestTheOperatorsFilesAreKeptAndComeBack(t *testing.T) {
	for _, logins := range []string{registry.KubeletFile, "/root/.docker/config.json"} {
		for name, end := range map[string]func(*host){
			"removal": func(h *host) { newHost(t, h.root).take() },
			"reset":   func(h *host) { wantError(t, Remove(h.root)) },
		} {
			t.Setenv("HOME", "/root")
			h := newHost(t, t.TempDir())
			for path, text := range map[string]string{
				hostsFile: "theirs", registry.ContainerdDir + "/other.example/hosts.toml": "other",
				logins: `{"auths": {"other.example": {"auth": "b3RoZXI="}}}`,
			} {
				wantError(t, os.MkdirAll(filepath.Dir(h.root+path), 0o700))
				wantError(t, os.WriteFile(h.root+path, []byte(text), 0o600))
			}
			before := h.contents()
			h.take(loginAt("r.example"), loginAt("gone.example"))
			h.take(loginAt("r.example"), loginAt("new.example:5000"))
			const want = `{"auths":{"new.example:5000":{"auth":"dTpw"},"other.example":{"auth":"b3RoZXI="},"r.example":{"auth":"dTpw"}}}` + "\n"
			if now := h.contents(); now[registry.KubeletFile] != want || !strings.Contains(now[hostsFile], "Eyewall") {
				t.Errorf("with %s, the host has %q", logins, now)
			}
			if end(h); !maps.Equal(h.contents(), before) {
				t.Errorf("after a %s the host has %q, and before it had %q", name, h.contents(), before)
			}
		}
	}
}

func TestAMirrorWaitsUntilTheKubeletHasForgottenItsRegistrysPassword(t *testing.T) {
	h := newHost(t, t.TempDir())
	h.take(loginAt("r.example"))
	mirrored := loginAt("r.example", "mirror.example")
	expect := func(when string, mirror, password, waiting bool) {
		t.Helper()
		now := h.contents()
		if strings.Contains(now[hostsFile], "mirror.example") != mirror || (now[registry.KubeletFile] != "") != password ||
			(h.Waiting() != "") != waiting {
			t.Errorf("%s it waits for %q, and has %q", when, h.Waiting(), now)
		}
	}
	wantError(t, h.stage(runtimeconf.Containerd, registry.Set{mirrored}))
	expect("while the bundle is prepared", false, true, false)
	h.take(mirrored)
	h.take(mirrored)
	expect("while the old kubelet runs", false, false, true)
	time.Sleep(time.Millisecond)
	h.started = time.Now()
	h.take(mirrored)
	expect("with a new kubelet", true, false, false)
	h.take(loginAt("r.example"))
	expect("with the mirror removed", false, true, false)
}

func TestAnAbandonedChangeNeverReachesTheKubelet(t *testing.T) {
	h := newHost(t, t.TempDir())
	h.take(loginAt("r.example"))
	before := h.contents()
	wantError(t, h.stage(runtimeconf.Containerd, registry.Set{loginAt("new.example")}))
	if got := h.contents()[registry.KubeletFile]; got != before[registry.KubeletFile] {
		t.Errorf("the kubelet got %s", got)
	}
	if h.Abandon(specOf(loginAt("r.example"))); !maps.Equal(h.contents(), before) {
		t.Errorf("the host has %q, and before it had %q", h.contents(), before)
	}
}
