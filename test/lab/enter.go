package lab

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// The modes of the enter helper.
const (
	quietly      = "run"
	reportingPID = "start" // it writes the command's PID to file 3
)

const (
	// killRequest asks the helper to kill its command. SIGKILL would end only the helper.
	killRequest = syscall.SIGHUP
	// signalled plus N is the exit status of a command that died of signal N, as in a shell.
	signalled = 128
)

// enter runs a command on a host and exits with its status. It stays as the command's parent
// because only children join a PID namespace.
func enter(args []string) error {
	dir, mode, command := args[0], args[1], args[2:]
	const reportFD = 3
	if mode == reportingPID {
		syscall.CloseOnExec(reportFD)
	}
	if err := joinHost(dir); err != nil {
		return fmt.Errorf("enter host %s: %w", filepath.Base(dir), err)
	}

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, killRequest, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	if mode == reportingPID {
		fmt.Fprintln(os.NewFile(reportFD, "report"), cmd.Process.Pid)
	}
	go func() {
		for received := range signals {
			if received == killRequest {
				received = syscall.SIGKILL
			}
			_ = cmd.Process.Signal(received) // fails only if the command has ended
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		os.Exit(signalled + int(status.Signal()))
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// joinHost moves this process into the host's cgroups and this thread into its namespaces.
func joinHost(dir string) error {
	var record hostRecord
	if err := load(filepath.Join(dir, hostFile), &record); err != nil {
		return err
	}
	// All are opened first: the machine's /proc is out of sight after the first is entered.
	var namespaces []*os.File
	for _, kind := range []string{"mnt", "cgroup", "ipc", "net", "pid", "uts"} {
		namespace, err := record.Init.namespace(kind)
		if err != nil {
			return err
		}
		defer namespace.Close()
		namespaces = append(namespaces, namespace)
	}
	for _, group := range record.Cgroups {
		if err := joinCgroup(group.leaf()); err != nil {
			return err
		}
	}
	// A thread that shares its root directory with others may not change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, namespace := range namespaces {
		if err := unix.Setns(int(namespace.Fd()), 0); err != nil {
			return fmt.Errorf("setns %s: %w", namespace.Name(), err)
		}
	}
	return nil
}
