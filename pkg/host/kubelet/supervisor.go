package kubelet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// firstDelay is short because the kubelet exits on purpose at times, to bootstrap again.
	firstDelay = 200 * time.Millisecond
	// maxDelay keeps a broken kubelet from using a core, and still brings it back soon after a fix.
	maxDelay = 5 * time.Second
	// steadyAfter is how long a kubelet must run for its exit not to count as part of a crash loop.
	steadyAfter = 30 * time.Second
	// stopGrace is ample: a kubelet leaves its pods running and has nothing to flush.
	stopGrace = 10 * time.Second
	// outputGrace bounds the wait for a helper, such as a mount, that inherited the output pipe.
	outputGrace = time.Second
)

// Supervisor keeps at most one kubelet running. It is safe for concurrent use.
type Supervisor struct {
	log       *slog.Logger
	output    io.Writer
	stopGrace time.Duration
	wake      watch.Signal

	mu   sync.Mutex
	want *Process
	// restarts counts the calls of Restart.
	restarts int
	// current is the latest start, running or not. crashed is the last one of its kind to exit unasked.
	current, crashed *attempt
}

// attempt is one start of the kubelet. The Supervisor's mutex guards running and exit.
type attempt struct {
	process   *Process
	healthURL string
	started   time.Time
	restarts  int
	output    *tee
	running   bool
	exit      error
	// ended closes when the process has gone.
	ended chan struct{}
}

func (a *attempt) young() bool { return time.Since(a.started) < steadyAfter }

// NewSupervisor returns a Supervisor that copies all the kubelet prints to output.
func NewSupervisor(log *slog.Logger, output io.Writer) *Supervisor {
	return &Supervisor{log: log, output: output, stopGrace: stopGrace, wake: watch.NewSignal()}
}

// Set says which kubelet should run; nil means none. Only a new Path or Hash restarts it. Other
// changes wait for its next start.
func (s *Supervisor) Set(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(p)
}

// Restart replaces the kubelet that runs with another of the same kind.
func (s *Supervisor) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restarts++
	s.set(s.want)
}

func (s *Supervisor) set(p *Process) {
	if p != nil {
		p = &Process{Path: p.Path, Args: slices.Clone(p.Args), Hash: p.Hash, Server: p.Server, restarts: s.restarts}
	}
	s.want = p
	s.wake.Raise()
}

// Stop is Set(nil), and returns once no kubelet runs or ctx has ended.
func (s *Supervisor) Stop(ctx context.Context) {
	s.Set(nil)
	for {
		s.mu.Lock()
		a := s.current
		s.mu.Unlock()
		if a == nil {
			return
		}
		select {
		case <-a.ended:
		case <-ctx.Done():
		}
		s.mu.Lock()
		same := s.current == a
		s.mu.Unlock()
		if same || ctx.Err() != nil {
			return
		}
	}
}

// Age returns how long the kubelet has been running, if it is.
func (s *Supervisor) Age() (age time.Duration, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || !s.current.running {
		return 0, false
	}
	return time.Since(s.current.started), true
}

func (s *Supervisor) wanted() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.want
}

// Run supervises until ctx ends, then stops the kubelet and returns nil.
func (s *Supervisor) Run(ctx context.Context) error {
	// The kernel sends the parent-death signal when the thread that forked ends, not the process.
	// Holding the thread keeps any other goroutine from taking it and ending it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	delay := firstDelay
	for ctx.Err() == nil {
		p := s.wanted()
		if p == nil {
			select {
			case <-ctx.Done():
			case <-s.wake:
			}
			continue
		}
		a := s.begin(p)
		err := s.execute(ctx, a)
		s.end(a, err)
		if err == nil || !a.young() {
			delay = firstDelay
		}
		if err == nil {
			continue
		}
		s.log.Warn("the kubelet is not running", "error", err, "cause", a.output.cause(), "retry_in", delay)
		pause, cancel := context.WithTimeout(ctx, delay)
		s.await(pause, p, nil)
		cancel()
		if delay = min(2*delay, maxDelay); !p.same(s.wanted()) {
			delay = firstDelay
		}
	}
	return nil
}

func (s *Supervisor) begin(p *Process) *attempt {
	a := &attempt{process: p, healthURL: p.healthURL(), started: time.Now(), output: &tee{to: s.output}, ended: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.crashed != nil && s.crashed == s.current && p.same(s.crashed.process) {
		a.restarts = s.crashed.restarts + 1
	} else {
		s.crashed = nil
	}
	s.current = a
	return a
}

func (s *Supervisor) end(a *attempt, exit error) {
	defer close(a.ended)
	a.output.flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	a.running, a.exit = false, exit
	if exit != nil {
		s.crashed = a
	}
}

// execute runs the kubelet once. It returns nil if the kubelet stopped because it was told to.
func (s *Supervisor) execute(ctx context.Context, a *attempt) error {
	p := a.process
	dropped, err := p.dropStaleKubeconfig()
	if err != nil {
		return err
	}
	if dropped {
		s.log.Info("removed the kubelet's kubeconfig, which named another server", "server", p.Server)
	}
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = environment(), a.output, a.output, outputGrace
	// A kubelet that outlived us would hold the ports against the next one. In a group of its own,
	// it does not take a terminal's Ctrl-C for a crash.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.mu.Lock()
	a.running = true
	s.mu.Unlock()
	s.log.Info("started the kubelet", "path", p.Path, "pid", cmd.Process.Pid)

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// ProcessState says how it ended.
		_ = cmd.Wait()
	}()
	if s.await(ctx, p, exited) {
		return errors.New(cmd.ProcessState.String())
	}

	s.mu.Lock()
	a.running = false
	s.mu.Unlock()
	s.log.Info("stopping the kubelet", "pid", cmd.Process.Pid)
	// A signal fails only if the process has already gone.
	_ = cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(s.stopGrace):
		s.log.Warn("killing the kubelet, which did not stop", "waited", s.stopGrace)
		_ = cmd.Process.Kill()
		<-exited
	}
	return nil
}

// await returns true when done closes, and false when ctx ends or p is no longer wanted.
func (s *Supervisor) await(ctx context.Context, p *Process, done <-chan struct{}) bool {
	for p.same(s.wanted()) {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case <-s.wake:
		}
	}
	return false
}
