package leader

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// shortLived returns a new cluster whose kubernetes CA has little life left, and what the leader would start so long after.
func shortLived(left time.Duration, pathLengthZero bool) (*desired.Resolver, state.State, func(after time.Duration) *storage.Operation) {
	resolver, s := tc.Found(tc.Config("bootstrapToken: {rotateEvery: 87600h}"), 0)
	key := testca.Must(pki.ParseKey(testca.Must(resolver.Key(s, state.KubernetesCA, 1)).Secret))
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, NotBefore: tc.Start(), NotAfter: tc.Start().Add(left),
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: pathLengthZero,
	}
	der := testca.Must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key))
	s.Key(state.KubernetesCA, 1).Public = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	term := NewTerm(Options{Resolver: resolver, Log: slog.New(slog.DiscardHandler)})
	return resolver, s, func(after time.Duration) *storage.Operation {
		survey := health.Take(s, resolver, health.Unheard, tc.Start(), tc.Start().Add(after))
		return term.startDueRotation(survey).GetStartOperation().GetOperation()
	}
}

func TestAnInheritedCAsRotationFitsTheTimeLeft(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		left           time.Duration
		pathLengthZero bool
		wait, overlap  time.Duration
	}{
		{left: 5 * day, overlap: 4 * day},
		{left: 10 * time.Hour, overlap: 5 * time.Hour},
		{left: 80 * day, pathLengthZero: true, wait: 73 * day, overlap: 6 * day},
		{left: 8 * time.Hour, pathLengthZero: true, wait: 4 * time.Hour, overlap: 2 * time.Hour},
	} {
		_, _, due := shortLived(c.left, c.pathLengthZero)
		op := due(0)
		var wait time.Duration
		if i := slices.IndexFunc(op.GetPhases(), func(p *storage.Phase) bool { return p.GetWait() != nil }); i >= 0 {
			wait = op.GetPhases()[i].GetWait().AsDuration()
		}
		if overlap := op.GetRotation().GetOverlap().AsDuration(); overlap != c.overlap || wait != c.wait {
			t.Errorf("%+v: the rotation waits for %s, and overlaps for %s", c, wait, overlap)
		}
	}
}

func TestARotationThatWasUndoneIsTriedAgainInTime(t *testing.T) {
	resolver, s, due := shortLived(10*time.Hour, false)
	s.GetKeyrings()[state.KubernetesCA].Generations[2] = testca.Must(resolver.NextKey(s, state.KubernetesCA, tc.Start()))
	if soon, later := due(time.Hour), due(3*time.Hour); soon != nil || later == nil {
		t.Errorf("after an hour the leader starts %v, and after three %v", soon, later)
	}
}
