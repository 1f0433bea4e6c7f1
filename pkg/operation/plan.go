// Package operation is the engine behind every change that takes time. An operation is a list of
// phases, and a phase is a target, an order of nodes and a gate.
//
// The package only decides. Progress is in the replicated state, so a new leader gets the same
// answer from Next as the old one would have.
package operation

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// BringUp plans a cluster's first operation. It has no deadline, since nodelet may start at any
// time, and it is not exclusive, so that a change can mend a first config that does not work.
func BringUp(founder string) *storage.Operation {
	return &storage.Operation{
		Summary: "bring up the cluster",
		Phases: []*storage.Phase{
			{Name: "control plane", Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_HEALTHY, Nodes: []string{founder}},
			{Name: "addons", Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_ADDONS},
		},
	}
}

// Change plans the rollout of a config revision: first the hosts, then the addons.
func Change(summary string, revision uint32, rollout config.Rollout, workers int) *storage.Operation {
	timeout := durationpb.New(rollout.Timeout.Std())
	return &storage.Operation{
		Summary:   summary,
		Exclusive: true,
		Revision:  revision,
		Phases: []*storage.Phase{{
			Name:       "hosts",
			Target:     &storage.Target{Revisions: &storage.Revisions{Etcd: revision, Apiserver: revision, Managers: revision, Kubelet: revision}},
			Order:      storage.Order_ORDER_ROLLING,
			Gate:       storage.Gate_GATE_HEALTHY,
			Revertible: true,
			Timeout:    timeout,
			WaveSize:   uint32(rollout.Wave(workers)),
		}, {
			Name:    "addons",
			Target:  &storage.Target{Revisions: &storage.Revisions{Addons: revision}},
			Order:   storage.Order_ORDER_AT_ONCE,
			Gate:    storage.Gate_GATE_ADDONS,
			Timeout: timeout,
		}},
	}
}

// Crossing says which steps of an upgrade change a minor version, after which there is no way back.
type Crossing struct {
	Etcd, Kubernetes bool
	// Begun is true if an earlier operation has taken such a step and stopped halfway.
	Begun bool
}

// Upgrade plans the rollout of a revision with another version. No part may be newer than an
// apiserver that it can reach, so each part moves everywhere before the next begins.
func Upgrade(summary string, revision uint32, rollout config.Rollout, workers int, crossing Crossing) *storage.Operation {
	op := Change(summary, revision, rollout, workers)
	hosts, addons := op.GetPhases()[0], op.GetPhases()[1]
	revertible := !crossing.Begun
	op.Phases = nil
	// An upgrade that has begun has its snapshot. More would crowd that one out, and etcd may be what needs mending.
	if !crossing.Begun {
		op.Phases = []*storage.Phase{{
			Name: "etcd snapshot", Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_SNAPSHOT, Revertible: true, Timeout: hosts.GetTimeout(),
		}}
	}
	for _, part := range []struct {
		name      string
		revisions *storage.Revisions
		crosses   bool
	}{
		{"etcd", &storage.Revisions{Etcd: revision}, crossing.Etcd},
		{"apiservers", &storage.Revisions{Apiserver: revision}, crossing.Kubernetes},
		{"controller managers and schedulers", &storage.Revisions{Managers: revision}, false},
		{"kubelets", &storage.Revisions{Kubelet: revision}, false},
	} {
		phase := proto.CloneOf(hosts)
		phase.Name, phase.Target.Revisions = part.name, part.revisions
		// A new version that never came up on the first controller has changed nothing that lasts.
		phase.Canary = revertible && part.crosses
		revertible = revertible && !part.crosses
		phase.Revertible = revertible
		op.Phases = append(op.Phases, phase)
	}
	op.Phases = append(op.Phases, addons)
	return op
}
