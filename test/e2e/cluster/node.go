package cluster

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/lab"
)

// A Daemon is one of Eyewall's programs that has a run command.
type Daemon string

// The daemons. Each logs to /var/log/NAME.log on its host.
const (
	ControlPlane Daemon = "controlplane-d"
	Nodelet      Daemon = "nodelet"
)

// A Node is a host and the daemons on it. It stands in for the init system: daemons that were
// started and not stopped come back at PowerOn.
type Node struct {
	*lab.Host
	// NodeletFlags are given to `nodelet run` at its next start.
	NodeletFlags []string

	controller, off atomic.Bool

	mu      sync.Mutex
	daemons map[Daemon]*lab.Process
}

// Try runs a command on the host and returns its stdout. An error has its stderr.
func (n *Node) Try(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	return n.Run(ctx, name, args...)
}

// Must runs a command on the host and returns its stdout.
func (n *Node) Must(t testing.TB, name string, args ...string) string {
	t.Helper()
	output, err := n.Try(t.Context(), name, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

// ReadFile returns a file of the host.
func (n *Node) ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(n.Path(path))
	Check(t, err)
	return string(data)
}

// WriteFile writes a file of the host, and the directories above it.
func (n *Node) WriteFile(t testing.TB, path, content string) {
	t.Helper()
	Check(t, os.MkdirAll(n.Path(filepath.Dir(path)), 0o755))
	Check(t, os.WriteFile(n.Path(path), []byte(content), 0o600))
}

// Start starts daemons that are not running.
func (n *Node) Start(t testing.TB, daemons ...Daemon) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, daemon := range daemons {
		args := []string{"run"}
		if daemon == Nodelet {
			args = append(args, n.NodeletFlags...)
		}
		process, err := n.Host.Start(string(daemon), string(daemon), args...)
		Check(t, err)
		n.daemons[daemon] = process
	}
}

// StartController starts both daemons on a host whose data directory holds a cluster.
func (n *Node) StartController(t testing.TB) {
	t.Helper()
	n.MarkController()
	n.Start(t, ControlPlane, Nodelet)
}

// MarkController counts the host as a controller, when the test starts its daemons another way.
func (n *Node) MarkController() { n.controller.Store(true) }

// Stop ends a daemon with SIGTERM, and fails the test unless it exits cleanly.
func (n *Node) Stop(t testing.TB, daemon Daemon) {
	t.Helper()
	Check(t, n.disable(t, daemon).Stop())
}

// Kill ends a daemon with SIGKILL.
func (n *Node) Kill(t testing.TB, daemon Daemon) {
	t.Helper()
	Check(t, n.disable(t, daemon).Kill())
}

// Restart stops a daemon and starts it again.
func (n *Node) Restart(t testing.TB, daemon Daemon) {
	t.Helper()
	n.Stop(t, daemon)
	n.Start(t, daemon)
}

// Process returns a daemon's latest process, or nil if it was stopped or never started.
func (n *Node) Process(daemon Daemon) *lab.Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.daemons[daemon]
}

func (n *Node) disable(t testing.TB, daemon Daemon) *lab.Process {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	process := n.daemons[daemon]
	if process == nil {
		t.Fatalf("%s was not started on %s", daemon, n.Name)
	}
	delete(n.daemons, daemon)
	return process
}

// PowerOff cuts the host's power.
func (n *Node) PowerOff(t testing.TB) {
	t.Helper()
	n.off.Store(true)
	Check(t, n.Host.PowerOff())
}

// PowerOn boots the host, and starts the daemons that ran when it lost power.
func (n *Node) PowerOn(t testing.TB) {
	t.Helper()
	Check(t, n.Host.PowerOn(t.Context()))
	n.off.Store(false)
	for _, daemon := range []Daemon{ControlPlane, Nodelet} {
		if n.Process(daemon) != nil {
			n.Start(t, daemon)
		}
	}
}

// PowerCycle is PowerOff and then PowerOn.
func (n *Node) PowerCycle(t testing.TB) {
	t.Helper()
	n.PowerOff(t)
	n.PowerOn(t)
}
