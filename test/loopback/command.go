package loopback

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Command is one run of one of the three programs. It has no terminal.
type Command struct {
	Program string
	Args    []string
	// Env is laid over the cluster's environment.
	Env   []string
	Stdin string
}

// Result is what a command did.
type Result struct {
	Command        string
	Stdout, Stderr string
	// Status is the exit status, or -1 if the command did not start or did not end by itself.
	Status int
}

// Run runs a command to its end, and kills it after Patience.
func (c *Cluster) Run(command Command) Result {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.program(command.Program), command.Args...)
	cmd.Dir, cmd.Env = c.Dir, append(c.environment(), command.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(command.Stdin), &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig fires when the thread that forked ends.
	defer runtime.UnlockOSThread()
	err := cmd.Run()
	status := cmd.ProcessState.ExitCode()
	if status < 0 {
		fmt.Fprintf(&stderr, "\n(%v; deadline: %v)", err, ctx.Err())
	}
	return Result{
		Command: command.Program + " " + strings.Join(command.Args, " "), Stdout: stdout.String(), Stderr: stderr.String(), Status: status,
	}
}

// Ctl runs ctl with the cluster's Credentials.
func (c *Cluster) Ctl(args ...string) Result { return c.Run(Command{Program: "ctl", Args: args}) }

// Token returns a new join token. flags go to `ctl join-token create`.
func (c *Cluster) Token(t T, role string, flags ...string) string {
	t.Helper()
	return strings.TrimSpace(c.Ctl(append([]string{"join-token", "create", "--role", role}, flags...)...).OK(t).Stdout)
}

// Status returns what `ctl status` reports, once a controller answers.
func (c *Cluster) Status(t T) *pb.Status {
	t.Helper()
	return c.AwaitStatus(t, "a controller answers", func(*pb.Status) bool { return true })
}

// AwaitStatus returns the first status that is wanted.
func (c *Cluster) AwaitStatus(t T, what string, wanted func(*pb.Status) bool) *pb.Status {
	t.Helper()
	status := &pb.Status{}
	Eventually(t, what, func() error {
		result := c.Ctl("status", "-o", "json")
		if result.Status != 0 {
			return result.Err()
		}
		if result.Decode(t, status); !wanted(status) {
			return fmt.Errorf("the status is %s", result.Stdout)
		}
		return nil
	})
	return status
}

// Converge waits until at least so many nodes have their desired state. Unlike `ctl wait`, it does
// not need Kubernetes to run.
func (c *Cluster) Converge(t T, nodes int) *pb.Status {
	t.Helper()
	return c.AwaitStatus(t, fmt.Sprintf("%d nodes have converged", nodes), func(s *pb.Status) bool {
		return s.GetConverged() && int(s.GetNodes().GetConverged()) >= nodes
	})
}

// String is the whole transcript.
func (r Result) String() string {
	return fmt.Sprintf("`%s` exited with %d\nstdout:\n%.4000s\nstderr:\n%.4000s", r.Command, r.Status, r.Stdout, r.Stderr)
}

// Err returns nil if the command succeeded.
func (r Result) Err() error {
	if r.Status == 0 {
		return nil
	}
	return fmt.Errorf("%s", r)
}

// OK ends the test unless the command succeeded.
func (r Result) OK(t T) Result {
	t.Helper()
	check(t, r.Err())
	return r
}

// Fails ends the test unless the command exited with 1, and expects each phrase on stderr.
func (r Result) Fails(t T, phrases ...string) Result {
	t.Helper()
	if r.Status != 1 {
		t.Fatalf("want exit status 1: %s", r)
	}
	return r.Says(t, phrases...)
}

// Says expects each phrase on stderr.
func (r Result) Says(t T, phrases ...string) Result {
	t.Helper()
	return r.expect(t, "stderr", r.Stderr, phrases)
}

// Prints expects each phrase on stdout.
func (r Result) Prints(t T, phrases ...string) Result {
	t.Helper()
	return r.expect(t, "stdout", r.Stdout, phrases)
}

func (r Result) expect(t T, stream, text string, phrases []string) Result {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q on %s: %s", phrase, stream, r)
		}
	}
	return r
}

// Decode reads the output of a successful command that was given `-o json`.
func (r Result) Decode(t T, into proto.Message) {
	t.Helper()
	if err := protojson.Unmarshal([]byte(r.OK(t).Stdout), into); err != nil {
		t.Fatalf("%v: %s", err, r)
	}
}
