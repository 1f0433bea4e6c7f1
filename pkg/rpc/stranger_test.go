package rpc_test

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAWrongServiceIsNamed(t *testing.T) {
	ours, theirs := testca.New(t), testca.New(t)
	serving := func(name string, dnsNames ...string) *tls.Config {
		held := theirs.Issue(pki.Leaf{CommonName: name, DNSNames: dnsNames, Server: true})
		pair := testca.Must(tls.X509KeyPair([]byte(held.Certificate), []byte(held.Key)))
		return &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2"}}
	}
	old, noHTTP2 := serving("old"), serving("web")
	old.MaxVersion, noHTTP2.NextProtos = tls.VersionTLS12, []string{"http/1.1"}
	for _, service := range []struct {
		config *tls.Config
		want   string
	}{
		{serving("kube-apiserver", "kubernetes.default"), "is a Kubernetes apiserver"},
		{serving("etcd:server:c1"), "is etcd"},
		{serving("eyewall:kubelet:w1"), "is a kubelet"},
		{serving("", "shop.example"), `is a server with a certificate for "shop.example"`},
		{serving("a\x1b[2J"), `certificate for "a\x1b[2J"`},
		{old, "is a TLS server of another kind"},
		{noHTTP2, "is a TLS server of another kind"},
		{nil, "is a server without TLS"},
	} {
		s := httptest.NewUnstartedServer(http.NotFoundHandler())
		if s.TLS, s.Config.ErrorLog = service.config, log.New(io.Discard, "", 0); s.TLS == nil {
			s.Start()
		} else {
			s.StartTLS()
		}
		for _, config := range []*tls.Config{ours.Token().ClientTLS(), ours.ClientTLS(identity.Admin, "a")} {
			conn := rpc.NewConn([]string{s.Listener.Addr().String()}, config, deadline/10)
			_, err := pb.NewPeerServiceClient(conn).Probe(t.Context(), &pb.ProbeRequest{})
			if text := err.Error(); status.Code(err) != codes.Unauthenticated || !strings.Contains(text, service.want) ||
				!strings.Contains(text, "--server 127.0.0.1:7443") || strings.Contains(text, "another cluster") {
				t.Errorf("want %q, got %s: %v", service.want, status.Code(err), err)
			}
			conn.Close()
		}
		s.Close()
	}
}
