package kubelet

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const release = "#!/bin/sh\necho Kubernetes v1.34.3\n"

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// mirror serves one kubelet to those who know its password and its signature.
type mirror struct {
	binary, checksum string
	// withheld is how many more bytes it announces than it sends.
	withheld int
	hangsUp  bool
	requests atomic.Int32
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	path := "/v1.34.3/" + runtime.GOARCH + "/kubelet"
	switch _, password, _ := r.BasicAuth(); {
	case m.hangsUp:
		panic(http.ErrAbortHandler)
	case password != "hunter2" || r.URL.Query().Get("signature") != "hunter2":
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == path && m.binary != "":
		w.Header().Set("Content-Length", strconv.Itoa(len(m.binary)+m.withheld))
		_, _ = io.WriteString(w, m.binary)
	case r.URL.Path == path+".sha256" && m.checksum != "":
		_, _ = io.WriteString(w, m.checksum)
	default:
		http.NotFound(w, r)
	}
}

func (m *mirror) start(t *testing.T) string {
	t.Setenv("PATH", "")
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return "http://user:hunter2@" + server.Listener.Addr().String() + "/{version}/{arch}/kubelet?signature=hunter2"
}

func TestAMissingKubeletIsDownloadedOnce(t *testing.T) {
	for _, sum := range []string{checksum(release), strings.ToUpper(checksum(release)) + "  kubelet\n"} {
		m, root := &mirror{binary: release, checksum: sum}, t.TempDir()
		url := m.start(t)
		for range 2 {
			if got, err := Ensure(t.Context(), root, "v1.34.3", url); err != nil || got != filepath.Join(root, InstallDir, "v1.34.3/kubelet") {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if got := m.requests.Load(); got != 2 {
			t.Errorf("%d requests, want one for the checksum and one for the kubelet", got)
		}
	}
}

func TestABadDownloadInstallsNothingAndShowsNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		mirror *mirror
		want   string
	}{
		"wrong checksum":   {&mirror{binary: release, checksum: checksum("other")}, "checksum is " + checksum(release)},
		"blank checksum":   {&mirror{binary: release, checksum: "\n"}, `says ""`},
		"missing checksum": {&mirror{binary: release}, ".sha256: the server says 404"},
		"missing kubelet":  {&mirror{checksum: checksum(release)}, "either: the server says 404"},
		"truncated":        {&mirror{binary: release, checksum: checksum(release + "#"), withheld: 1}, "unexpected EOF"},
		"no answer":        {&mirror{hangsUp: true}, "get its .sha256"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			_, err := Ensure(t.Context(), root, "v1.34.3", c.mirror.start(t))
			text := fmt.Sprint(err)
			if !strings.Contains(text, c.want) || !strings.Contains(text, "no kubelet v1.34.3") || strings.Contains(text, "hunter2") {
				t.Errorf("got %v, want %q and no secret", err, c.want)
			}
			if left, _ := filepath.Glob(filepath.Join(root, InstallDir, "*", "*")); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}

func TestADownloadOfAnotherVersionIsNotUsed(t *testing.T) {
	other := strings.Replace(release, "v1.34.3", "v1.33.0", 1)
	m := &mirror{binary: other, checksum: checksum(other)}
	if got, err := Ensure(t.Context(), t.TempDir(), "v1.34.3", m.start(t)); err == nil || !strings.Contains(err.Error(), `is "v1.33.0"`) {
		t.Errorf("got %q, %v", got, err)
	}
}
