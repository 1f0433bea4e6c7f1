package leader

import (
	"log/slog"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestAnAuthorityIsRotatedUnattendedBeforeItExpires(t *testing.T) {
	resolver, s := tc.Found(tc.Config("bootstrapToken: {rotateEvery: 87600h}"), 0)
	term := NewTerm(Options{Resolver: resolver, Log: slog.New(slog.DiscardHandler)})
	due := func(daysLeft time.Duration) *storage.Command {
		return term.startDueRotation(health.Take(s, resolver, health.Unheard, tc.Start(),
			tc.Start().Add(pki.AuthorityLifetime-daysLeft*24*time.Hour)))
	}
	if command := due(100); command != nil {
		t.Fatalf("too early: %s", command.GetAudit())
	}
	for _, name := range desired.Authorities() {
		command := due(80)
		if rotation := command.GetStartOperation().GetOperation().GetRotation(); rotation.GetKey() != name ||
			rotation.GetOverlap().AsDuration() != 79*24*time.Hour {
			t.Fatalf("want %s, with the old one kept until a day before its end; got %v", name, rotation)
		}
		s = tc.Apply(s, command)
	}
	if command := due(80); command != nil {
		t.Errorf("once more: %s", command.GetAudit())
	}
}
