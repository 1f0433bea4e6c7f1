// Package logs reads the end of what a host's components have written. It needs neither the
// kubelet nor the runtime.
package logs

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

const (
	// Window is how much of a log is kept or read. It leaves room in a host's largest message.
	Window = 256 << 10
	podDir = "/var/log/pods"
)

// Recent is a writer that remembers its last Window bytes. The zero value is ready for use.
type Recent struct {
	mu   sync.Mutex
	data []byte
}

func (r *Recent) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.data = append(r.data, p...); len(r.data) > Window+Window/4 {
		r.data = r.data[:copy(r.data, r.data[len(r.data)-Window:])]
	}
	return len(p), nil
}

// Lines returns what it remembers.
func (r *Recent) Lines() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for line := range strings.Lines(whole(r.data[max(0, len(r.data)-Window):], Window)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// whole drops the first line of a full window, whose start is missing. The result is valid UTF-8, as protobuf requires.
func whole(data []byte, window int) string {
	text := string(data)
	if len(data) >= window {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.ToValidUTF8(text, "?")
}

// Container returns the last lines of a runtime's log, each of which is "TIME STREAM TAG TEXT". The
// tag P marks a part of a longer line.
func Container(path string, window int) (lines []string, err error) {
	data, err := regular.Read(path, int64(window))
	partial := map[string]string{}
	for line := range strings.Lines(whole(data, window)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(fields) < 4 || fields[1] != "stdout" && fields[1] != "stderr" {
			continue
		}
		stream := fields[1]
		if partial[stream] += fields[3]; !strings.HasPrefix(fields[2], "P") {
			lines, partial[stream] = append(lines, partial[stream]), ""
		}
	}
	unfinished := slices.DeleteFunc([]string{partial["stdout"], partial["stderr"]}, func(rest string) bool { return rest == "" })
	return append(lines, unfinished...), err
}

// Pod returns the lines of each container of the pods whose name matches a pattern: of its latest
// run, or the one before. If there are several containers, each line begins with the name of its own.
func Pod(root, namespace, pattern string, previous bool) (lines []string, err error) {
	dir := filepath.Join(root, podDir)
	paths, err := fs.Glob(os.DirFS(dir), namespace+"_"+pattern+"_*/*/*.log")
	if err != nil {
		return nil, err
	}
	runs, written := map[string][]string{}, map[string]time.Time{}
	for _, path := range paths {
		if info, err := os.Stat(filepath.Join(dir, path)); err == nil {
			container := filepath.Base(filepath.Dir(path))
			runs[container], written[path] = append(runs[container], path), info.ModTime()
		}
	}
	found := false
	for _, container := range slices.Sorted(maps.Keys(runs)) {
		newestFirst := slices.SortedFunc(slices.Values(runs[container]), func(a, b string) int {
			return cmp.Or(written[b].Compare(written[a]), cmp.Compare(b, a))
		})
		if previous {
			newestFirst = newestFirst[1:]
		}
		if len(newestFirst) == 0 {
			continue
		}
		own, err := Container(filepath.Join(dir, newestFirst[0]), Window/len(runs))
		if found = true; err != nil {
			return nil, err
		}
		for _, line := range own {
			if len(runs) > 1 {
				line = container + ": " + line
			}
			lines = append(lines, line)
		}
	}
	if !found {
		return nil, errors.New("no container of it has left such a log in " + podDir + "; the kubelet's log may say why")
	}
	return lines, nil
}
