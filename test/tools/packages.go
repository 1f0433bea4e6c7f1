package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// unpacked returns a directory with the files of Debian packages and of all that they depend on. They come from the machine's own
// apt sources. Nothing is installed, and apt's state is kept apart from the machine's, so this needs no root.
func unpacked(ctx context.Context, packages ...string) (root string, err error) {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", fmt.Errorf("the packages %s come from apt-get, which is not on PATH; use a Debian machine", strings.Join(packages, ", "))
	}
	release, err := os.ReadFile("/etc/os-release")
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Append(release, runtime.GOARCH, packages))
	return cached(ctx, fmt.Sprintf("packages-%x", sum[:4]), func(dir string) (err error) {
		state := filepath.Join(dir, "apt")
		defer func() { err = errors.Join(err, os.RemoveAll(state)) }()
		if err := errors.Join(os.MkdirAll(state+"/lists/partial", 0o755), os.MkdirAll(state+"/archives/partial", 0o755)); err != nil {
			return err
		}
		// With an empty status, apt takes nothing to be installed.
		apt := []string{
			"apt-get", "-qq", "-o", "Dir::State::status=" + os.DevNull, "-o", "Dir::State::lists=" + state + "/lists",
			"-o", "Dir::Cache=" + state, "-o", "Debug::NoLocking=true", "-o", "APT::Install-Recommends=false",
		}
		if err := run(ctx, slices.Concat(apt, []string{"update"})...); err != nil {
			return err
		}
		if err := run(ctx, slices.Concat(apt, []string{"install", "--yes", "--download-only"}, packages)...); err != nil {
			return err
		}
		archives, err := os.ReadDir(state + "/archives")
		if err != nil {
			return err
		}
		for _, archive := range archives {
			if filepath.Ext(archive.Name()) != ".deb" {
				continue
			}
			if err := run(ctx, "dpkg-deb", "--extract", filepath.Join(state, "archives", archive.Name()), dir); err != nil {
				return err
			}
		}
		return nil
	})
}

func run(ctx context.Context, command ...string) error {
	if output, err := interruptible(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return nil
}
