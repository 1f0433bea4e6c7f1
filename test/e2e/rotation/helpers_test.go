//go:build lab

package rotation

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const apiServerFiles = bundle.PKIDir + "/" + bundle.APIServer + "/"

// credential is what a client presents: a certificate with its key, or headers.
type credential struct {
	pair    string
	headers map[string]string
}

func bearer(token string) credential {
	return credential{headers: map[string]string{"Authorization": "Bearer " + strings.TrimSpace(token)}}
}

// ask returns the status of a GET on a new connection, or 0 if the handshake fails. Only the client's credential is under test.
func ask(t *testing.T, c *cluster.Cluster, n *cluster.Node, port int, path string, as credential) int {
	config := &tls.Config{InsecureSkipVerify: true}
	if as.pair != "" {
		pair, err := tls.X509KeyPair([]byte(as.pair), []byte(as.pair))
		cluster.Check(t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("https://%s:%d%s", n.IPv4, port, path), nil)
	cluster.Check(t, err)
	for name, value := range as.headers {
		request.Header.Set(name, value)
	}
	response, err := (&http.Transport{DialContext: c.Lab.DialContext, TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil && strings.Contains(err.Error(), "refused") {
		t.Fatal(err)
	}
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// expectEverywhere asks every apiserver.
func expectEverywhere(t *testing.T, c *cluster.Cluster, what string, as credential, want int) {
	t.Helper()
	for _, n := range c.Controllers() {
		if got := ask(t, c, n, bundle.APIServerPort, "/api", as); got != want {
			t.Errorf("%s gets %d from the apiserver on %s, want %d", what, got, n.Name, want)
		}
	}
}

// served returns the leaf at a socket of a host, or nil.
func served(t *testing.T, n *cluster.Node, socket string) (leaf *x509.Certificate) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	conn, err := n.DialContext(ctx, "tcp", socket)
	if err != nil {
		return nil
	}
	defer conn.Close()
	_ = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		leaf = state.PeerCertificates[0]
		return nil
	}}).HandshakeContext(ctx)
	return leaf
}

func certificates(t *testing.T, c *cluster.Cluster) []*pb.CertificateStatus {
	list := &pb.ListCertificatesResponse{}
	cluster.Check(t, protojson.Unmarshal([]byte(c.Ctl(t, "cert", "list", "-o", "json")), list))
	return list.GetCertificates()
}

// start begins a rotation, and returns its ID.
func start(t *testing.T, c *cluster.Cluster, args ...string) string {
	op := &pb.Operation{}
	cluster.Check(t, protojson.Unmarshal([]byte(c.Change(t, append(args, "--no-wait", "-o", "json")...)), op))
	return fmt.Sprint(op.GetId())
}

// finish waits for an operation to succeed. A rotation can outlast the bound on one command.
func finish(t *testing.T, c *cluster.Cluster, id string) {
	t.Helper()
	cluster.Within(t, 4*cluster.Patience, "operation "+id, func() error {
		output, err := c.TryCtl(t.Context(), "operation", "watch", id, "--timeout", "1m")
		if err != nil && !strings.Contains(err.Error(), "timed out") {
			t.Fatal(err)
		}
		return cmp.Or(err, cluster.Contains(output, "succeeded"))
	})
}

// kubeletStarts returns when nodelet started a kubelet on a host.
func kubeletStarts(t *testing.T, n *cluster.Node) (times []time.Time) {
	started := regexp.MustCompile(`time=(\S+) .*started the kubelet`)
	for _, match := range started.FindAllStringSubmatch(n.ReadFile(t, "/var/log/nodelet.log"), -1) {
		at, err := time.Parse(time.RFC3339, match[1])
		cluster.Check(t, err)
		times = append(times, at)
	}
	if len(times) == 0 {
		t.Fatalf("the log of %s shows no kubelet", n.Name)
	}
	return times
}
