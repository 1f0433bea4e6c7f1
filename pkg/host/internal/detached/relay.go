package detached

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// relayName is the relay's argv[0], and its name in ps.
	relayName = "kubelet-log"
	// relayFIFO is the descriptor on which it gets the FIFO.
	relayFIFO = 3
	// backlogSize is how much output waits for a nodelet. It is the largest pipe that needs no privilege.
	backlogSize = 1 << 20
	// chunkSize is the most that is moved at once. It is below any pipe's default size.
	chunkSize = 16 << 10
	// gatherMilliseconds is how long the relay lets lines collect. A kubelet that waits for its apiserver prints ten a second,
	// and each would otherwise wake the relay, nodelet and the journal.
	gatherMilliseconds = 1000
)

// The relay is the running program, started again under another name. Taking over here, and not in main,
// serves every program that has this package, and spares the relay the memory of the packages after it.
func init() {
	if len(os.Args) != 2 || os.Args[0] != relayName {
		return
	}
	// The kubelet would die with its reader, so the relay ends only when the kubelet has.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte(relayName), 0)
	_ = unix.SetNonblock(relayFIFO, true)
	relay(os.Stdin, &logFile{path: os.Args[1]}, relayFIFO)
	os.Exit(0)
}

// startRelay gives the relay a new FIFO, so that its end is the end of this kubelet's output.
func (d Dir) startRelay(source *os.File) (*Output, error) {
	path := d.path(fifoName)
	if err := errors.Join(os.RemoveAll(path), unix.Mkfifo(path, 0o600)); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	// Held for reading too, it keeps its contents and raises no SIGPIPE while no nodelet has it open.
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer fifo.Close()
	_, _ = unix.FcntlInt(fifo.Fd(), unix.F_SETPIPE_SZ, backlogSize) // If this is refused, the backlog is shorter.
	output, err := d.openFIFO()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{relayName, d.path(logName)}, Env: []string{"GOMAXPROCS=1"},
		Stdin: source, ExtraFiles: []*os.File{fifo}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		output.Close()
		return nil, fmt.Errorf("start the relay of the kubelet's output: %w", err)
	}
	go func() { _ = cmd.Wait() }() // It only reaps, and must not keep nodelet from exiting.
	return output, nil
}

// relay copies until source ends. Neither a full disk nor a slow or absent reader holds it up.
func relay(source *os.File, log *logFile, fifo int) {
	log.write([]byte(startMark))
	// With a short pipe, a burst of output would block the kubelet while the relay rests.
	_, err := unix.FcntlInt(source.Fd(), unix.F_SETPIPE_SZ, backlogSize)
	gathers := err == nil
	chunk, discarded := make([]byte, chunkSize), make([]byte, chunkSize)
	for {
		n, err := source.Read(chunk)
		log.write(chunk[:n])
		for rest := chunk[:n]; len(rest) > 0; {
			written, err := unix.Write(fifo, rest)
			if errors.Is(err, unix.EAGAIN) {
				// The oldest output makes room.
				_, _ = unix.Read(fifo, discarded)
			} else if err != nil {
				break
			}
			rest = rest[max(0, written):]
		}
		if err != nil {
			return
		}
		if gathers && n < chunkSize {
			// Asking for no event, this returns early only when the kubelet has ended.
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(source.Fd())}}, gatherMilliseconds) //nolint:gosec // A descriptor is small.
		}
	}
}
