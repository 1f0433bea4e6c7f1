package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/detached"
)

// Only a process's parent learns how it ended.
var errExitUnknown = errors.New("exit status unknown: an earlier nodelet started it")

// NewDetachedSupervisor returns a Supervisor whose kubelet outlives it, and that adopts the one that
// the last such Supervisor left on the host at root. That kubelet runs on until Set asks for another
// Path or Hash, or for none, or the file at its Path has been replaced. A host may have one at a time.
func NewDetachedSupervisor(log *slog.Logger, output io.Writer, root string) *Supervisor {
	s := NewSupervisor(log, output)
	s.dir = detached.Beneath(root)
	found, err := s.dir.Find()
	if err != nil {
		log.Warn("cannot tell whether a kubelet is running already", "cause", err)
	}
	if found != nil {
		p := &Process{Path: found.Path, Hash: found.Hash, outdated: found.Binary != describeBinary(found.Path)}
		s.current = s.newAttempt(p, found.HealthURL, found.Started)
		s.current.running, s.adopted, s.undecided = true, found, true
		log.Info("adopted the kubelet", "path", found.Path, "pid", found.Process.Pid, "age", time.Since(found.Started).Round(time.Second))
	}
	return s
}

// StopDetached stops the kubelet that a detached Supervisor left on the host at root, and reports
// whether one ran. No Supervisor of that host may be running.
func StopDetached(ctx context.Context, log *slog.Logger, root string) (stopped bool, err error) {
	found, err := detached.Beneath(root).Find()
	if found == nil {
		return false, err
	}
	k := watchOrphan(found)
	defer k.release(0)
	if err := k.stop(ctx, log, stopGrace); err != nil {
		return false, fmt.Errorf("stop the kubelet, process %d: %w", found.Process.Pid, err)
	}
	return true, nil
}

// Tail returns up to limit bytes of what the host's detached kubelets have printed last, under any
// Supervisor or none. It returns nil if the kubelet is not detached.
func (s *Supervisor) Tail(limit int) []byte {
	s.mu.Lock()
	attached := s.dir == "" || s.current != nil && s.current.attached
	s.mu.Unlock()
	if attached {
		return nil
	}
	return s.dir.Tail(limit)
}

// describeBinary returns a text that changes when a program is replaced.
func describeBinary(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d bytes of %s", info.Size(), info.ModTime().UTC().Format(time.RFC3339Nano))
}

func (s *Supervisor) startDetached(a *attempt) (*instance, error) {
	p := a.process
	cmd := p.command()
	output, err := s.dir.Start(cmd, detached.Origin{Path: p.Path, Binary: describeBinary(p.Path), Hash: p.Hash, HealthURL: a.healthURL})
	if err != nil {
		return nil, err
	}
	k := watchChild(cmd)
	k.detached, k.release = true, output.CopyTo(a.output)
	return k, nil
}

// resume watches the adopted kubelet, and reads its output.
func (s *Supervisor) resume(a *attempt) *instance {
	k := watchOrphan(s.adopted)
	output, history, err := s.dir.Resume()
	if err != nil {
		s.log.Warn("cannot read the kubelet's output until it restarts", "cause", err)
		return k
	}
	a.output.remember(history)
	unwatch, finish := k.release, output.CopyTo(a.output)
	k.release = func(grace time.Duration) {
		unwatch(grace)
		finish(grace)
	}
	return k
}

func watchOrphan(found *detached.Kubelet) *instance {
	ctx, cancel := context.WithCancel(context.Background())
	k := &instance{process: found.Process, detached: true, exited: make(chan struct{}), exit: errExitUnknown}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if found.Wait(ctx) {
			close(k.exited)
		}
	}()
	k.release = func(time.Duration) {
		cancel()
		<-done
	}
	return k
}
