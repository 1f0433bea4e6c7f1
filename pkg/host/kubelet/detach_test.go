package kubelet

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	recordPath = "run/eyewall-nodelet/kubelet.json"
	// takeSignals lets a shell run its traps. It ends with the test binary, even if that is killed.
	takeSignals = `while [ -d /proc/$PPID ]; do sleep 0.05; done`
)

// hostRoot returns a root whose kubelet is stopped when the test ends.
func hostRoot(t *testing.T) string {
	root := t.TempDir()
	t.Cleanup(func() {
		if _, err := StopDetached(withPatience(t), slog.New(slog.DiscardHandler), root); err != nil {
			t.Error(err)
		}
		// The relay may write its last lines into the directory that is about to be removed.
		eventually(t, "the relay end", func() bool { return relayOf(root) == 0 })
	})
	return root
}

func relayOf(root string) (pid int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if command, _ := os.ReadFile(path); bytes.HasPrefix(command, []byte("kubelet-log\x00"+root+"/")) {
			_, _ = fmt.Sscanf(path, "/proc/%d/", &pid)
		}
	}
	return pid
}

// leave starts p under a Supervisor that then ends, and returns its process ID.
func leave(t *testing.T, root string, p *Process) int {
	t.Helper()
	s := superviseAt(t, root, time.Minute)
	s.Set(p)
	pid, _ := started(t, s.lines)
	if s.stop(); !alive(pid) {
		t.Fatal("the kubelet ended with its Supervisor")
	}
	return pid
}

