package uplink

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// signTimeout is far more than signing takes. It ends a call to a leader that has died.
const signTimeout = 15 * time.Second

// Leaf checks that a certificate and its key are a pair.
func Leaf(issued *storage.IssuedCertificate) (*x509.Certificate, error) {
	pair, err := tls.X509KeyPair(issued.GetPem(), issued.GetPem())
	return pair.Leaf, err
}

// current reports whether a certificate fits its description and is not due for renewal.
func current(issued *storage.IssuedCertificate, description *pb.Certificate, now time.Time) bool {
	if !proto.Equal(issued.GetDescription(), description) {
		return false
	}
	chain, err := pki.ParseCertificates(issued.GetPem())
	return err == nil && !now.Before(chain[0].NotBefore) && now.Before(pki.RenewalTime(chain[0]))
}

// span is the time in which no certificate of a bundle needs replacing. It spares parsing them all at each check.
type span struct {
	bundle      *pb.Bundle
	from, until time.Time
}

func spanOf(certificates map[string]*storage.IssuedCertificate) (s span) {
	for _, issued := range certificates {
		chain, err := pki.ParseCertificates(issued.GetPem())
		if err != nil {
			return span{}
		}
		if chain[0].NotBefore.After(s.from) {
			s.from = chain[0].NotBefore
		}
		if renewal := pki.RenewalTime(chain[0]); s.until.IsZero() || renewal.Before(s.until) {
			s.until = renewal
		}
	}
	return s
}

func (s span) covers(held Held, now time.Time) bool {
	return held.Bundle == s.bundle && now.After(s.from) && now.Before(s.until)
}

// certify returns every certificate that spec describes: those of held that are current, and new
// ones, with new keys, for the rest. now is the signer's time, or a host with a wrong clock would
// renew without end.
func certify(ctx context.Context, client pb.NodeServiceClient, spec *pb.Spec, held map[string]*storage.IssuedCertificate, now time.Time,
) (certificates map[string]*storage.IssuedCertificate, issued int, err error) {
	certificates = map[string]*storage.IssuedCertificate{}
	request, keys := &pb.SignCertificatesRequest{}, map[string][]byte{}
	for _, description := range spec.GetCertificates() {
		path := description.GetPath()
		if current(held[path], description, now) {
			certificates[path] = held[path]
			continue
		}
		var csr []byte
		if keys[path], csr, err = pki.NewKeyAndCSR(); err != nil {
			return nil, 0, err
		}
		request.Requests = append(request.Requests, &pb.CertificateRequest{Description: description, Csr: csr})
	}
	if len(keys) == 0 {
		return certificates, 0, nil
	}

	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	response, err := client.SignCertificates(ctx, request)
	if err != nil {
		return nil, 0, fmt.Errorf("get certificates signed: %w", err)
	}
	for _, asked := range request.GetRequests() {
		path := asked.GetDescription().GetPath()
		certificates[path] = &storage.IssuedCertificate{
			Description: asked.GetDescription(), Pem: slices.Concat(response.GetCertificates()[path], keys[path]),
		}
		if _, err := Leaf(certificates[path]); err != nil {
			return nil, 0, fmt.Errorf("the server's certificate for %s: %w", path, err)
		}
	}
	return certificates, len(keys), nil
}

// noteMisdated reports the skew that shows in certificates which have been replaced.
func (l *Link) noteMisdated(replaced map[string]*storage.IssuedCertificate, now time.Time) {
	for _, issued := range replaced {
		if leaf, err := Leaf(issued); err == nil && now.Before(leaf.NotBefore) {
			skew := config.Duration(leaf.NotBefore.Add(pki.Backdate).Sub(now).Round(time.Minute))
			l.log.Warn("replaced certificates that were not yet valid", "clockSkew", skew.String())
			l.Misdated.Set([]*pb.Repair{{
				Time: timestamppb.Now(), Object: "certificates",
				Detail: fmt.Sprintf("not yet valid, after a clock skew of about %s when they were issued; reissued", skew),
			}})
			return
		}
	}
}

func sameTrust(a, b *pb.EyewallTrust) bool {
	return b != nil && bytes.Equal(a.GetAccepted(), b.GetAccepted()) && bytes.Equal(a.GetSigner(), b.GetSigner())
}

// renewIdentity brings nodelet's own credentials to the CAs of a bundle. They reach the disk before that bundle does.
func (l *Link) renewIdentity(ctx context.Context, trust *pb.EyewallTrust) error {
	held := l.Wallet.Credentials()
	if trust == nil || sameTrust(trust, l.trusted) {
		return nil
	}
	certificate := held.Certificate
	if !l.Wallet.IssuedBy(trust.GetSigner()) {
		csr, err := pki.NewRequest([]byte(held.Key))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, signTimeout)
		defer cancel()
		response, err := pb.NewNodeServiceClient(l.conn).RenewIdentity(ctx, &pb.RenewIdentityRequest{Csr: csr})
		if err != nil {
			return fmt.Errorf("renew nodelet's certificate: %w", err)
		}
		certificate = string(response.GetCertificate())
		l.log.Info("renewed nodelet's own certificate")
	}
	if l.trusted = trust; certificate == held.Certificate && string(trust.GetAccepted()) == held.CA {
		return nil
	}
	return l.Wallet.Set(held.Renewed(string(trust.GetAccepted()), certificate, held.Key))
}
