package cluster

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

// ServeKubelet puts a mirror with one version's kubelet on the lab's bridge until t ends, and returns the kubelet.downloadURL for it.
func (c *Cluster) ServeKubelet(t testing.TB, version string) string {
	t.Helper()
	dir, err := tools.Kubernetes(t.Context(), version)
	Check(t, err)
	kubelet, err := os.ReadFile(filepath.Join(dir, "kubelet"))
	Check(t, err)
	files := map[string][]byte{
		"/" + version + "/kubelet": kubelet, "/" + version + "/kubelet.sha256": fmt.Appendf(nil, "%x", sha256.Sum256(kubelet)),
	}
	listener, err := c.Lab.Listen("tcp", ":0")
	Check(t, err)
	mirror := &httptest.Server{Listener: listener,
		Config: &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(files[r.URL.Path])
		})}}
	mirror.Start()
	t.Cleanup(mirror.Close)
	return mirror.URL + "/{version}/kubelet"
}
