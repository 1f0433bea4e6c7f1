package cri

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestOnlyBytesThatArriveCountAsPulled(t *testing.T) {
	for config, layer := range map[string]string{
		`{"containerdRootDir": "/data"}`: "/data/io.containerd.content.v1.content/ingest/1f/data",
		"":                               "/var/tmp/container_images_storage123/1",
	} {
		r := dial(t, &staged{config: config})
		must(t, os.MkdirAll(filepath.Dir(r.root+layer), 0o700))
		for _, step := range []struct{ size, want int64 }{{100, 0}, {100, 0}, {150, 50}, {0, 50}, {20, 70}} {
			must(t, os.WriteFile(r.root+layer, make([]byte, step.size), 0o600))
			if got := r.Pulled(t.Context()); got != step.want {
				t.Errorf("%s at %d bytes: got %d, want %d", layer, step.size, got, step.want)
			}
		}
	}
}

func TestTheRuntimesProcessIsItsSocketsPeer(t *testing.T) {
	if got := dial(t, &staged{}).PID(t.Context()); got != os.Getpid() {
		t.Errorf("got %d", got)
	}
}

func TestATimeOutIsNotTakenForARuntimeThatIsDown(t *testing.T) {
	got := dial(t, &staged{}).explain("list pods", status.Error(codes.DeadlineExceeded, "")).Error()
	if !strings.Contains(got, "timed out after") || strings.Contains(got, "root") {
		t.Error(got)
	}
}
