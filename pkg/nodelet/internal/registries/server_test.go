package registries

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// How a server takes its password.
const (
	open   = "open"
	basic  = "basic"
	tokens = "tokens"
	plain  = "plain"
)

// server is a registry with a CA and a password of its own. It has one image, under every name that starts with prefix.
// It fails the test if it is sent the password of another.
type server struct {
	t                            *testing.T
	mode, name, password, prefix string
	ca                           []byte
	stop                         func()

	mu    sync.Mutex
	pulls int
}

func newServer(t *testing.T, mode, prefix string) *server {
	s := &server{t: t, mode: mode, prefix: prefix, password: `secret "\:é ` + rand.Text()}
	listener := httptest.NewUnstartedServer(s)
	listener.Config.ErrorLog = log.New(&bytes.Buffer{}, "", 0)
	s.name, s.stop = listener.Listener.Addr().String(), listener.Close
	t.Cleanup(s.stop)
	if mode == plain {
		listener.Start()
		return s
	}
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = s.name
	der := testca.Must(x509.CreateCertificate(rand.Reader, template, template, public, key))
	s.ca = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	listener.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	listener.StartTLS()
	return s
}

// entry returns the server as a correct cluster file has it.
func (s *server) entry(mirrors ...string) *pb.Registry {
	r := &pb.Registry{Name: s.name, Ca: s.ca, Mirrors: mirrors, PlainHttp: s.mode == plain}
	if s.mode == basic || s.mode == tokens {
		r.Username, r.Password = "eyewall", s.password
	}
	return r
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	if form := r.PostFormValue("password"); form != "" {
		password = form
	}
	if strings.HasPrefix(password, "secret") && password != s.password {
		s.t.Errorf("%s was sent the password of another registry, for %s", s.name, r.URL)
	}
	token := fmt.Sprintf("%x", sha256.Sum256([]byte(s.password)))
	switch {
	case r.URL.Path == "/token" && password == s.password:
		fmt.Fprintf(w, `{"token": %q, "access_token": %[1]q}`, token)
	case s.mode == basic && password != s.password:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case s.mode == tokens && r.Header.Get("Authorization") != "Bearer "+token:
		w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+s.name+`/token",service="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/v2/":
	case strings.HasPrefix(r.URL.Path, "/v2/"+s.prefix):
		s.serveImage(w, r)
	default:
		http.NotFound(w, r)
	}
}

// serveImage makes each repository's blobs differ, so that no pull finds them on the host.
func (s *server) serveImage(w http.ResponseWriter, r *http.Request) {
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	_ = archive.WriteHeader(&tar.Header{Name: path.Base(path.Dir(path.Dir(r.URL.Path))), Mode: 0o644})
	_ = archive.Close()
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, digest(layer.Bytes()))
	const oci = "application/vnd.oci.image."
	content := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": {"mediaType": %q, "digest": %q, "size": %d}, `+
		`"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
		oci+"manifest.v1+json", oci+"config.v1+json", digest(config), len(config), oci+"layer.v1.tar", digest(layer.Bytes()), layer.Len())
	switch path.Base(r.URL.Path) {
	case digest(config):
		content = config
	case digest(layer.Bytes()):
		content = layer.Bytes()
		s.mu.Lock()
		s.pulls++
		s.mu.Unlock()
	default:
		w.Header().Set("Content-Type", oci+"manifest.v1+json")
	}
	w.Header().Set("Docker-Content-Digest", digest(content))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func with(r *pb.Registry, change func(*pb.Registry)) *pb.Registry {
	change(r)
	return r
}

func specOf(set ...*pb.Registry) *pb.Spec { return &pb.Spec{Registries: set} }

// wantError checks that err has each text, and no password. With no texts it must be nil.
func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	if (err == nil) != (len(texts) == 0) {
		t.Fatalf("got %v, want %q", err, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "secret") {
			t.Fatalf("got %v, want %q and no password", err, text)
		}
	}
}
