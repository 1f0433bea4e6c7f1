package cri

import (
	"path/filepath"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/logdigest"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
)

// logWindow is several times the longest usage text, so the error printed before one is in reach.
const logWindow = 512 << 10

// readLog digests the end of a container's log. One that cannot be read gives an empty digest.
func (r *Runtime) readLog(hostPath string) *logdigest.Digest {
	digest := &logdigest.Digest{}
	lines, _ := logs.Container(filepath.Join(r.root, hostPath), logWindow)
	for _, line := range lines {
		digest.Add(line)
	}
	return digest
}
