package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// stopTimeout is what systemd gives a service between SIGTERM and SIGKILL.
const stopTimeout = 90 * time.Second

// systemPath is where programs of the machine's /usr are found, on it and on hosts.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (h *Host) environment() []string {
	var path []string
	for _, programs := range h.lab.record.Programs {
		path = append(path, programs.onHost())
	}
	return []string{"PATH=" + strings.Join(append(path, systemPath), ":"), "HOME=/root"}
}

// Command returns a command that runs as root in the host's namespaces and cgroups, in its "/".
// Append to Env to add variables. The end of ctx kills it.
//
// The Cmd's process is a helper that passes on SIGINT, SIGTERM, SIGQUIT and the exit status, which
// is 128+N after signal N. For other signals, use Start.
func (h *Host) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return h.command(ctx, quietly, name, args)
}

func (h *Host) command(ctx context.Context, mode, name string, args []string) *exec.Cmd {
	cmd := helperCommand(ctx, enterHelper, append([]string{h.dir, mode, name}, args...)...)
	cmd.Env = h.environment()
	cmd.Cancel = func() error { return cmd.Process.Signal(killRequest) }
	// A killed command's children may hold its output open.
	cmd.WaitDelay = 5 * time.Second
	if _, err := h.init(); err != nil {
		cmd.Err = err
	}
	return cmd
}

// Run runs a command on the host and returns its stdout. An error wraps *exec.ExitError and has
// its stderr, but not its arguments, which may be secret.
func (h *Host) Run(ctx context.Context, name string, args ...string) (stdout string, err error) {
	var out, stderr strings.Builder
	cmd := h.Command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &out, &stderr
	if err := cmd.Run(); err != nil {
		cause := errors.Join(err, context.Cause(ctx))
		return out.String(), fmt.Errorf("%s on %s: %w\n%s", name, h.Name, cause, strings.TrimSpace(stderr.String()))
	}
	return out.String(), nil
}

// A Process is a daemon on a host.
type Process struct {
	process *os.Process
	done    chan struct{}
	err     error
}

// Start starts a daemon that appends its output to the host's /var/log/logName.log. It runs until
// it is stopped or the host loses power, and nothing restarts it.
func (h *Host) Start(logName, name string, args ...string) (*Process, error) {
	report, reportWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer report.Close()
	cmd := h.command(context.Background(), reportingPID, name, args)
	cmd.ExtraFiles = []*os.File{reportWriter}
	log := filepath.Join(h.Disk(), "var/log", logName+".log")
	err = startDetached(cmd, log, 0)
	reportWriter.Close()
	if err != nil {
		return nil, fmt.Errorf("start %s on %s: %w", name, h.Name, err)
	}
	var pid int
	if _, err := fmt.Fscan(report, &pid); err != nil {
		return nil, fmt.Errorf("start %s on %s: %w\n%s", name, h.Name, cmd.Wait(), tail(log))
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return nil, err
	}
	p := &Process{process: process, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); err != nil {
			p.err = fmt.Errorf("%s on %s: %w\n%s", name, h.Name, err, tail(log))
		}
	}()
	return p, nil
}

// Signal sends a signal to the daemon alone, not to its children.
func (p *Process) Signal(signal os.Signal) error { return p.process.Signal(signal) }

// Wait waits for the daemon to end. Unless it exited with 0, the error wraps *exec.ExitError and
// has the end of its log.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Done is closed when the daemon has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill sends SIGKILL and waits. It is no error if the daemon had ended.
func (p *Process) Kill() error {
	if err := p.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return nil
}

// Stop sends SIGTERM and waits. Like Wait it reports a failure, but dying of SIGTERM is none.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		return errors.Join(fmt.Errorf("still running %s after SIGTERM, so it was killed", stopTimeout), p.Kill(), p.Wait())
	}
	if exit, ok := errors.AsType[*exec.ExitError](p.err); ok && exit.ExitCode() == signalled+int(syscall.SIGTERM) {
		return nil
	}
	return p.err
}
