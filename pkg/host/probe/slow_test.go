package probe

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAServerThatIsSlowButAnswersIsHealthy(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(timeout + 200*time.Millisecond):
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	var w Watcher
	defer w.Close()
	e := &pb.Endpoint{Url: server.URL}
	if err := w.Get(t.Context(), "/", e, "/readyz"); err == nil || !strings.Contains(err.Error(), "timed out after 3s") {
		t.Errorf("the first try gave %v", err)
	}
	if err := w.Get(t.Context(), "/", e, "/readyz"); err != nil {
		t.Errorf("the second try gave %v", err)
	}
}

func TestWaitingForAServerCostsOneHandshakeUntilTheCredentialsChange(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "[-]etcd failed", http.StatusInternalServerError)
	}))
	var connections atomic.Int32
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	var w Watcher
	defer w.Close()
	root, ca := t.TempDir(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for version := range int32(2) {
		if err := os.WriteFile(root+"/ca.crt", []byte(strings.Repeat(string(ca), int(version)+1)), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 20 {
			if err := w.Get(t.Context(), root, &pb.Endpoint{Url: server.URL, CaFile: "/ca.crt"}, "/readyz"); err == nil ||
				!strings.HasSuffix(err.Error(), "etcd failed") {
				t.Fatalf("got %v", err)
			}
		}
		if got := connections.Load(); got != version+1 {
			t.Fatalf("%d connections for %d versions of the CA", got, version+1)
		}
	}
}
