package live

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// terminal is a real pty, with just enough of a screen behind it.
type terminal struct {
	*testing.T
	master, slave *os.File
	received      string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTerminal(t *testing.T, name string) *terminal {
	t.Setenv("TERM", name)
	t.Setenv("LC_ALL", "C")
	t.Setenv("NO_COLOR", "")
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(t, err)
	term := &terminal{T: t, master: os.NewFile(uintptr(fd), "ptmx")}
	term.slave, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() {
		term.slave.Close()
		term.master.Close()
	})
	term.resize(60, 20)
	return term
}

func (t *terminal) resize(columns, lines uint16) {
	check(t.T, unix.IoctlSetWinsize(int(t.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: columns, Row: lines}))
}

var token = regexp.MustCompile(`(?s)\x1b\[[?\d]*[A-Za-z]|.`)

// screen plays all that was received.
func (t *terminal) screen() string {
	lines, x, y := []string{""}, 0, 0
	for _, code := range token.FindAllString(t.received, -1) {
		switch code {
		case "\r":
			x = 0
		case "\n":
			if y++; y == len(lines) {
				lines = append(lines, "")
			}
		case "\x1b[A":
			y--
		case "\x1b[K":
			lines[y] = lines[y][:x]
		case "\x1b[J":
			lines = append(lines[:y], lines[y][:x])
		case "\x1b[?7l", "\x1b[?7h", "\x1b[0m", "\x1b[32m":
		default:
			lines[y] = lines[y][:x] + code + lines[y][min(x+1, len(lines[y])):]
			x += len(code)
		}
	}
	return strings.Join(lines, "\n")
}

// await reads until the whole screen matches.
func (t *terminal) await(pattern string) {
	t.Helper()
	check(t.T, t.master.SetReadDeadline(time.Now().Add(20*time.Second)))
	for buffer := make([]byte, 4096); !regexp.MustCompile("^" + pattern + "$").MatchString(t.screen()); {
		n, err := t.master.Read(buffer)
		if t.received += string(buffer[:n]); err != nil {
			t.Fatalf("%v; the screen is %q, want %q", err, t.screen(), pattern)
		}
	}
}

func rollout(done ...string) progress.Snapshot {
	return progress.Snapshot{
		Status: &pb.Status{Controllers: []*pb.Controller{{Name: "c1"}, {Name: "c2"}}},
		Operation: &pb.Operation{
			Id: 2, Summary: "change a flag", State: pb.OperationState_OPERATION_STATE_RUNNING, Phase: "hosts",
			WaitingFor: "etcd on c2: connection refused", Progress: &pb.PhaseProgress{ControllersDone: done, ControllersChanging: []string{"c2"}},
		},
	}
}

func TestATerminalHasOneViewThatLeavesNothingBehind(t *testing.T) {
	term := openTerminal(t, "xterm")
	fmt.Fprintln(term.slave, "the plan")
	view := Start(term.slave, rollout(), false)
	const top = `\nOperation 2: change a flag \(\d+s\)\n  phase: hosts\n`
	term.await("the plan\n" + top + `  \. c1  healthy\n  . c2  starting etcd`)

	view.Show(rollout("c1"))
	fmt.Fprintln(view, "warning: meanwhile")
	term.await("the plan\nwarning: meanwhile\n" + top + `  \+ c1  done\n  . c2  starting etcd`)

	term.resize(20, 3)
	term.await("the plan\nwarning: meanwhile\n" + `\nOperation 2?\.\.\. \(\d+s\)\n  . c2  starting\.\.\.`)

	// The terminal echoes Ctrl-C where the cursor is.
	fmt.Fprint(term.slave, "^C")
	view.Close()
	fmt.Fprintln(term.slave, "interrupted")
	term.await("the plan\nwarning: meanwhile\ninterrupted\n")
	if strings.Count(term.received, "\x1b[?7l") != strings.Count(term.received, "\x1b[?7h") {
		t.Errorf("wrapping is left off: %q", term.received)
	}
}

func TestADumbTerminalGetsLines(t *testing.T) {
	const steps = `\[ +\d+s\] phase: hosts\n\[ +\d+s\] c2: changing\n`
	for verbose, more := range map[bool]string{false: "", true: `\[ +\d+s\] running \(hosts\): waiting for etcd on c2: connection refused\n`} {
		term := openTerminal(t, "dumb")
		view := Start(term.slave, rollout(), verbose)
		view.Show(rollout())
		view.Close()
		fmt.Fprintln(term.slave, "end")
		if term.await(steps + more + "end\n"); strings.Contains(term.received, "\x1b") {
			t.Errorf("it got %q", term.received)
		}
	}
}

func TestAStepIsOneLineOfText(t *testing.T) {
	var pipe strings.Builder
	snapshot := rollout()
	snapshot.Status, snapshot.Operation.Phase = nil, "a\x1b[2J\r\nb"
	Start(&pipe, snapshot, false).Close()
	if got := pipe.String(); !strings.HasSuffix(got, "] phase: a\ufffd[2J b\n") {
		t.Errorf("got %q", got)
	}
}
