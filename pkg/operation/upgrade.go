package operation

import (
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Crossing says which steps of an upgrade change a minor version, after which there is no way back.
type Crossing struct {
	Etcd, Kubernetes bool
	// Begun is true if an earlier operation has taken such a step and stopped halfway.
	Begun bool
}

// Upgrade plans the rollout of a revision with another version or release. No part may be newer than
// an apiserver that it can reach, so each part moves everywhere before the next begins.
func Upgrade(summary string, revision uint32, rollout config.Rollout, workers int, crossing Crossing) *storage.Operation {
	p := pace{rollout, workers}
	part := func(name string, revisions *storage.Revisions, newMinor bool) undo.Step {
		step := undo.Step{Phase: p.rolling(name, storage.Gate_GATE_HEALTHY, &storage.Target{Revisions: revisions})}
		if crossing.Begun {
			step.Cost = undo.Something
		} else if newMinor {
			step.Cost = undo.OnceServing
		}
		return step
	}
	snapshot := task.Phase("etcd snapshot", task.SnapshotEtcd)
	snapshot.Timeout = p.timeout()
	steps := []undo.Step{
		{Phase: snapshot},
		part("etcd", &storage.Revisions{Etcd: revision}, crossing.Etcd),
		part("apiservers", &storage.Revisions{Apiserver: revision}, crossing.Kubernetes),
		part("controller managers and schedulers", &storage.Revisions{Managers: revision}, false),
		part("kubelets", &storage.Revisions{Kubelet: revision}, false),
		p.addons(revision),
	}
	if crossing.Begun {
		// It has its snapshot. More would crowd that one out, and etcd may be what needs mending.
		steps = steps[1:]
	}
	return &storage.Operation{Kind: kind.Upgrade, Summary: summary, Exclusive: true, Revision: revision, Phases: undo.Mark(steps...)}
}
