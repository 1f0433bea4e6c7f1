package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	containerdLog = "/var/log/containerd.log"
	notifySocket  = "/run/lab/notify"
	// restartDelay keeps a containerd that a test has broken from spinning.
	restartDelay = time.Second
)

// boot is process 1 of a host. It writes a byte to file 3 once containerd is ready, or systemd takes over.
func boot(args []string) error {
	const readyFD = 3
	syscall.CloseOnExec(readyFD)
	ready := os.NewFile(readyFD, "ready")

	// Until the parent has recorded this process, nobody else could find it to remove it.
	if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the host's network: %w", err)
	}
	lab, err := loadLab(args[0])
	if err != nil {
		return err
	}
	var record hostRecord
	if err := load(filepath.Join(args[0], "hosts", args[1], hostFile), &record); err != nil {
		return err
	}
	h := (&Lab{dir: args[0], record: lab}).newHost(args[1], record.Number)

	if err := unix.Sethostname([]byte(h.Name)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if err := rootCgroupNamespace(record.Cgroups); err != nil {
		return err
	}
	if err := h.formatDisk(); err != nil {
		return fmt.Errorf("format the disk: %w", err)
	}
	if err := h.switchRoot(record.Cgroups); err != nil {
		return err
	}
	if err := configureContainerd(lab); err != nil {
		return fmt.Errorf("configure containerd: %w", err)
	}
	if lab.Systemd {
		return becomeSystemd(ready)
	}
	return supervise(ready)
}

// supervise keeps containerd running and reaps the host's orphans. It returns only on failure.
func supervise(ready *os.File) error {
	notifications, err := net.ListenPacket("unixgram", notifySocket)
	if err != nil {
		return err
	}
	started := make(chan struct{})
	go func() {
		// It reads for ever, since a full socket would block a later containerd.
		buffer := make([]byte, 256)
		for first := true; ; {
			n, _, err := notifications.ReadFrom(buffer)
			if err != nil {
				return
			}
			if first && strings.Contains(string(buffer[:n]), "READY=1") {
				first = false
				close(started)
				_, _ = ready.Write([]byte{1}) // fails only if nobody is waiting any more
			}
		}
	}()
	// Like any init, it survives a stray signal. Ignoring them instead would be inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	for {
		cmd := exec.Command("containerd")
		cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+notifySocket)
		if err := startDetached(cmd, containerdLog, 0); err != nil {
			return err
		}
		if err := errors.Join(reapUntil(cmd.Process.Pid), cmd.Process.Release()); err != nil {
			return err
		}
		select {
		case <-started:
			time.Sleep(restartDelay)
		default:
			return errors.New("containerd ended before it was ready")
		}
	}
}

func reapUntil(pid int) error {
	for {
		reaped, err := unix.Wait4(-1, nil, 0, nil)
		if reaped == pid {
			return nil
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for children: %w", err)
		}
	}
}
