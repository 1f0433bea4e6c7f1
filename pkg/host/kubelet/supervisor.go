package kubelet

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/detached"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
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
	// dir is empty if the kubelet is to die with us.
	dir detached.Dir
	// adopted is the kubelet that ran before us, until Run takes it up.
	adopted     *detached.Kubelet
	healthLimit patience.Limit
	// beforeStart is a pointer, since a released type must stay comparable.
	beforeStart *func(args, lastExit []string)

	mu   sync.Mutex
	want *Process
	// undecided is true from an adoption to the first Set. Until then, any kubelet will do.
	undecided bool
	// restarts counts the calls of Restart.
	restarts int
	// current is the latest start, running or not. crashed is the last one of its kind to exit unasked.
	current, crashed *attempt
}

// attempt is one start of the kubelet. The Supervisor's mutex guards running, pid, attached and exit.
type attempt struct {
	process   *Process
	healthURL string
	started   time.Time
	restarts  int
	output    *tee
	running   bool
	pid       int
	// attached is true if it dies with us.
	attached bool
	exit     error
	// ended closes when the process has gone, or has been left to itself.
	ended chan struct{}
}

func (a *attempt) young() bool { return time.Since(a.started) < steadyAfter }

// NewSupervisor returns a Supervisor that copies all the kubelet prints to output. Its kubelet ends with it.
func NewSupervisor(log *slog.Logger, output io.Writer) *Supervisor {
	return &Supervisor{log: log, output: output, stopGrace: stopGrace, wake: watch.NewSignal()}
}

// BeforeStart has Run call a function before each start, while no kubelet runs. lastExit holds the last errors
// of the kubelet before, if that was of the same kind and failed. It must be called before Run.
func (s *Supervisor) BeforeStart(prepare func(args, lastExit []string)) { s.beforeStart = &prepare }

// Set says which kubelet should run; nil means none. Only a new Path or Hash restarts it. Other
// changes wait for its next start.
func (s *Supervisor) Set(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.undecided = false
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

// Age returns how long the kubelet has been running, if it is. That includes its time before an adoption.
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

// keeps reports whether a kubelet started as p may go on running.
func (s *Supervisor) keeps(p *Process) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.undecided || p.same(s.want)
}

// Run supervises until ctx ends, then stops the kubelet unless it is detached, and returns nil.
func (s *Supervisor) Run(ctx context.Context) error {
	// The kernel sends the parent-death signal when the thread that forked ends, not the process.
	// Holding the thread keeps any other goroutine from taking it and ending it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if s.adopted != nil {
		a := s.current
		err := s.follow(ctx, a, s.resume(a))
		s.adopted = nil
		if s.end(a, err); err != nil {
			s.log.Warn("the kubelet is not running", "error", err, "cause", a.output.cause())
		}
	}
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

func (s *Supervisor) newAttempt(p *Process, healthURL string, started time.Time) *attempt {
	return &attempt{process: p, healthURL: healthURL, started: started, output: &tee{to: s.output}, ended: make(chan struct{})}
}

func (s *Supervisor) begin(p *Process) *attempt {
	a := s.newAttempt(p, p.healthURL(), time.Now())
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

// execute runs the kubelet once. It returns nil if the kubelet stopped because it was told to, or was left running.
func (s *Supervisor) execute(ctx context.Context, a *attempt) error {
	p := a.process
	dropped, err := p.dropStaleKubeconfig()
	if err != nil {
		return err
	}
	if dropped {
		s.log.Info("removed the kubelet's kubeconfig, which named another server", "server", p.Server)
	}
	if s.beforeStart != nil {
		var lastExit []string
		// Only Run writes it.
		if s.crashed != nil {
			lastExit = s.crashed.output.failures()
		}
		(*s.beforeStart)(p.Args, lastExit)
	}
	k, err := s.start(a)
	if err != nil {
		return err
	}
	s.mu.Lock()
	a.running, a.attached = true, !k.detached
	s.mu.Unlock()
	s.log.Info("started the kubelet", "path", p.Path, "pid", k.process.Pid)
	return s.follow(ctx, a, k)
}

// start prefers a kubelet that dies with us to none.
func (s *Supervisor) start(a *attempt) (*instance, error) {
	if s.dir == "" {
		return startAttached(a.process, a.output)
	}
	k, detachErr := s.startDetached(a)
	if detachErr == nil {
		return k, nil
	}
	k, err := startAttached(a.process, a.output)
	if err == nil {
		s.log.Warn("this kubelet will stop when nodelet does", "cause", detachErr, "fix", "make "+string(s.dir)+" writable")
	}
	return k, err
}

// follow returns how a kubelet failed, or else stops it or leaves it, as the Supervisor is told.
func (s *Supervisor) follow(ctx context.Context, a *attempt, k *instance) error {
	s.mu.Lock()
	a.pid = k.process.Pid
	s.mu.Unlock()
	if s.await(ctx, a.process, k.exited) {
		k.release(outputGrace)
		return k.exit
	}
	if k.detached && s.keeps(a.process) && ctx.Err() != nil {
		k.release(0)
		return nil
	}
	s.mu.Lock()
	a.running = false
	s.mu.Unlock()
	defer k.release(outputGrace)
	return k.stop(context.WithoutCancel(ctx), s.log, s.stopGrace)
}

// await returns true when done closes, and false when ctx ends or p is no longer wanted.
func (s *Supervisor) await(ctx context.Context, p *Process, done <-chan struct{}) bool {
	for s.keeps(p) {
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
