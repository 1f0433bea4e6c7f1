package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// strip drops debug information, which shortens linking and makes images a third smaller.
const strip = "-s -w"

// A module is a directory under modules/ whose go.mod pins some programs. It is outside the
// workspace so that their dependencies and ours never raise each other. Where both pin
// the same version of a library, they share its compiled form in Go's build cache.
type module struct {
	name     string
	upstream string            // the requirement whose version is the programs' version
	programs map[string]string // file name to package
	tags     string
	ldflags  string
}

// commands maps each name to its package in upstream's cmd directory.
func commands(upstream string, names ...string) map[string]string {
	programs := map[string]string{}
	for _, name := range names {
		programs[name] = upstream + "/cmd/" + name
	}
	return programs
}

func (m module) source() (string, error) {
	root, err := Checkout()
	return filepath.Join(root, "test", "tools", "modules", m.name), err
}

// version reads the pinned version from go.mod, so that it is stated in one place.
func (m module) version() (string, error) {
	source, err := m.source()
	if err != nil {
		return "", err
	}
	path := filepath.Join(source, "go.mod")
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`(?m)^(?:require |\t)` + regexp.QuoteMeta(m.upstream) + ` (v\S+)`).FindSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%s does not require %s; add it with go get", path, m.upstream)
	}
	return string(match[1]), nil
}

// key names the module's entry in the cache.
func (m module) key() (string, error) {
	source, err := m.source()
	if err != nil {
		return "", err
	}
	version, err := m.version()
	if err != nil {
		return "", err
	}
	sum, err := digest(source, fmt.Sprint(m))
	return m.name + "-" + version + "-" + sum, err
}

// dir returns the cached directory of the module's programs.
func (m module) dir(ctx context.Context) (string, error) {
	key, err := m.key()
	if err != nil {
		return "", err
	}
	return cached(ctx, key, func(dir string) error { return m.build(ctx, dir) })
}

// built reports whether the module's programs are in the cache.
func (m module) built() bool {
	root, rootErr := CacheDir()
	key, keyErr := m.key()
	return rootErr == nil && keyErr == nil && exists(filepath.Join(root, key))
}

// download gets the source of the module's programs and compiles nothing. It does nothing if they are cached.
func (m module) download(ctx context.Context) error {
	if m.built() {
		return nil
	}
	source, err := m.source()
	if err != nil {
		return err
	}
	// Unlike go mod download, this leaves out what only other programs and platforms import.
	args := []string{"list", "-deps", "-buildvcs=false", "-tags=" + m.tags}
	return goCommand(ctx, source, []string{"GOWORK=off"}, slices.AppendSeq(args, maps.Values(m.programs))...)
}

// program returns the cached program that is named like the module.
func (m module) program(ctx context.Context) (string, error) {
	dir, err := m.dir(ctx)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, m.name), nil
}

func (m module) build(ctx context.Context, dir string) error {
	source, err := m.source()
	if err != nil {
		return err
	}
	for name, pkg := range m.programs {
		progress("compiling %s", name)
		err := goCommand(ctx, source, []string{"GOWORK=off"}, "build", "-buildvcs=false",
			"-tags="+m.tags, "-ldflags="+strip+" "+m.ldflags, "-o", filepath.Join(dir, name), pkg)
		if err != nil {
			return err
		}
	}
	return nil
}

func goInstall(ctx context.Context, dir, pkg, version string) error {
	progress("compiling %s v%s", pkg, version)
	return goCommand(ctx, dir, []string{"GOWORK=off", "GOBIN=" + dir}, "install", "-ldflags="+strip, pkg+"@v"+version)
}

// goCommand runs the go command without cgo, so that what it builds runs in an empty image.
func goCommand(ctx context.Context, dir string, env []string, args ...string) error {
	cmd := interruptible(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "CGO_ENABLED=0"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s in %s: %w\n%s", strings.Join(args, " "), dir, err, output)
	}
	return nil
}

// interruptible returns a command that gets a few seconds to stop its own children when ctx ends.
func interruptible(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// digest names the files of dir and the settings they are built with, for use in a cache key.
func digest(dir, settings string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, settings)
	for _, entry := range entries {
		if entry.IsDir() || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "%s %d\n%s", entry.Name(), len(data), data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:4]), nil
}
