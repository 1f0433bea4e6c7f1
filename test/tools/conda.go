package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// errUnavailable means that a source does not offer a program, so the next should be tried.
// A source that offers it and fails is an error of its own: moving on would hide the cause.
var errUnavailable = errors.New("not available from this source")

// notPackaged matches how micromamba and conda say that the channel lacks a package or version.
var notPackaged = regexp.MustCompile(`does not exist \(perhaps|nothing provides requested|PackagesNotFound`)

// fromConda puts programs from conda-forge's packages of one version into dir.
// They are Go programs that need nothing else from the environment, so it is not kept.
func fromConda(ctx context.Context, dir, version string, packages, programs []string) (err error) {
	client, err := exec.LookPath("micromamba")
	if err != nil {
		if client, err = exec.LookPath("conda"); err != nil {
			return errUnavailable
		}
	}
	// Two clients that unpack the same package into their shared cache could spoil each other's files.
	unlock, err := files.Lock(ctx, filepath.Join(filepath.Dir(dir), "conda.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	prefix := filepath.Join(dir, "environment")
	defer func() { err = errors.Join(err, os.RemoveAll(prefix)) }()

	// Not --quiet, with which micromamba does not say why it failed.
	args := []string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	for _, name := range packages {
		args = append(args, name+"=="+version)
	}
	progress("installing %s %s from conda-forge", strings.Join(packages, " and "), version)
	if output, err := interruptible(ctx, client, args...).CombinedOutput(); err != nil {
		if notPackaged.Match(output) {
			progress("conda-forge does not have that version")
			return errUnavailable
		}
		return fmt.Errorf("%s %s: %w; check that it can reach conda-forge, or take it off PATH\n%s",
			client, strings.Join(args, " "), err, output)
	}
	for _, name := range programs {
		if err := files.Copy(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
