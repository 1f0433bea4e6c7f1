package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// The lab's helper processes are the calling program started again under one of these names, so
// there is nothing to install and they cannot be out of step with this package.
const (
	keeperHelper = "eyewall-lab-keeper"
	bootHelper   = "eyewall-lab-init"
	enterHelper  = "eyewall-lab-enter"
)

// helperFailed is the exit status of a helper that could not do its job, as with env and chroot.
const helperFailed = 125

func init() {
	helper := map[string]func(args []string) error{
		keeperHelper: keep,
		bootHelper:   boot,
		enterHelper:  enter,
	}[os.Args[0]]
	if helper == nil {
		return
	}
	// Namespaces belong to threads, and /proc/PID/ns shows those of the main one.
	runtime.LockOSThread()
	syscall.Umask(0o022)
	if err := helper(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(helperFailed)
	}
	os.Exit(0)
}

func helperCommand(ctx context.Context, helper string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = helper
	return cmd
}

// startDetached starts cmd in a session of its own, where the terminal's Ctrl-C does not reach it,
// with its output appended to the file at log.
func startDetached(cmd *exec.Cmd, log string, namespaces uintptr) error {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd.Dir = "/"
	cmd.Stdout, cmd.Stderr = file, file
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: namespaces}
	err = cmd.Start()
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("make namespaces: %w; the lab needs CAP_SYS_ADMIN, so a container must be privileged", err)
	}
	return err
}

// startLeashed is startDetached for a helper that holds namespaces. The helper's stdin is the
// returned pipe, by whose closing it learns that this process has ended.
func startLeashed(cmd *exec.Cmd, log string, namespaces uintptr) (processID, *os.File, error) {
	stdin, leash, err := os.Pipe()
	if err != nil {
		return processID{}, nil, err
	}
	defer stdin.Close()
	cmd.Stdin = stdin
	if err := startDetached(cmd, log, namespaces); err != nil {
		leash.Close()
		return processID{}, nil, err
	}
	id, err := identify(cmd.Process.Pid)
	// This only reaps. Nobody waits for it, since the helper may outlive this process.
	go func() { _ = cmd.Wait() }()
	if err != nil {
		leash.Close()
		return processID{}, nil, err
	}
	return id, leash, nil
}
