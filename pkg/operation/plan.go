// Package operation is the engine behind every change that takes time. An operation is a list of
// phases, and a phase is a target, an order of nodes and a gate.
//
// The package only decides. Progress is in the replicated state, so a new leader gets the same
// answer from Next as the old one would have.
package operation

import (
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
