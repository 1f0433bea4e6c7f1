package rpc

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// stranger is a server that answered, and is no controller of any cluster.
type stranger struct{ address, what string }

func (s stranger) Error() string {
	said := "it is " + s.what + ", not controlplane-d"
	host, port, _ := net.SplitHostPort(s.address)
	usual := strconv.Itoa(DefaultPort)
	if port == usual {
		return said + "; check the host in --server, and whether the controller was given another --port"
	}
	return said + ", whose port is " + usual + " by default; try --server " + net.JoinHostPort(host, usual)
}

// nameStranger returns a stranger if the error of a handshake shows one, and otherwise that error.
func nameStranger(address string, err error) error {
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(refused.UnverifiedCertificates) > 0 {
		return stranger{address, holderOf(refused.UnverifiedCertificates[0])}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return stranger{address, "a server without TLS"}
	}
	// A controller never sends these alerts to a gRPC client. crypto/tls does not export their type.
	if op, ok := errors.AsType[*net.OpError](err); ok && slices.Contains([]string{
		"tls: protocol version not supported", "tls: no application protocol", "tls: handshake failure", "tls: unrecognized name",
	}, op.Err.Error()) {
		return stranger{address, "a TLS server of another kind"}
	}
	return err
}

// holderOf goes by what a certificate claims, which is good enough for a hint.
func holderOf(leaf *x509.Certificate) string {
	name := leaf.Subject.CommonName
	switch {
	case slices.Contains(leaf.DNSNames, "kubernetes.default"):
		return "a Kubernetes apiserver"
	case strings.HasPrefix(name, "etcd:"):
		return "etcd"
	case strings.HasPrefix(name, "eyewall:kubelet:"):
		return "a kubelet"
	}
	return fmt.Sprintf("a server with a certificate for %.80q", cmp.Or(name, strings.Join(leaf.DNSNames, ", "), leaf.Subject.String()))
}
