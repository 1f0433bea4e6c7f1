// Package vm boots Debian guests in QEMU, on a network with no way out. It needs root, on Debian or Ubuntu for amd64. It uses KVM
// if it can, and otherwise emulates.
//
// A test first calls Prepare, which may download, and then Isolate, which starts the test program again as process 1 of new network
// and PID namespaces. Servers and guests are made there. The kernel ends them all when either process ends, by whatever means, and
// a guest's writes go to a file that has no name. So only a small folder of logs can be left behind.
package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// dirVariable names the run's folder to the isolated process, and tells it that it is that process.
	dirVariable = "EYEWALL_VM_ISOLATED"
	// processLink leads from the run's folder to that process's place in /proc.
	processLink = "process"
)

// Isolated returns the run's folder, if Isolate or Attach started this process.
func Isolated() (dir string, ok bool) { return os.LookupEnv(dirVariable) }

// Isolate runs this program again in new namespaces, with a new folder for the run, and returns its exit status. The folder
// stays if that is not 0.
func Isolate(ctx context.Context) (int, error) {
	dir, err := os.MkdirTemp("", "eyewall-vm-")
	if err != nil {
		return 0, err
	}
	// The user who ran sudo reads the logs.
	if err := os.Chmod(dir, 0o755); err != nil {
		return 0, err
	}
	progress("consoles, journals and other logs are in %s, which stays if the run fails", dir)
	status, err := again(ctx, dir, syscall.CLONE_NEWNET)
	if status == 0 && err == nil {
		return 0, os.RemoveAll(dir)
	}
	return status, err
}

// Attach runs this program again in the network of a run that is still going, and returns its exit status.
func Attach(ctx context.Context, dir string) (int, error) {
	dir = filepath.Clean(dir)
	// The ID may by now belong to another process, which is on the machine's own network.
	environment, _ := os.ReadFile(filepath.Join(dir, processLink, "environ"))
	if !slices.Contains(strings.Split(string(environment), "\x00"), dirVariable+"="+dir) {
		return 0, fmt.Errorf("no guests are running for %s; give the whole path that their run printed", dir)
	}
	return again(ctx, dir, 0, "nsenter", "--net="+filepath.Join(dir, processLink, "ns/net"))
}

func again(ctx context.Context, dir string, namespaces uintptr, wrapper ...string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	args := append(append(wrapper, self), os.Args[1:]...)
	cmd, release := confined(ctx, namespaces, args[0], args[1:]...)
	defer release()
	cmd.Env = append(os.Environ(), dirVariable+"="+dir)
	// Every address is on the bridge.
	cmd.Env = append(cmd.Env, "NO_PROXY=*", "no_proxy=*")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}
