// Package task names the work that the leader does itself, in a phase that moves no node through a gate.
package task

import storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"

// The tasks that format 1 has. A further one declares its name beside the phases that run it.
const (
	SnapshotEtcd      = "snapshot-etcd"
	CheckTokens       = "check-tokens"
	RewriteSecrets    = "rewrite-secrets"
	ForgetAuthorities = "forget-authorities"
	DeliverSealingKey = "deliver-sealing-key"
	Reseal            = "reseal"
	PurgeKeys         = "purge-keys"
)

// format1 holds the gates by which format 1 names its tasks.
//
//nolint:staticcheck // This is the one place that reads them.
var format1 = map[storage.Gate]string{
	storage.Gate_GATE_SNAPSHOT:    SnapshotEtcd,
	storage.Gate_GATE_TOKENS:      CheckTokens,
	storage.Gate_GATE_REWRITTEN:   RewriteSecrets,
	storage.Gate_GATE_FORGOTTEN:   ForgetAuthorities,
	storage.Gate_GATE_SEALING_KEY: DeliverSealingKey,
	storage.Gate_GATE_RESEALED:    Reseal,
	storage.Gate_GATE_PURGED:      PurgeKeys,
}

// Of returns the task that a phase runs, or "" if it moves nodes through a gate.
func Of(phase *storage.Phase) string {
	if phase.GetTask() != "" {
		return phase.GetTask()
	}
	return InFormat1(phase.GetGate())
}

// InFormat1 returns the task that a gate of format 1 stands for, or "".
func InFormat1(gate storage.Gate) string { return format1[gate] }

// Phase returns a phase that runs a task.
func Phase(title, name string) *storage.Phase {
	phase := &storage.Phase{Name: title, Order: storage.Order_ORDER_AT_ONCE, Task: name}
	for gate, old := range format1 {
		if old == name {
			phase.Gate = gate
		}
	}
	return phase
}
