package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAFailureHoldsTheGistOfTheBody(t *testing.T) {
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{500, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]shutdown failed: reason withheld\nreadyz check failed\n",
			"500 Internal Server Error: etcd failed, shutdown failed"},
		{403, `{"kind":"Status","message":"forbidden: User x","reason":"Forbidden"}`, "403 Forbidden: forbidden: User x"},
		{503, `{"health":"false","reason":"RAFT NO LEADER"}`, "503 Service Unavailable: RAFT NO LEADER"},
		{502, strings.Repeat("x", 1e4), ": " + strings.Repeat("x", maxGist) + "…"},
		{302, "", "/readyz: 302 Found"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		}))
		err := Get(t.Context(), "/", &pb.Endpoint{Url: server.URL}, "/readyz")
		server.Close()
		if err == nil || !strings.HasSuffix(err.Error(), tc.want) {
			t.Errorf("got %v, want it to end in %q", err, tc.want)
		}
	}
}

func TestCredentialsAreReadAtEachCall(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))

	root := t.TempDir()
	e := &pb.Endpoint{Url: server.URL, CaFile: "/ca.crt", CertificateFile: "/client.pem"}
	for _, step := range []struct{ file, content, want string }{
		{"ca.crt", "", "/ca.crt holds no certificate"},
		{"ca.crt", certPEM, "read the client certificate"},
		{"client.pem", certPEM, "load /client.pem"},
		{"client.pem", certPEM + keyPEM, ""},
	} {
		if err := os.WriteFile(filepath.Join(root, step.file), []byte(step.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Get(t.Context(), root, e, "/"); (err == nil) != (step.want == "") || err != nil && !strings.Contains(err.Error(), step.want) {
			t.Errorf("got %v, want %q", err, step.want)
		}
	}
	e.CaFile = ""
	if err := Get(t.Context(), root, e, "/"); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("an unknown CA gave %v", err)
	}
}

func TestACallEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	if err := Get(ctx, "/", &pb.Endpoint{Url: server.URL}, "/"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
