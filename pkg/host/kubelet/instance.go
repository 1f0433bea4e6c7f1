package kubelet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// instance is a kubelet's process, whoever started it.
type instance struct {
	process *os.Process
	// detached is true if it can go on without us.
	detached bool
	// exited closes when it has gone, and exit then says how.
	exited chan struct{}
	exit   error
	// release stops watching it, after up to grace for the rest of its output.
	release func(grace time.Duration)
}

func (p *Process) command() *exec.Cmd {
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = environment()
	return cmd
}

// startAttached starts a kubelet that dies with the calling thread.
func startAttached(p *Process, output io.Writer) (*instance, error) {
	cmd := p.command()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, outputGrace
	// With no record of it, a kubelet that outlived us would hold the ports against the next one.
	// In a group of its own, it does not take a terminal's Ctrl-C for a crash.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return watchChild(cmd), nil
}

func watchChild(cmd *exec.Cmd) *instance {
	k := &instance{process: cmd.Process, exited: make(chan struct{}), release: func(time.Duration) {}}
	go func() {
		defer close(k.exited)
		// ProcessState says how it ended.
		_ = cmd.Wait()
		k.exit = errors.New(cmd.ProcessState.String())
	}()
	return k
}

// stop asks, and kills after grace. It returns once the process has gone or ctx has ended.
func (k *instance) stop(ctx context.Context, log *slog.Logger, grace time.Duration) error {
	log.Info("stopping the kubelet", "pid", k.process.Pid)
	signal, patience := syscall.SIGTERM, time.After(grace)
	for {
		if err := k.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		select {
		case <-k.exited:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-patience:
			log.Warn("killing the kubelet, which did not stop", "waited", grace)
			signal = syscall.SIGKILL
		}
	}
}
