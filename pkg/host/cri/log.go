package cri

import (
	"path/filepath"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/logdigest"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// logWindow is several times the longest usage text, so the error printed before one is in reach.
const logWindow = 512 << 10

// readLog digests the end of a container's log, whose lines are "TIME STREAM TAG TEXT". The tag P
// marks a part of a longer line. A log that cannot be read gives an empty digest.
func (r *Runtime) readLog(hostPath string) *logdigest.Digest {
	digest := &logdigest.Digest{}
	data, _ := regular.Read(filepath.Join(r.root, hostPath), logWindow)
	partial := map[string]string{}
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(fields) < 4 || fields[1] != "stdout" && fields[1] != "stderr" {
			continue
		}
		stream := fields[1]
		if partial[stream] += fields[3]; !strings.HasPrefix(fields[2], "P") {
			digest.Add(partial[stream])
			partial[stream] = ""
		}
	}
	digest.Add(partial["stdout"])
	digest.Add(partial["stderr"])
	return digest
}
