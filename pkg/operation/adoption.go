package operation

import (
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// TaskAddressPeers has etcd's members call each other at the addresses that Eyewall knows them by.
const TaskAddressPeers = "address-peers"

// Adoption plans the takeover of a cluster that another tool runs. Kubelets go first: every host has then been tried
// while the way back is still open, and the first new apiserver can verify them all.
func Adoption(s state.State, rollout config.Rollout) *storage.Operation {
	p := paceOf(s, rollout)
	hosts := func(name string, stage pb.AdoptionStage) *storage.Phase {
		return p.rolling(name, storage.Gate_GATE_HEALTHY, &storage.Target{Stage: stage})
	}
	snapshot, peers := task.Phase("etcd snapshot", task.SnapshotEtcd), task.Phase("etcd's peer URLs", TaskAddressPeers)
	snapshot.Timeout, peers.Timeout = p.timeout(), p.timeout()
	addons := p.addons(0)
	addons.Phase.Target = &storage.Target{Stage: adoption.Addons}
	return &storage.Operation{
		Kind: kind.Adoption, Summary: "adopt the cluster from " + s.GetAdoption().GetTool(), Exclusive: true,
		Phases: undo.Mark(
			undo.Step{Phase: snapshot},
			undo.Step{Phase: hosts("kubelets", adoption.Kubelets)},
			undo.Step{Phase: hosts("control planes", adoption.ControlPlane)},
			undo.Step{Phase: peers, Cost: undo.Something},
			addons,
			undo.Step{Phase: hosts("settle", adoption.Done)},
		),
	}
}

// Inherit plans the first operation of a cluster that another tool runs. No host changes.
func Inherit(tool string) *storage.Operation {
	return &storage.Operation{
		Kind: kind.BringUp, Summary: "watch the cluster that " + tool + " runs",
		Phases: []*storage.Phase{atOnce("watch", storage.Gate_GATE_DELIVERED, nil)},
	}
}

// Record plans the storing of a revision while Eyewall only watches. No host has any of it, so there is nothing to try or to undo.
func Record(summary string, revision uint32) *storage.Operation {
	all := &storage.Revisions{Etcd: revision, Apiserver: revision, Managers: revision, Kubelet: revision, Addons: revision}
	return &storage.Operation{
		Kind: kind.Change, Summary: summary, Revision: revision,
		Phases: []*storage.Phase{atOnce("store", storage.Gate_GATE_DELIVERED, &storage.Target{Revisions: all})},
	}
}

// needsEveryHost reports whether the phase may leave no host behind: the next would count on what this one does to it.
func (e engine) needsEveryHost() bool {
	return e.op.GetKind() == kind.Adoption && e.phase.GetRevertible() && !e.reverting()
}
