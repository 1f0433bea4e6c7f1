package undo_test

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestWhereAnOperationCanGoBack(t *testing.T) {
	const reverting = pb.OperationState_OPERATION_STATE_REVERTING
	var steps []undo.Step
	for _, cost := range []undo.Cost{undo.Nothing, undo.Nothing, undo.OnceServing, undo.Nothing, undo.OnceServing} {
		steps = append(steps, undo.Step{Phase: &storage.Phase{}, Cost: cost})
	}
	phases, one, two := undo.Mark(steps...), []string{"c1"}, []string{"c1", "c2"}
	for name, c := range map[string]struct {
		op                           *storage.Operation
		possible, endsWithWave, more bool
	}{
		"in the first phase": {op: &storage.Operation{Moved: two}, possible: true},
		"in the second":      {op: &storage.Operation{Phase: 1, Moved: two}, possible: true, more: true},
		"before the canary":  {op: &storage.Operation{Phase: 2}, possible: true, more: true},
		"while the canary tries": {
			op: &storage.Operation{Phase: 2, Moved: one, Wave: one}, possible: true, endsWithWave: true, more: true,
		},
		"while the canary goes back":    {op: &storage.Operation{Phase: 2, Moved: one, State: reverting}, possible: true, more: true},
		"once the canary has passed":    {op: &storage.Operation{Phase: 2, Moved: one}, more: true},
		"at the second node":            {op: &storage.Operation{Phase: 2, Moved: two, Wave: one}, more: true},
		"in a free phase after that":    {op: &storage.Operation{Phase: 3}},
		"at a second new minor version": {op: &storage.Operation{Phase: 4, Moved: one, Wave: one}},
	} {
		c.op.Phases = phases
		possible, ends, more := undo.Possible(c.op), undo.EndsWithWave(c.op), undo.GoesFurther(c.op)
		if possible != c.possible || ends != c.endsWithWave || more != c.more || (undo.Refusal(c.op) == nil) != c.possible {
			t.Errorf("%s: possible %t, ends with the wave %t, goes further %t", name, possible, ends, more)
		}
	}
}

func TestARotationThatCannotGoBackNamesTheWayOn(t *testing.T) {
	err := undo.Refusal(&storage.Operation{Rotation: &storage.Rotation{Key: "etcd"}, Phases: []*storage.Phase{{}}})
	if err == nil || !strings.Contains(err.Error(), "--force") {
		t.Errorf("got %v", err)
	}
}
