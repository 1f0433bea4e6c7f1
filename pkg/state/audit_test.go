package state_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

func TestTheAuditLogKeepsItsNewestEntriesWithinABound(t *testing.T) {
	s, long := tc.Bare(1, 0), strings.Repeat("é", 1000)
	var earlier state.State
	for i := range 1200 {
		earlier = s
		s = tc.Apply(s, &storage.Command{
			Actor: "admin/a", Audit: fmt.Sprint(i, " ", long), Action: &storage.Command_Note{Note: &storage.Note{Outcome: long}},
		})
	}
	// A text that was cut inside a character could not be stored.
	log := testca.Must(state.Unmarshal(testca.Must(s.Marshal()))).GetAudit()
	if len(log) != 1000 || !strings.HasPrefix(log[0].GetAction(), "200 ") || !strings.HasPrefix(log[999].GetAction(), "1199 ") {
		t.Fatalf("%d entries, from %.10q", len(log), log[0].GetAction())
	}
	if action, outcome := len([]rune(log[0].GetAction())), len([]rune(log[0].GetOutcome())); action != 300 || outcome != 300 {
		t.Errorf("the texts have %d and %d characters", action, outcome)
	}
	if got := earlier.GetAudit()[0].GetAction(); !strings.HasPrefix(got, "199 ") {
		t.Errorf("an earlier state now begins at %.10q", got)
	}
}
