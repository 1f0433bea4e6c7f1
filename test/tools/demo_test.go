package tools

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// With another version of one of these, a new machine compiles it twice, and everything that imports it too.
func TestEtcdAndCoreDNSShareOurLibraries(t *testing.T) {
	root, err := Checkout()
	if err != nil {
		t.Fatal(err)
	}
	ours := requirements(t, root)
	shared := regexp.MustCompile(`^(k8s\.io|golang\.org/x|google\.golang\.org)/|^sigs\.k8s\.io/(json|yaml|randfill|structured-merge-diff)`)
	for _, m := range []module{etcdModule(), coreDNSModule()} {
		source, err := m.source()
		if err != nil {
			t.Fatal(err)
		}
		for library, version := range requirements(t, source) {
			if want := ours[library]; shared.MatchString(library) && want != "" && version != want {
				t.Errorf("%s pins %s %s; run: GOWORK=off go -C %s get %[2]s@%[5]s", m.name, library, version, source, want)
			}
		}
	}
}

func requirements(t *testing.T, dir string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`).FindAllStringSubmatch(string(text), -1) {
		versions[match[1]] = match[2]
	}
	if versions["google.golang.org/grpc"] == "" {
		t.Fatalf("found no requirement of gRPC in %s", dir)
	}
	return versions
}

func TestQuickContainerd(t *testing.T) {
	const debian12 = "containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1+deb12u3"
	for name, test := range map[string]struct {
		apt        string // a script, or empty for a machine without it
		prints     string
		kubernetes string
		compiled   bool
		wantPinned bool
	}{
		"Debian 12":            {apt: "exit 0", prints: debian12, kubernetes: "v1.37.2"},
		"containerd 2":         {apt: "exit 0", prints: "containerd github.com/containerd/containerd/v2 v2.1.3 c787fb9", kubernetes: "v1.38.0"},
		"Kubernetes needs 2":   {apt: "exit 0", prints: debian12, kubernetes: "v1.38.0", wantPinned: true},
		"too old for any":      {apt: "exit 0", prints: "containerd github.com/containerd/containerd 1.4.13~ds1", wantPinned: true},
		"compiled already":     {apt: "exit 0", prints: debian12, compiled: true, wantPinned: true},
		"no version":           {apt: "exit 0", prints: "hello", wantPinned: true},
		"apt-get fails":        {apt: "exit 100", wantPinned: true},
		"another distribution": {wantPinned: true},
	} {
		t.Run(name, func(t *testing.T) {
			cache, bin := t.TempDir(), t.TempDir()
			t.Setenv("EYEWALL_CACHE", cache)
			t.Setenv("PATH", bin)
			writeScript(t, filepath.Join(bin, "go"), "exit 0")
			if test.compiled {
				if _, err := Containerd(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			if test.apt != "" {
				writeScript(t, filepath.Join(bin, "apt-get"), test.apt)
			}
			if test.prints != "" {
				root, err := unpacked(t.Context(), "containerd")
				if err != nil {
					t.Fatal(err)
				}
				for _, program := range append(containerdPrograms(), "runc") {
					writeScript(t, filepath.Join(root, "usr", "bin", program), "echo '"+test.prints+"'")
				}
			}
			pinned, err := containerdModule().key()
			if err != nil {
				t.Fatal(err)
			}
			dir, err := QuickContainerd(t.Context(), cmp.Or(test.kubernetes, "v1.34.3"))
			if err != nil || (dir == filepath.Join(cache, pinned)) != test.wantPinned {
				t.Fatalf("got %q, %v; want the pinned one: %t", dir, err, test.wantPinned)
			}
			if !test.wantPinned && (!exists(filepath.Join(dir, "ctr")) || exists(filepath.Join(dir, "runc"))) {
				t.Errorf("%s does not hold containerd's programs alone", dir)
			}
		})
	}
}

func writeScript(t *testing.T, path, script string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755)); err != nil {
		t.Fatal(err)
	}
}
