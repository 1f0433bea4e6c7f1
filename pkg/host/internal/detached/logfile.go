package detached

import (
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

const (
	// logLimit is the size at which the log replaces the older one. Both count against the host's memory.
	logLimit    = 2 << 20
	olderSuffix = ".1"
	// startMark parts one kubelet's output from the last one's.
	startMark = "--- nodelet started a kubelet ---\n"
)

// logFile is a log in two files. Its zero value, with a path, is ready for use.
type logFile struct {
	path string
	file *os.File
}

// write drops what cannot be written.
func (l *logFile) write(p []byte) {
	if l.file == nil {
		file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return
		}
		l.file = file
	}
	_, _ = l.file.Write(p)
	if info, err := l.file.Stat(); err == nil && info.Size() >= logLimit {
		if os.Rename(l.path, l.path+olderSuffix) != nil {
			_ = l.file.Truncate(0)
		}
		_ = l.file.Close()
		l.file = nil
	}
}

// Tail returns up to limit bytes of what the host's kubelets have printed last.
func (d Dir) Tail(limit int) []byte {
	newer, _ := regular.Read(d.path(logName), int64(limit))
	older, _ := regular.Read(d.path(logName+olderSuffix), int64(limit-len(newer)))
	return append(older, newer...)
}