func send(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func TestAKubeletOutlivesAKilledParentAndIsSupervisedAgain(t *testing.T) {
	root := hostRoot(t)
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env, parent.SysProcAttr = append(os.Environ(), parentRole+"="+root), &syscall.SysProcAttr{Setpgid: true}
	out, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	pid, _ := started(t, bufio.NewReader(out))
	send(t, -parent.Process.Pid, syscall.SIGKILL)
	_ = parent.Wait()

	s := superviseAt(t, root, time.Minute)
	// Arguments outside the hash wait for the next start.
	s.Set(shell("h", idle, "--later"))
	if h := s.reaches("h", "health", healthy); h.Restarts != 0 || !alive(pid) {
		t.Fatalf("after the adoption: %+v, alive: %v", h, alive(pid))
	}
	send(t, pid, syscall.SIGKILL)
	_, args := started(t, s.lines)
	if h := s.reaches("h", "health", healthy); h.Restarts != 1 || !strings.HasSuffix(args, "--later") {
		t.Errorf("after a crash: %+v, arguments %q", h, args)
	}
}

func TestAnAdoptedKubeletHasItsTrueAgeAndRunsUntilSet(t *testing.T) {
	const older, tick = 300 * time.Millisecond, 10 * time.Millisecond
	root, before := hostRoot(t), time.Now()
	pid := leave(t, root, shell("a", idle))
	after := time.Now()
	eventually(t, "time pass", func() bool { return time.Since(after) > older })

	for range 2 {
		s := superviseAt(t, root, time.Minute)
		if age, running := s.Age(); !running || age < older || age > time.Since(before)+tick {
			t.Errorf("its age is %s, running: %v; it started %s ago", age, running, time.Since(before))
		}
		if s.stop(); !alive(pid) {
			t.Fatal("a Supervisor that was told nothing stopped the kubelet")
		}
	}
	s := superviseAt(t, root, time.Minute)
	if s.Stop(withPatience(t)); alive(pid) {
		t.Error("Stop left the adopted kubelet")
	}
}

func TestAnAdoptedKubeletIsReplacedWhenAnotherIsWanted(t *testing.T) {
	const program = "#!/bin/sh\n" + idle
	for name, change := range map[string]func(*testing.T, *Process){
		"hash":   func(_ *testing.T, p *Process) { p.Hash = "b" },
		"path":   func(t *testing.T, p *Process) { p.Path = put(t, p.Path+"-other", program) },
		"binary": func(t *testing.T, p *Process) { put(t, p.Path, program+"\n# another build") },
	} {
		t.Run(name, func(t *testing.T) {
			root := hostRoot(t)
			p := &Process{Path: put(t, root+"/kubelet", program), Hash: "a", Args: []string{"--healthz-port=0"}}
			old := leave(t, root, p)
			change(t, p)
			s := superviseAt(t, root, time.Minute)
			s.Set(p)
			if pid, _ := started(t, s.lines); pid == old || alive(old) {
				t.Errorf("process %d runs; the old one, %d, is alive: %v", pid, old, alive(old))
			}
			if h := s.reaches(p.Hash, "health", healthy); h.Restarts != 0 {
				t.Errorf("the replacement counted as a crash: %+v", h)
			}
		})
	}
}

func TestAStrangerWithTheRecordedIDIsLeftAlone(t *testing.T) {
	for field, value := range map[string]any{"startTicks": 1, "bootID": "an-earlier-boot"} {
		t.Run(field, func(t *testing.T) {
			root, other := hostRoot(t), hostRoot(t)
			stranger := leave(t, other, shell("a", idle))
			var record map[string]any
			if !decodeFile(filepath.Join(other, recordPath), &record) || record[field] == nil {
				t.Fatalf("the record is %v", record)
			}
			record[field] = value
			data, _ := json.Marshal(record)
			put(t, filepath.Join(root, recordPath), string(data))

			if stopped, err := StopDetached(t.Context(), slog.New(slog.DiscardHandler), root); stopped || err != nil {
				t.Errorf("StopDetached returned %v, %v", stopped, err)
			}
			s := superviseAt(t, root, time.Minute)
			s.Set(shell("b", idle))
			if started(t, s.lines); !alive(stranger) {
				t.Error("the stranger was stopped")
			}
		})
	}
}

func TestOutputFlowsAndIsBoundedWithNoSupervisor(t *testing.T) {
	root := hostRoot(t)
	// 20 MB is several times what the log and the backlog hold.
	p := shell("a", `trap 'yes $(seq 50) chatter | head -n 140000; echo finished' USR1; echo $$; `+takeSignals)
	pid := leave(t, root, p)
	// An init system or a person may signal the relay.
	send(t, relayOf(root), syscall.SIGTERM)
	send(t, pid, syscall.SIGUSR1)
	idler := NewDetachedSupervisor(slog.New(slog.DiscardHandler), nil, root)
	eventually(t, "the last line in the log", func() bool { return string(idler.Tail(17)) == "chatter\nfinished\n" })

	var size int64
	paths, _ := filepath.Glob(root + "/run/eyewall-nodelet/*")
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	if size < 2<<20 || size > 4<<20+64<<10 {
		t.Errorf("%v take %d bytes", paths, size)
	}

	s := superviseAt(t, root, time.Minute)
	for line := ""; line != "finished\n"; {
		var err error
		if line, err = s.lines.ReadString('\n'); err != nil {
			t.Fatalf("the next Supervisor never passed on the last line: %v", err)
		}
	}
}

func TestTheFailureOfAnAdoptedKubeletIsExplained(t *testing.T) {
	root := hostRoot(t)
	leave(t, root, shell("earlier", `printf "$$\nError: of another kubelet\n"; exec sleep 600`))
	const script = `trap 'echo "E0102 last words"; exit 1' USR1; printf "$$\nE0101 seen before\n"; ` + takeSignals
	pid := leave(t, root, shell("a", script))
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	s := superviseAt(t, root, time.Minute)
	// Its successor is never healthy, so the failure stays in view.
	s.Set(&Process{Path: "/bin/sh", Hash: "a", Args: []string{"-c", idle, "kubelet", "--healthz-port=" + portOf(server)}})
	s.reaches("a", "health", healthy)
	send(t, pid, syscall.SIGUSR1)
	h := s.reaches("a", "the failure", func(h Health) bool { return strings.Contains(h.Message, "failed") })
	if !strings.HasSuffix(h.Message, "started it): E0102 last words") || strings.Join(h.Log, "|") != "E0101 seen before|E0102 last words" {
		t.Errorf("got %+v", h)
	}
}

func TestStopDetachedAsksAndIsSafeToRepeat(t *testing.T) {
	root := hostRoot(t)
	pid := leave(t, root, shell("a", `trap 'echo asked; exit' TERM; echo $$; `+takeSignals))
	for _, want := range []bool{true, false} {
		if stopped, err := StopDetached(withPatience(t), slog.New(slog.DiscardHandler), root); stopped != want || err != nil || alive(pid) {
			t.Errorf("got %v, %v, and alive: %v; want %v", stopped, err, alive(pid), want)
		}
	}
	s := superviseAt(t, root, time.Minute)
	eventually(t, "its last words", func() bool { return bytes.HasSuffix(s.Tail(100), []byte("asked\n")) })
}

func TestAKubeletThatCannotBeRecordedEndsWithItsSupervisor(t *testing.T) {
	root := t.TempDir()
	put(t, root+"/run", "not a directory")
	s := superviseAt(t, root, time.Minute)
	s.Set(shell("a", idle))
	pid, _ := started(t, s.lines)
	s.reaches("a", "health", healthy)
	if s.stop(); alive(pid) {
		t.Error("it runs on, and nobody could find it")
	}
}
