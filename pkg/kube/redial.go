package kube

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// RedialKubelet has an apiserver open a new connection to a node's kubelet. An apiserver notices a new client certificate
// in such a handshake, and then closes all its connections to kubelets, that one too. So any answer counts.
func RedialKubelet(ctx context.Context, root string, through *pb.Endpoint, nodeName string) error {
	credentials, err := endpointCredentials(root, through)
	if err != nil {
		return err
	}
	roots, err := pki.Pool(credentials.CA)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(credentials.Certificate, credentials.Key)
	if err != nil {
		return err
	}
	target := through.GetUrl() + "/api/v1/nodes/" + url.PathEscape(nodeName) + "/proxy/healthz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return err
	}
	// Only an upgrade gets a connection of its own, and only HTTP/1.1 has those.
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "SPDY/3.1")
	config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	transport := &http.Transport{TLSClientConfig: config}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
