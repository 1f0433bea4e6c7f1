// Package detached runs a kubelet that outlives the nodelet that started it, and lets the next nodelet find it.
//
// A record names the process. Its output goes to a relay, a small process that lives as long as it
// does. The relay keeps a log of bounded size, and feeds a FIFO that whichever nodelet runs may read.
package detached

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// runDir is in memory, so a full disk does not keep a kubelet from starting, and a reboot empties it.
	runDir     = "/run/eyewall-nodelet"
	recordName = "kubelet.json"
	logName    = "kubelet.log"
	fifoName   = "kubelet.fifo"
	// exitPoll is for kernels before 5.3, which cannot tell of the end of a process that is not a child.
	exitPoll = 200 * time.Millisecond
)

// Dir holds the files of a host's kubelet.
type Dir string

// Beneath returns the Dir of the host whose paths lie beneath root.
func Beneath(root string) Dir { return Dir(filepath.Join(root, runDir)) }

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Start starts cmd in a session of its own, and records it. The caller waits for cmd, and reads and closes the
// output. After an error no process is left.
func (d Dir) Start(cmd *exec.Cmd, origin Origin) (*Output, error) {
	source, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	defer sink.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = sink, sink, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	// The relay comes last. If we die before the record is written, the pipe has no reader, and
	// the kubelet that nobody could find ends at its first line of output.
	var output *Output
	id, _, err := identify(cmd.Process.Pid)
	if err == nil {
		err = d.writeRecord(record{id, origin})
	}
	if err == nil {
		output, err = d.startRelay(source)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return output, nil
}

// Kubelet is a running kubelet that another process started.
type Kubelet struct {
	Origin
	// Process can be signalled, but not waited for.
	Process *os.Process
	Started time.Time

	id identity
}

// Find returns the recorded kubelet, or nil if it does not run.
func (d Dir) Find() (*Kubelet, error) {
	r, err := d.readRecord()
	if err != nil || r.PID <= 0 {
		return nil, err
	}
	// This holds a pidfd, taken before the check, so no signal can reach a later owner of the ID.
	process, err := os.FindProcess(r.PID)
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", r.PID, err)
	}
	if !r.running() {
		return nil, process.Release()
	}
	return &Kubelet{Origin: r.Origin, Process: process, Started: r.started(), id: r.identity}, nil
}

// Wait returns true once the kubelet has ended, or false if ctx ends first.
func (k *Kubelet) Wait(ctx context.Context) bool {
	if k.awaitPidfd(ctx) == nil {
		return true
	}
	for k.id.running() {
		if !watch.Sleep(ctx, exitPoll) {
			return false
		}
	}
	return true
}

func (k *Kubelet) awaitPidfd(ctx context.Context) error {
	fd, err := unix.PidfdOpen(k.id.PID, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	conn, connErr := pidfd.SyscallConn()
	if err = errors.Join(err, connErr); err != nil {
		return err
	}
	// The ID had another owner already when it was opened.
	if !k.id.running() {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = pidfd.SetReadDeadline(time.Now()) })()
	return conn.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
}
