package nodelet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// reloadLimit is far more than a process that watches its files needs to load a new one.
	reloadLimit = 20 * time.Second
	// kubeletReloadLimit is shorter because no reload is expected: the kubelet presents a reloaded
	// certificate only to clients that ask for a host name, and the apiserver calls it by address.
	kubeletReloadLimit = 3 * time.Second
	// handshakeTimeout allows for one lost SYN, and grows for a process that is slow.
	handshakeTimeout = 1500 * time.Millisecond
	// socketCheck is the pace of looking at a socket that served the right certificate last time.
	socketCheck = time.Minute
)

// sockets compares the certificates that a host's processes present with those in their files, by path.
type sockets map[string]*sighting

type sighting struct {
	issued *storage.IssuedCertificate
	pair   tls.Certificate
	status *pb.CertificateStatus
	// outdated is the certificate that the socket presented in place of that one, or nil.
	outdated *x509.Certificate
	// checked is when the socket was last asked, and behind is since when it has presented an older certificate.
	checked, behind time.Time
	limit           patience.Limit
}

// survey returns the state of every certificate of a desired state. filesOnly keeps it to loopback, since the
// bundle's addresses may then be another machine's.
func (s sockets) survey(ctx context.Context, held *desiredState, filesOnly bool) (all []*pb.CertificateStatus) {
	maps.DeleteFunc(s, func(path string, seen *sighting) bool {
		return !bytes.Equal(held.certificates[path].GetPem(), seen.issued.GetPem())
	})
	var looks sync.WaitGroup
	var sightings []*sighting
	for _, description := range held.spec.GetCertificates() {
		seen := s[description.GetPath()]
		if seen == nil {
			seen = &sighting{issued: held.certificates[description.GetPath()]}
			var err error
			if seen.pair, err = tls.X509KeyPair(seen.issued.GetPem(), seen.issued.GetPem()); err != nil {
				continue
			}
			seen.status, s[description.GetPath()] = seen.describe(description, seen.pair.Leaf, pb.CertificateState_CERTIFICATE_STATE_STORED), seen
		}
		socket, err := netip.ParseAddrPort(description.GetSocket())
		settled := seen.status.GetState() == pb.CertificateState_CERTIFICATE_STATE_SERVED && time.Since(seen.checked) < socketCheck
		if err == nil && !settled && (!filesOnly || socket.Addr().IsLoopback()) {
			looks.Go(func() { seen.look(ctx, description) })
		}
		sightings = append(sightings, seen)
	}
	looks.Wait()
	for _, seen := range sightings {
		all = append(all, seen.status)
	}
	return all
}

func (s *sighting) look(ctx context.Context, description *pb.Certificate) {
	var offer *tls.Certificate
	if description.GetClient() {
		offer = &s.pair
	}
	var live *x509.Certificate
	err := s.limit.Do(ctx, handshakeTimeout, func(ctx context.Context) (err error) {
		live, err = probe.Certificate(ctx, description.GetSocket(), offer)
		return err
	})
	file, state := s.pair.Leaf, pb.CertificateState_CERTIFICATE_STATE_SERVED
	limit := map[bool]time.Duration{true: kubeletReloadLimit, false: reloadLimit}[description.GetComponent() == bundle.Kubelet]
	s.checked, s.outdated = time.Now(), nil
	switch {
	case err != nil && !s.behind.IsZero():
		// It is restarting, and stays pending until the new certificate has been seen.
		live, state, s.behind = nil, pb.CertificateState_CERTIFICATE_STATE_PENDING, time.Now()
	case err != nil:
		live, state = file, pb.CertificateState_CERTIFICATE_STATE_UNANSWERED
	// A certificate with another name is one that the user's flags put there, and no restart would change it.
	case live.Equal(file), live.Subject.CommonName != file.Subject.CommonName:
		s.behind = time.Time{}
	default:
		state, s.behind, s.outdated = pb.CertificateState_CERTIFICATE_STATE_PENDING, cmp.Or(s.behind, time.Now()), live
		if time.Since(s.behind) > limit {
			state = pb.CertificateState_CERTIFICATE_STATE_STALE
		}
	}
	s.status = s.describe(description, live, state)
}

// describe gives a time of renewal only to the certificate in the file. Any other has been replaced already, or is the user's own.
func (s *sighting) describe(description *pb.Certificate, leaf *x509.Certificate, state pb.CertificateState) *pb.CertificateStatus {
	status := describeLeaf(description, leaf, state)
	if s.pair.Leaf.Equal(leaf) {
		status.RenewTime = timestamppb.New(pki.RenewalTime(leaf))
	}
	return status
}

// kubeletOverdue reports whether the kubelet serves a replaced certificate that is invalid, or in the
// last fifth of its life. Its restart can then no longer wait for a turn. now is the leader's time, or zero.
func (s sockets) kubeletOverdue(now time.Time) bool {
	for _, seen := range s {
		if old := seen.outdated; old != nil && seen.status.GetComponent() == bundle.Kubelet && !now.IsZero() {
			return now.Before(old.NotBefore) || old.NotAfter.Sub(now) < (old.NotAfter.Sub(old.NotBefore)-pki.Backdate)/5
		}
	}
	return false
}

// describeLeaf takes a nil leaf for one that is not known.
func describeLeaf(description *pb.Certificate, leaf *x509.Certificate, state pb.CertificateState) *pb.CertificateStatus {
	status := &pb.CertificateStatus{
		Component: description.GetComponent(), Path: description.GetPath(), Socket: description.GetSocket(), State: state,
	}
	if leaf != nil {
		status.Serial, status.Issuer, status.ExpireTime = leaf.SerialNumber.Text(16), leaf.Issuer.CommonName, timestamppb.New(leaf.NotAfter)
	}
	return status
}
