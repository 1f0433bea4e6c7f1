package nodelet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestTheFirstKubeletsDownloadIsNoFaultAndOutlastsItsBundle(t *testing.T) {
	t.Setenv("PATH", "")
	binary := "#!/bin/sh\necho Kubernetes v1.34.3\nexit\n" + strings.Repeat("#", 2e6)
	var downloads atomic.Int32
	rest := make(chan struct{})
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".sha256") {
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(binary)))
			return
		}
		downloads.Add(1)
		w.Header().Set("Content-Length", fmt.Sprint(len(binary)))
		for sent := 0; r.Context().Err() == nil; sent += 5e3 {
			select {
			case <-rest:
				_, _ = io.WriteString(w, binary[sent:])
				return
			case <-time.After(100 * time.Millisecond):
				_, _ = io.WriteString(w, binary[sent:sent+5e3])
			}
		}
	}))
	defer mirror.Close()
	options := RunOptions{Host: Host{Root: t.TempDir()}, Log: slog.New(slog.DiscardHandler)}
	a := &agent{RunOptions: options, log: options.Log, machine: newMachine(options, identity.Identity{}, nil)}
	defer a.machine.close()
	held := &desiredState{spec: &pb.Spec{Kubelet: &pb.Kubelet{Version: "v1.34.3", DownloadUrl: mirror.URL + "/kubelet"}}}

	first, replace := context.WithTimeout(t.Context(), 15*time.Second)
	var finishing sync.WaitGroup
	finishing.Go(func() { a.finish(first, held) })
	if _, err := a.machine.start(first, held.spec, hostFacts{}, time.Time{}); fmt.Sprint(err) != "waiting for the kubelet's download" {
		t.Errorf("meanwhile the host says: %v", err)
	}
	p, err := a.preparation.Until(first, func(p preparation) bool { return strings.Contains(p.obstacle, " of 2.0 MB (") })
	if err != nil || !strings.HasPrefix(p.obstacle, "Downloading the kubelet v1.34.3: ") {
		t.Errorf("the report says %q", p.obstacle)
	}
	replace()
	finishing.Wait()

	close(rest)
	a.finish(t.Context(), held)
	if got := a.preparation.Get().obstacle; got != "" || downloads.Load() != 1 {
		t.Errorf("after %d downloads, the report says %q", downloads.Load(), got)
	}

	if err := a.machine.findBinary(t.Context(), held.spec.GetKubelet()); err != nil || os.Remove(a.machine.binary) != nil {
		t.Fatalf("found %s: %v", a.machine.binary, err)
	}
	// It may or may not have the new one by the time that it returns.
	_ = a.machine.findBinary(t.Context(), held.spec.GetKubelet())
	a.finish(t.Context(), held)
	if downloads.Load() != 2 {
		t.Errorf("after the binary was deleted, there had been %d downloads", downloads.Load())
	}
}
