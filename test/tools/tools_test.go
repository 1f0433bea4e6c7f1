package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestKubernetesVersion(t *testing.T) {
	for setting, want := range map[string]string{
		"": "v1.34.3", "1.33": "v1.33.4", "v1.37": "v1.37.2", "1.35.1": "v1.35.1", "v1.36.0-rc.1": "v1.36.0-rc.1",
	} {
		t.Setenv("KUBE_VERSION", setting)
		if got := KubernetesVersion(); got != want {
			t.Errorf("KUBE_VERSION=%q gives %s, want %s", setting, got, want)
		}
	}
}

func TestSourceModuleHasThePinnedVersion(t *testing.T) {
	t.Setenv("KUBE_VERSION", "1.37")
	got, err := module{name: "kubernetes", upstream: "k8s.io/kubernetes"}.version()
	if err != nil || got != KubernetesVersion() {
		t.Errorf("modules/kubernetes pins %q (%v), want %s", got, err, KubernetesVersion())
	}
}

func TestCachedFillsOnce(t *testing.T) {
	t.Setenv("EYEWALL_CACHE", t.TempDir())
	var fills atomic.Int32
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			path, err := cachedProgram(t.Context(), "key", "file", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "file"), nil, 0o644)
			})
			if err != nil || !exists(path) {
				t.Errorf("got %q, %v; want an existing file", path, err)
			}
		})
	}
	group.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times, want once", fills.Load())
	}
}

func TestWaitingForAnotherFillCanBeCancelled(t *testing.T) {
	t.Setenv("EYEWALL_CACHE", t.TempDir())
	_, err := cached(t.Context(), "key", func(string) error {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := cached(ctx, "key", func(string) error { return errors.New("filled while locked") })
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
}

func TestKubernetesSources(t *testing.T) {
	const version = "v1.30.1"
	for name, test := range map[string]struct {
		version    string
		micromamba string // a script, or empty for a machine without it
		corrupt    bool
		wantErr    string
		wantAsked  bool
	}{
		"download":           {version: version, wantAsked: true},
		"corrupt download":   {version: version, corrupt: true, wantErr: "SHA-256", wantAsked: true},
		"no such release":    {version: "v1.30.99", wantErr: "404", wantAsked: true},
		"not a version":      {version: "v1.30", wantErr: "KUBE_VERSION"},
		"not on conda-forge": {version: version, micromamba: "echo PackagesNotFoundError; exit 1", wantAsked: true},
		"conda-forge fails":  {version: version, micromamba: "echo disk full; exit 1", wantErr: "disk full"},
	} {
		t.Run(name, func(t *testing.T) {
			cache, bin := t.TempDir(), t.TempDir()
			t.Setenv("EYEWALL_CACHE", cache)
			t.Setenv("PATH", bin)
			if test.micromamba != "" {
				if err := os.WriteFile(filepath.Join(bin, "micromamba"), []byte("#!/bin/sh\n"+test.micromamba), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			var asked atomic.Bool
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				asked.Store(true)
				program, isSum := strings.CutSuffix(path.Base(r.URL.Path), ".sha256")
				switch {
				case !strings.HasPrefix(r.URL.Path, "/release/"+version+"/bin/linux/"):
					http.NotFound(w, r)
				case isSum:
					fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(program)))
				case test.corrupt && program == "kubelet":
					fmt.Fprint(w, "something else")
				default:
					fmt.Fprint(w, program)
				}
			}))
			defer site.Close()

			dir, err := kubernetes(t.Context(), test.version, site.URL)
			if asked.Load() != test.wantAsked {
				t.Errorf("asked the release site: %t, want %t", asked.Load(), test.wantAsked)
			}
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Errorf("got error %v, want one with %q", err, test.wantErr)
				}
				if left, _ := filepath.Glob(filepath.Join(cache, "*", "*")); len(left) > 0 {
					t.Errorf("a failed fetch left %v", left)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, program := range kubernetesPrograms() {
				if data, err := os.ReadFile(filepath.Join(dir, program)); string(data) != program {
					t.Errorf("%s holds %q (%v)", program, data, err)
				}
			}
		})
	}
}
