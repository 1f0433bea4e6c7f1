package nodelet

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// bootstrapPatience is the time that a kubelet gets for TLS bootstrap before it is restarted again.
const bootstrapPatience = 20 * time.Second

// bootstrap is what nodelet knows of the kubelet's last start.
type bootstrap struct {
	hash, tokenID string
	// forced is when nodelet last restarted it to make it bootstrap.
	forced time.Time
}

// usable reports whether the apiservers accept a kubelet's certificate, and will go on doing so. With
// a zero now, dates are not judged: only the leader's clock is good enough to discard a certificate by.
func usable(leaf *x509.Certificate, wanted *pb.Kubelet, now time.Time) bool {
	return leaf != nil && pki.IssuedBy(leaf, wanted.GetClientIssuers()) &&
		(now.IsZero() || now.After(leaf.NotBefore) && now.Before(leaf.NotAfter))
}

func kubeletCertificate(wanted *pb.Kubelet, now time.Time) *pb.CertificateStatus {
	leaf, state := kubelet.ClientCertificate(), pb.CertificateState_CERTIFICATE_STATE_PENDING
	if usable(leaf, wanted, now) {
		state = pb.CertificateState_CERTIFICATE_STATE_STORED
	}
	return describeLeaf(&pb.Certificate{Component: bundle.Kubelet, Path: bundle.KubeletClientCertificate}, leaf, state)
}

// mendBootstrap stops a kubelet that cannot get a good certificate by itself: it has one that is
// useless, or it has none and read a token that has since been replaced. The caller starts it again.
func (m *machine) mendBootstrap(ctx context.Context, wanted *pb.Kubelet, hash string, now time.Time) error {
	b := &m.bootstrap
	if b.hash != hash {
		b.hash, b.tokenID = hash, wanted.GetTokenId()
	}
	leaf := kubelet.ClientCertificate()
	if usable(leaf, wanted, now) || leaf == nil && b.tokenID == wanted.GetTokenId() || time.Since(b.forced) < bootstrapPatience {
		return nil
	}
	m.log.Info("restarting the kubelet, so that it gets a new certificate", "token", wanted.GetTokenId())
	m.kubelet.Stop(ctx)
	b.tokenID, b.forced = wanted.GetTokenId(), time.Now()
	return kubelet.DropCredentials()
}
