package identity

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

// ServerName is in every controller's certificate, for tools that verify by name.
const ServerName = "controlplane.eyewall.internal"

// ErrOtherCA is the cause of a handshake with a server of another cluster.
var ErrOtherCA = errors.New("the server has another CA")

// ClientTLS authenticates with c and accepts any controller of its cluster.
func (c *Credentials) ClientTLS() (*tls.Config, error) {
	wallet, err := NewWallet(c)
	if err != nil {
		return nil, err
	}
	return wallet.ClientTLS(), nil
}

// ClientTLS has no certificate, and accepts any controller whose CA the token pins.
func (t JoinToken) ClientTLS() *tls.Config {
	return verifyController(func(offered []*x509.Certificate) *x509.CertPool {
		roots := x509.NewCertPool()
		for _, cert := range offered {
			if PinOf(cert) == t.Pin {
				roots.AddCert(cert)
			}
		}
		return roots
	})
}

func verifyController(roots func(offered []*x509.Certificate) *x509.CertPool) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// Only the check by host name is skipped. VerifyConnection checks the chain and the role,
		// on resumed sessions too.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf, rest := state.PeerCertificates[0], state.PeerCertificates[1:]
			_, err := leaf.Verify(x509.VerifyOptions{Roots: roots(rest), Intermediates: poolOf(rest)})
			if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
				if !slices.Contains(leaf.DNSNames, ServerName) {
					return notAController(state)
				}
				return ErrOtherCA
			}
			if err != nil {
				return fmt.Errorf("the server's certificate is not valid; check both clocks: %w", err)
			}
			if peer, err := FromCertificate(leaf); err != nil || peer.Role != Controller {
				return notAController(state)
			}
			return nil
		},
	}
}

// notAController keeps the server's certificates, so that the caller can say what it reached.
func notAController(state tls.ConnectionState) error {
	return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: errors.New("the server is not a controller")}
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// StillTrusts reports whether a server with this config would accept the client of a connection that is open.
func StillTrusts(config *tls.Config, state tls.ConnectionState) bool {
	if len(state.PeerCertificates) == 0 {
		return true
	}
	_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{
		Roots: config.ClientCAs, Intermediates: poolOf(state.PeerCertificates[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err == nil
}

// ServerTLS serves as the controller c. A client may come with no certificate, to join.
func (c *Credentials) ServerTLS() (*tls.Config, error) {
	pair, roots, err := c.load()
	if err != nil {
		return nil, err
	}
	// The CA goes with the leaf, because a host that joins has only its pin.
	authorities, err := pki.ParseCertificates([]byte(c.CA))
	if err != nil {
		return nil, err
	}
	for _, ca := range authorities {
		pair.Certificate = append(slices.Clip(pair.Certificate), ca.Raw)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{pair},
		ClientAuth:             tls.VerifyClientCertIfGiven,
		ClientCAs:              roots,
		SessionTicketsDisabled: true,
	}, nil
}

// Peer returns the client of a connection that ServerTLS accepted.
func Peer(state tls.ConnectionState) (Identity, error) {
	if len(state.VerifiedChains) == 0 {
		return Identity{Role: Anonymous}, nil
	}
	return FromCertificate(state.VerifiedChains[0][0])
}
