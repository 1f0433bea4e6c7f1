package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"

	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
)

// Certificate returns the leaf that a socket presents, which it does not verify. It offers own, unless
// that is nil, so that a server which demands a certificate logs no refusal.
func Certificate(ctx context.Context, socket string, own *tls.Certificate) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, patience.For(ctx, dialTimeout))
	defer cancel()
	config := &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}
	if own != nil {
		config.Certificates = []tls.Certificate{*own}
	}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0], nil
}
