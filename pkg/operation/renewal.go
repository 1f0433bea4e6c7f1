package operation

import (
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// RenewLeaves plans new leaf certificates for every host. It needs no turn: Restart deals with
// the processes that do not reload them.
func RenewLeaves(s state.State) *storage.Operation {
	return &storage.Operation{
		Kind: kind.Renewal, Summary: "renew the leaf certificates", Rotation: &storage.Rotation{Key: state.Leaves},
		Phases: []*storage.Phase{atOnce("renew", storage.Gate_GATE_SERVED, renewal(s, state.Leaves))},
	}
}

// Restart plans the restart of processes that go on serving a certificate that was replaced.
// processes are as state.Restart names them.
func Restart(s state.State, processes []string, rollout config.Rollout) *storage.Operation {
	return &storage.Operation{
		Kind: kind.Restart, Summary: "restart what has not reloaded its certificate", Exclusive: true,
		Phases: []*storage.Phase{paceOf(s, rollout).rolling("restart", storage.Gate_GATE_HEALTHY, renewal(s, processes...))},
	}
}

func renewal(s state.State, names ...string) *storage.Target {
	target := &storage.Target{Renewals: map[string]uint32{}}
	for _, name := range names {
		target.Renewals[name] = s.GetTarget().GetRenewals()[name] + 1
	}
	return target
}
