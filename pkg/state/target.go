package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// The names of the keys. Each is an axis of the target.
const (
	EyewallCA         = keys.EyewallCA
	KubernetesCA      = keys.KubernetesCA
	EtcdCA            = keys.EtcdCA
	AggregationCA     = keys.AggregationCA
	ServiceAccountKey = keys.ServiceAccount
	EncryptionKey     = keys.Encryption
	BootstrapToken    = keys.BootstrapToken
	// SealingKey is only rotated under this name. It has no keyring and is no axis.
	SealingKey = keys.Sealing
)

// Leaves is the renewal that has every leaf certificate issued anew.
const Leaves = keys.Leaves

// Restart names the renewal that restarts one process on one node.
func Restart(node, component string) string { return node + "/" + component }

// TargetOf returns what a node should have: the cluster's target, but for the axes on which an
// operation has moved that node.
func (s State) TargetOf(node string) *storage.Target {
	target := s.GetTarget()
	for _, op := range s.GetOperations() {
		if HasMoved(op, node) {
			target = Overlay(target, CurrentPhase(op).GetTarget())
		}
	}
	return target
}

// HasMoved reports whether a node has the target of the operation's current phase.
func HasMoved(op *storage.Operation, node string) bool {
	_, found := slices.BinarySearch(op.GetMoved(), node)
	return found || op.GetAllMoved()
}

// LeftAhead reports whether operations that gave way have left a node on their targets, and whether
// target sets every axis on which they have.
func (s State) LeftAhead(node string, target *storage.Target) (ahead, covered bool) {
	covered = true
	for _, op := range s.GetOperations() {
		if op.GetEndTime() != nil && HasMoved(op, node) {
			ahead, covered = true, covered && covers(target, CurrentPhase(op).GetTarget())
		}
	}
	return ahead, covered
}

// Overlay returns base with the axes that top sets.
func Overlay(base, top *storage.Target) *storage.Target {
	if top == nil {
		return base
	}
	under, over := numbers(base.GetRevisions()), numbers(top.GetRevisions())
	for i := range under {
		under[i] = cmp.Or(over[i], under[i])
	}
	issuers := merged(base.GetIssuers(), top.GetIssuers())
	maps.DeleteFunc(issuers, func(_ uint32, kept *storage.Issuers) bool { return len(kept.GetNames()) == 0 })
	return &storage.Target{
		Revisions: revisions(under), Keys: merged(base.GetKeys(), top.GetKeys()), Renewals: merged(base.GetRenewals(), top.GetRenewals()),
		Issuers: issuers, Stage: cmp.Or(top.GetStage(), base.GetStage()),
	}
}

func merged[K comparable, V any](base, top map[K]V) map[K]V {
	all := make(map[K]V, len(base))
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}

// replacedBy returns the values that base has on the axes that top sets. A renewal is never undone, nor is an issuer.
func replacedBy(base, top *storage.Target) *storage.Target {
	under := numbers(base.GetRevisions())
	for i, moved := range numbers(top.GetRevisions()) {
		if moved == 0 {
			under[i] = 0
		}
	}
	trust := without(base.GetKeys(), func(name string, _ *storage.Trust) bool { return top.GetKeys()[name] == nil })
	replaced := &storage.Target{Revisions: revisions(under), Keys: trust}
	if top.GetStage() != 0 {
		replaced.Stage = base.GetStage()
	}
	return replaced
}

// covers reports whether a sets every axis that b sets.
func covers(a, b *storage.Target) bool {
	set := numbers(a.GetRevisions())
	for i, number := range numbers(b.GetRevisions()) {
		if number != 0 && set[i] == 0 {
			return false
		}
	}
	for name := range b.GetKeys() {
		if a.GetKeys()[name] == nil {
			return false
		}
	}
	return b.GetStage() == 0 || a.GetStage() != 0
}

func numbers(r *storage.Revisions) []uint32 {
	return []uint32{r.GetEtcd(), r.GetApiserver(), r.GetManagers(), r.GetKubelet(), r.GetAddons()}
}

func revisions(n []uint32) *storage.Revisions {
	return &storage.Revisions{Etcd: n[0], Apiserver: n[1], Managers: n[2], Kubelet: n[3], Addons: n[4]}
}
