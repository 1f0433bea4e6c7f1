package vm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// missingPackages returns the Debian packages whose files this package uses, or puts in an image, and the machine lacks.
func missingPackages() []string {
	var missing []string
	for program, name := range map[string]string{
		qemu: "qemu-system-x86", "mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "dpkg-scanpackages": "dpkg-dev",
		"genisoimage": "genisoimage", "dnsmasq": "dnsmasq-base", "nsenter": "util-linux", "ipset": "ipset",
	} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, name)
		}
	}
	for file, name := range map[string]string{
		"/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring", slowClock: "libfaketime",
	} {
		if _, err := os.Stat(file); err != nil {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return missing
}

func installPackages() error {
	missing := missingPackages()
	if len(missing) == 0 {
		return nil
	}
	names := strings.Join(missing, ", ")
	progress("installing %s with apt-get", names)
	for _, args := range [][]string{{"update", "-qq"}, append([]string{"install", "-y", "-qq", "--no-install-recommends"}, missing...)} {
		// No context: a package manager that is killed halfway leaves its database broken.
		cmd := exec.Command("apt-get", args...)
		cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if err := run(cmd); err != nil {
			return fmt.Errorf("install %s yourself and try again: %w", names, err)
		}
	}
	return nil
}

// run runs a command whose output matters only if it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// confined returns a command that is process 1 of a PID namespace, with mounts of its own. The kernel kills it when the calling
// thread ends, and with it all that it started. The caller must call release, on the same goroutine, once the command has ended.
func confined(ctx context.Context, namespaces uintptr, program string, args ...string) (cmd *exec.Cmd, release func()) {
	runtime.LockOSThread()
	cmd = exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | namespaces, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
	return cmd, runtime.UnlockOSThread
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "vm: "+format+"\n", args...)
}
