package detached

import (
	"bytes"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// historySize is ample for the last errors of a kubelet.
const historySize = 256 << 10

// Output is what a kubelet prints, from where the last nodelet stopped reading. It ends when the kubelet's relay has.
type Output struct{ fifo *os.File }

func (d Dir) openFIFO() (*Output, error) {
	fifo, err := os.OpenFile(d.path(fifoName), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &Output{fifo}, nil
}

// Resume returns the Output of the running kubelet, and the end of what earlier nodelets have read of it.
func (d Dir) Resume() (output *Output, history []byte, err error) {
	if output, err = d.openFIFO(); err != nil {
		return nil, nil, err
	}
	history = d.Tail(historySize)
	if i := bytes.LastIndex(history, []byte(startMark)); i >= 0 {
		history = history[i+len(startMark):]
	}
	return output, history[:max(0, len(history)-output.unread())], nil
}

func (o *Output) unread() (n int) {
	if conn, err := o.fifo.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			count, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
			n = int(count)
		})
	}
	return n
}

// CopyTo copies in the background. finish ends that, once the output has ended or grace has passed, and closes o.
func (o *Output) CopyTo(w io.Writer) (finish func(grace time.Duration)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(w, o.fifo)
	}()
	return func(grace time.Duration) {
		_ = o.fifo.SetReadDeadline(time.Now().Add(grace))
		<-done
		o.Close()
	}
}

// Close leaves what is unread for the next nodelet.
func (o *Output) Close() { _ = o.fifo.Close() }
