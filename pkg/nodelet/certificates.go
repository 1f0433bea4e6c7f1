package nodelet

import (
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

// leafOf checks that a certificate and its key are a pair.
func leafOf(issued *storage.IssuedCertificate) (*x509.Certificate, error) {
	pair, err := tls.X509KeyPair(issued.GetPem(), issued.GetPem())
	return pair.Leaf, err
}

// current reports whether a certificate fits its description and is not due for renewal.
func current(issued *storage.IssuedCertificate, description *pb.Certificate, now time.Time) bool {
	if !proto.Equal(issued.GetDescription(), description) {
		return false
	}
	leaf, err := leafOf(issued)
	return err == nil && !now.Before(leaf.NotBefore) && now.Before(pki.RenewalTime(leaf))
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
		certificates[path] = &storage.IssuedCertificate{Description: asked.GetDescription(), Pem: slices.Concat(response.GetCertificates()[path], keys[path])}
		if _, err := leafOf(certificates[path]); err != nil {
			return nil, 0, fmt.Errorf("the server's certificate for %s: %w", path, err)
		}
	}
	return certificates, len(keys), nil
}

// noteMisdated reports the skew that shows in certificates which have been replaced.
func (a *agent) noteMisdated(replaced map[string]*storage.IssuedCertificate, now time.Time) {
	for _, issued := range replaced {
		if leaf, err := leafOf(issued); err == nil && now.Before(leaf.NotBefore) {
			skew := config.Duration(leaf.NotBefore.Add(pki.Backdate).Sub(now).Round(time.Minute))
			a.log.Warn("replaced certificates that were not yet valid", "clockSkew", skew.String())
			a.misdated.Set([]*pb.Repair{{
				Time: timestamppb.Now(), Object: "certificates",
				Detail: fmt.Sprintf("not yet valid, after a clock skew of about %s when they were issued; reissued", skew),
			}})
			return
		}
	}
}

// renewIdentity brings nodelet's own credentials to the CAs of a bundle. They reach the disk before that bundle does.
func (a *agent) renewIdentity(ctx context.Context, trust *pb.EyewallTrust) error {
	if trust == nil {
		return nil
	}
	held := a.wallet.Credentials()
	certificate := held.Certificate
	if !a.wallet.IssuedBy(trust.GetSigner()) {
		csr, err := pki.NewRequest([]byte(held.Key))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, signTimeout)
		defer cancel()
		response, err := pb.NewNodeServiceClient(a.conn).RenewIdentity(ctx, &pb.RenewIdentityRequest{Csr: csr})
		if err != nil {
			return fmt.Errorf("renew nodelet's certificate: %w", err)
		}
		certificate = string(response.GetCertificate())
		a.log.Info("renewed nodelet's own certificate")
	}
	return a.wallet.Set(held.Renewed(string(trust.GetAccepted()), certificate, held.Key))
}
