package lab

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"golang.org/x/sys/unix"
)

// killTimeout bounds the death of a whole host, whose unmounts flush the machine's disk.
const killTimeout = 2 * time.Minute

// A processID names one process for good. A recorded PID alone may by now be a stranger's.
type processID struct {
	PID   int
	Birth string // the machine's boot ID and the process's start time
}

func identify(pid int) (processID, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return processID{}, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return processID{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return processID{}, err
	}
	return processID{PID: pid, Birth: fmt.Sprintf("%s/%d", strings.TrimSpace(string(boot)), stat.Starttime)}, nil
}

// open returns a pidfd for the process, or false if it is gone.
func (p processID) open() (fd int, ok bool) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return 0, false
	}
	if current, err := identify(p.PID); err != nil || current != p {
		unix.Close(fd)
		return 0, false
	}
	return fd, true
}

func (p processID) alive() bool {
	fd, ok := p.open()
	if !ok {
		return false
	}
	defer unix.Close(fd)
	return !exited(fd, 0)
}

// kill ends the process, if it still runs, and waits for that.
func (p processID) kill() error {
	fd, ok := p.open()
	if !ok {
		return nil
	}
	defer unix.Close(fd)
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill process %d: %w", p.PID, err)
	}
	if !exited(fd, killTimeout) {
		return fmt.Errorf("process %d outlived SIGKILL by %s; see dmesg for what it is stuck on", p.PID, killTimeout)
	}
	return nil
}

func exited(pidfd int, timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(max(0, time.Until(deadline).Milliseconds())))
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// namespace opens one of the process's namespaces, such as "net".
func (p processID) namespace(kind string) (*os.File, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", p.PID, kind))
	if !p.alive() {
		if err == nil {
			file.Close()
		}
		return nil, errPoweredOff
	}
	return file, err
}
