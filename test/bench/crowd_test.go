//go:build lab

package bench

import (
	"errors"
	"fmt"
	"io"
	netrpc "net/rpc"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// crowdVariable makes the test binary a crowd.
const crowdVariable = "EYEWALL_BENCH_CROWD"

// A Crowd is the process that holds thousands of clients: nodes, or etcd's watchers. The benchmark
// calls its methods over its standard input and output.
type Crowd struct {
	mu     sync.Mutex
	nodes  []*node
	joined int
	// enrolled are the credentials of the nodes that have not started.
	enrolled []string
	bundles  int
	// arrivals holds, by what arrived, when each client got it.
	arrivals map[string][]time.Time
	// size is that of the last thing to arrive.
	size int
}

type pipes struct {
	io.ReadCloser
	io.Writer
}

func serveCrowd() {
	server := netrpc.NewServer()
	if err := server.Register(&Crowd{arrivals: map[string][]time.Time{}}); err != nil {
		panic(err)
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
}

// crowd is the benchmark's end.
type crowd struct{ client *netrpc.Client }

func startCrowd(tb testing.TB) crowd {
	cmd := exec.Command(os.Args[0])
	// Each client would have a machine's memory to itself, so their collector is kept out of the way.
	cmd.Env, cmd.Stderr = append(os.Environ(), crowdVariable+"=1", "GOGC=300"), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	check(tb, errors.Join(inErr, outErr, cmd.Start()))
	tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return crowd{netrpc.NewClient(pipes{out, in})}
}

func call[Reply any](tb testing.TB, c crowd, method string, args any) (reply Reply) {
	tb.Helper()
	check(tb, c.client.Call("Crowd."+method, args, &reply))
	return reply
}

func (c *Crowd) arrive(what string, size int) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrivals[what], c.size = append(c.arrivals[what], now), size
}

// Awaited names something that so many clients should get.
type Awaited struct {
	What  string
	Count int
}

// Arrivals are when they got it.
type Arrivals struct {
	Times []time.Time
	Size  int
}

// Await returns once they have, and forgets that.
func (c *Crowd) Await(awaited Awaited, reply *Arrivals) error {
	for deadline := time.Now().Add(loopback.Patience); ; time.Sleep(20 * time.Millisecond) {
		c.mu.Lock()
		*reply = Arrivals{c.arrivals[awaited.What], c.size}
		done := len(reply.Times) >= awaited.Count
		if done {
			delete(c.arrivals, awaited.What)
		}
		c.mu.Unlock()
		if done {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%d of %d clients got %q", len(reply.Times), awaited.Count, awaited.What)
		}
	}
}

// since returns a percentile of the times that the arrivals took.
func (a Arrivals) since(start time.Time, p int) time.Duration {
	var took []time.Duration
	for _, at := range a.Times {
		took = append(took, at.Sub(start))
	}
	return percentile(took, p)
}
