package kubelet

import (
	"bytes"
	"io"
	"sync"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/logdigest"
)

// maxPartialLine bounds the memory that output with no newline can take.
const maxPartialLine = 64 << 10

// tee passes the kubelet's output on and keeps a digest of it.
type tee struct {
	to io.Writer

	mu      sync.Mutex
	partial []byte
	digest  logdigest.Digest
}

// Write never fails, since a closed pipe would kill the kubelet over a full log disk.
func (t *tee) Write(p []byte) (int, error) {
	if t.to != nil {
		_, _ = t.to.Write(p)
	}
	t.remember(p)
	return len(p), nil
}

// remember adds to the digest alone.
func (t *tee) remember(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range bytes.Lines(p) {
		t.partial = append(t.partial, line...)
		if line[len(line)-1] == '\n' || len(t.partial) > maxPartialLine {
			t.endLine()
		}
	}
}

func (t *tee) endLine() {
	t.digest.Add(string(t.partial))
	t.partial = t.partial[:0]
}

func (t *tee) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLine()
}

func (t *tee) cause() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.digest.Cause()
}

func (t *tee) failures() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.digest.Failures()
}
