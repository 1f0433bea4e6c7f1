package kubelet

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAKubeletThatWorksOnItsVersionIsWaitedFor(t *testing.T) {
	const idle = time.Second
	ask := func(script string) (string, error) {
		path := filepath.Join(t.TempDir(), "kubelet")
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		defer time.AfterFunc(5*idle/2, func() { _ = os.WriteFile(path+".done", nil, 0o600) }).Stop()
		return versionOf(t.Context(), path, idle)
	}
	if got, err := ask(`until [ -e "$0.done" ]; do :; done; echo Kubernetes v1.34.3`); got != "v1.34.3" || err != nil {
		t.Errorf("a slow one gave %q, %v", got, err)
	}
	if _, err := ask("exec sleep 600"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "timed out after") {
		t.Errorf("one that hangs gave %v", err)
	}
}
