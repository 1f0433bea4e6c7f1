package kubelet

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// parentRole makes the test binary a Supervisor: a detached one, if its value is a root directory.
const parentRole = "EYEWALL_TEST_SUPERVISOR"

func TestMain(m *testing.M) {
	if os.Getenv(parentRole) == "" {
		os.Exit(m.Run())
	}
	s := NewSupervisor(slog.New(slog.DiscardHandler), os.Stdout)
	if root := os.Getenv(parentRole); filepath.IsAbs(root) {
		s = NewDetachedSupervisor(slog.New(slog.DiscardHandler), os.Stdout, root)
	}
	s.Set(shell("h", idle))
	panic(s.Run(context.Background()))
}

// idle announces its process ID and arguments, then waits.
const idle = `echo $$ "$@"; exec sleep 600`

// shell is a real child process that takes the kubelet's flags.
func shell(hash, script string, args ...string) *Process {
	return &Process{Path: "/bin/sh", Hash: hash, Args: append([]string{"-c", script, "kubelet", "--healthz-port=0"}, args...)}
}

type supervised struct {
	*Supervisor
	t     *testing.T
	lines *bufio.Reader
	stop  func()
}

// supervise runs a detached Supervisor on a new host.
func supervise(t *testing.T) supervised { return superviseAt(t, hostRoot(t), time.Minute) }

// superviseAt runs a detached Supervisor, or one that is not if root is empty.
func superviseAt(t *testing.T, root string, grace time.Duration) supervised {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	s := NewSupervisor(slog.New(slog.DiscardHandler), w)
	if root != "" {
		s = NewDetachedSupervisor(slog.New(slog.DiscardHandler), w, root)
	}
	s.stopGrace = grace
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := s.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	stop := func() { cancel(); wg.Wait() }
	t.Cleanup(func() { stop(); r.Close(); w.Close() })
	return supervised{Supervisor: s, t: t, lines: bufio.NewReader(r), stop: stop}
}

// started reads the next announcement.
func started(t *testing.T, lines *bufio.Reader) (pid int, rest string) {
	t.Helper()
	line, err := lines.ReadString('\n')
	first, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	if pid, _ = strconv.Atoi(first); pid <= 0 {
		t.Fatalf("read %q, %v", line, err)
	}
	return pid, rest
}

// withPatience also serves in a cleanup, when the test's context has ended.
func withPatience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for poll := time.Tick(5 * time.Millisecond); !ok(); {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("never saw %s", what)
		}
	}
}

func (s supervised) reaches(hash, what string, ok func(Health) bool) (h Health) {
	s.t.Helper()
	eventually(s.t, what, func() bool { h = s.Health(s.t.Context(), hash); return ok(h) })
	return h
}

func healthy(h Health) bool { return h.Healthy }

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestOnlyANewHashRestarts(t *testing.T) {
	s := supervise(t)
	s.Set(shell("a", idle, "--one"))
	first, _ := started(t, s.lines)
	s.reaches("a", "health", healthy)
	if h := s.Health(t.Context(), "b"); h.Healthy {
		t.Error("the old process counted for a new hash")
	}

	// If these arguments caused a restart, it would be the next announcement and count as no crash.
	s.Set(shell("a", idle, "--two"))
	s.reaches("a", "health", healthy)
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	second, args := started(t, s.lines)
	if h := s.reaches("a", "health", healthy); h.Restarts != 1 || !strings.HasSuffix(args, "--two") {
		t.Errorf("after a crash: %+v, arguments %q", h, args)
	}

	s.Set(shell("b", idle))
	third, _ := started(t, s.lines)
	if h := s.reaches("b", "health", healthy); h.Restarts != 0 || alive(second) {
		t.Errorf("after a change: %+v, old process alive: %v", h, alive(second))
	}

	s.Set(nil)
	eventually(t, "the process end", func() bool { return !alive(third) })
}

func TestACrashLoopIsExplained(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	s := supervise(t)
	s.Set(shell("a", `echo "Error: unknown flag: --nope" >&2; for i in $(seq 50); do echo "  --flag"; done; exit 3`,
		"--healthz-port", portOf(server)))
	h := s.reaches("a", "two restarts", func(h Health) bool { return h.Restarts >= 2 })
	if h.Healthy || h.Message != "the kubelet failed (exit status 3): Error: unknown flag: --nope" || len(h.Log) != 1 {
		t.Errorf("got %+v", h)
	}
	s.Set(&Process{Path: t.TempDir() + "/missing", Hash: "b"})
	s.reaches("b", "the missing binary", func(h Health) bool { return strings.Contains(h.Message, "no such file") })
}

func portOf(server *httptest.Server) string {
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestHealthAsksTheConfiguredPort(t *testing.T) {
	var well atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !well.Load() {
			http.Error(w, "[-]syncloop failed", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	config := put(t, t.TempDir()+"/kubelet.yaml", "healthzPort: "+portOf(server))
	s := supervise(t)
	s.Set(&Process{Path: "/bin/sh", Hash: "a", Args: []string{"-c", idle, "kubelet", "--config=" + config}})
	s.reaches("a", "the failed check", func(h Health) bool { return !h.Healthy && strings.Contains(h.Message, "syncloop failed") })
	well.Store(true)
	s.reaches("a", "health", healthy)
}

func TestAKubeconfigForAnotherServerIsDropped(t *testing.T) {
	path := put(t, t.TempDir()+"/kubeconfig", "clusters:\n- cluster: {server: 'https://old.test'}\n")
	s := supervise(t)
	for _, server := range []string{"https://old.test", "https://new.test"} {
		p := shell(server, idle, "--kubeconfig="+path)
		p.Server = server
		s.Set(p)
		started(t, s.lines)
		if _, err := os.Stat(path); (err == nil) != (server == "https://old.test") {
			t.Errorf("for %s: %v", server, err)
		}
	}
}

func TestProxyVariablesDoNotReachTheKubelet(t *testing.T) {
	for _, name := range []string{"HTTPS_PROXY", "http_proxy", "NOTIFY_SOCKET", "KEPT"} {
		t.Setenv(name, name)
	}
	s := supervise(t)
	s.Set(shell("a", `echo $$ $HTTPS_PROXY $http_proxy $NOTIFY_SOCKET $KEPT; exec sleep 600`))
	if _, got := started(t, s.lines); got != "KEPT" {
		t.Errorf("it saw %q", got)
	}
}

func TestStoppingAsksFirstAndThenKills(t *testing.T) {
	s := superviseAt(t, "", time.Minute)
	s.Set(shell("a", `trap 'echo $$ asked; exit' TERM; echo $$; `+takeSignals))
	started(t, s.lines)
	s.stop()
	if _, got := started(t, s.lines); got != "asked" {
		t.Errorf("it said %q", got)
	}

	s = superviseAt(t, "", time.Millisecond)
	s.Set(shell("a", `trap '' TERM; `+idle))
	pid, _ := started(t, s.lines)
	if s.stop(); alive(pid) {
		t.Error("Run left a process that ignores TERM")
	}

	root := hostRoot(t)
	pid = leave(t, root, shell("a", `trap '' TERM; `+idle))
	if superviseAt(t, root, time.Millisecond).Stop(withPatience(t)); alive(pid) {
		t.Error("Stop left an adopted process that ignores TERM")
	}
}

func TestAKubeletThatIsNotDetachedDiesWithItsParent(t *testing.T) {
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = append(os.Environ(), parentRole+"=1")
	out, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	pid, _ := started(t, bufio.NewReader(out))
	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, out)
	_ = parent.Wait()
	eventually(t, "the orphan end", func() bool { return !alive(pid) })
}
