package tools

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// releasedCommit is the latest release, with which this checkout must stay compatible.
const releasedCommit = "83e866c6f85d00d7b5bb7537037d68478c273003"

const productModule = "github.com/eyewall-k8s/eyewall"

// ReleasedVersion returns the short name of that commit, which the programs of Released report as their version.
func ReleasedVersion() string { return releasedCommit[:7] }

// Released returns a directory that holds the three programs of the latest release.
func Released(ctx context.Context) (binDir string, err error) {
	return fromRelease(ctx, "programs-"+runtime.GOARCH, func(source, dir string) error {
		stamp := " -X " + productModule + "/pkg/version.release=" + ReleasedVersion()
		return goCommand(ctx, source, []string{"GOWORK=off"}, "build", "-buildvcs=false", "-ldflags="+strip+stamp, "-o", dir, "./cmd/...")
	})
}

// ReleasedAPI returns the path of a file with the exported names of the latest release, for apidiff -m.
func ReleasedAPI(ctx context.Context) (string, error) {
	const file = "exports"
	dir, err := fromRelease(ctx, "api-"+runtime.GOOS+"-v"+apidiffVersion, func(source, dir string) error {
		apidiff, err := Apidiff(ctx)
		if err != nil {
			return err
		}
		cmd := interruptible(ctx, apidiff, "-m", "-w", filepath.Join(dir, file), productModule)
		cmd.Dir = source
		cmd.Env = append(cmd.Environ(), "GOWORK=off", "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("apidiff in %s: %w\n%s", source, err, output)
		}
		return nil
	})
	return filepath.Join(dir, file), err
}

// ReleasedSDKUser returns the path of test/e2e/release/testdata/sdkuser, built in a module of its own on the SDK of the latest release.
func ReleasedSDKUser(ctx context.Context) (string, error) {
	const name = "sdkuser"
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	program := filepath.Join(root, "test", "e2e", "release", "testdata", name)
	sum, err := digest(program, "")
	if err != nil {
		return "", err
	}
	dir, err := fromRelease(ctx, name+"-"+sum, func(source, dir string) error {
		// With the release's requirements and sums, it gets the libraries that the release had.
		err := errors.Join(
			os.CopyFS(dir, os.DirFS(program)),
			files.Copy(filepath.Join(source, "go.mod"), filepath.Join(dir, "go.mod")),
			files.Copy(filepath.Join(source, "go.sum"), filepath.Join(dir, "go.sum")),
		)
		if err != nil {
			return err
		}
		alone := []string{"GOWORK=off"}
		err = goCommand(ctx, dir, alone, "mod", "edit",
			"-module=example.org/"+name, "-require="+productModule+"@v0.0.0", "-replace="+productModule+"="+source)
		if err != nil {
			return err
		}
		return goCommand(ctx, dir, alone, "build", "-buildvcs=false", "-ldflags="+strip, "-o", name, ".")
	})
	return filepath.Join(dir, name), err
}

// fromRelease is cached for an entry that is made from the source of the latest release.
func fromRelease(ctx context.Context, what string, fill func(source, dir string) error) (string, error) {
	prefix := "eyewall-" + ReleasedVersion() + "-"
	return cached(ctx, prefix+what, func(dir string) error {
		root, err := Checkout()
		if err != nil {
			return err
		}
		source, err := cached(ctx, prefix+"source", func(dir string) error { return export(ctx, root, releasedCommit, dir) })
		if err != nil {
			return err
		}
		return fill(source, dir)
	})
}

// export writes the files of a repository's commit into dir.
func export(ctx context.Context, repository, commit, dir string) error {
	var stderr strings.Builder
	cmd := interruptible(ctx, "git", "-C", repository, "archive", "--format=zip", commit)
	cmd.Stderr = &stderr
	data, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("read the released commit %s from git: %w\n%s"+
			"This needs git and a clone with the full history; in a shallow one, run: git fetch --unshallow", commit, err, stderr.String())
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, archive)
}
