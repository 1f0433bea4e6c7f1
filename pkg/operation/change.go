package operation

import (
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Change plans the rollout of a config revision: first the hosts, then the addons.
func Change(summary string, revision uint32, rollout config.Rollout, workers int) *storage.Operation {
	p := pace{rollout, workers}
	hosts := &storage.Revisions{Etcd: revision, Apiserver: revision, Managers: revision, Kubelet: revision}
	return &storage.Operation{
		Kind: kind.Change, Summary: summary, Exclusive: true, Revision: revision,
		Phases: undo.Mark(
			undo.Step{Phase: p.rolling("hosts", storage.Gate_GATE_HEALTHY, &storage.Target{Revisions: hosts})},
			p.addons(revision),
		),
	}
}
