package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// rollout plans the operation that takes the cluster to next.
func rollout(
	s state.State, resolver *desired.Resolver, live, next *config.Cluster, revision uint32, summary string,
) (*storage.Operation, error) {
	if s.Watching() {
		return operation.Record(summary, revision), nil
	}
	op, err := changeOrUpgrade(s, resolver, live, next, revision, summary)
	if both := issuerChange(live, next); err == nil && both != nil && operation.KeepsIssuers(s) {
		operation.AcceptBothIssuers(s, op, both, next.Rollout)
	}
	return op, err
}

// changeOrUpgrade chooses an upgrade if some part of the cluster has another version or release than next.
func changeOrUpgrade(
	s state.State, resolver *desired.Resolver, live, next *config.Cluster, revision uint32, summary string,
) (*storage.Operation, error) {
	// Kubelets move last on the hosts, so their revision is the one that every host has reached.
	settled, err := resolver.Config(s, s.GetTarget().GetRevisions().GetKubelet())
	if err != nil {
		return nil, err
	}
	workers := s.NodeCount() - len(s.Controllers())
	under, ahead := crossingOf(settled, live), crossingOf(live, next)
	underWay := under.Etcd || under.Kubernetes
	if underWay && (ahead.Etcd || ahead.Kubernetes) {
		return nil, refusal.Precondition.Errorf("the upgrade to %s has not finished, and a further one would break the skew policy; "+
			"`ctl status` shows what it waits for", live.KubernetesVersion)
	}
	var steps []string
	if was, now := live.Release.Renderer(), next.Release.Renderer(); was != now {
		steps = append(steps, fmt.Sprintf("the manifests from renderer %d to %d", was, now))
	}
	if live.KubernetesVersion != next.KubernetesVersion {
		steps = append(steps, "Kubernetes from "+live.KubernetesVersion+" to "+next.KubernetesVersion)
	}
	switch {
	case len(steps) > 0:
		summary = "upgrade " + strings.Join(steps, " and ")
	case !underWay && !ahead.Etcd && !halfDone(s):
		return operation.Change(summary, revision, next.Rollout, workers), nil
	}
	ahead.Begun = underWay
	// Hosts soak as their kubelets' revision says, and kubelets move last.
	pace := next.Rollout
	pace.Timeout = max(pace.Timeout, 2*settled.Rollout.Soak)
	return operation.Upgrade(summary, revision, pace, workers, ahead), nil
}

func crossingOf(from, to *config.Cluster) operation.Crossing {
	was, now := from.EtcdRelease(), to.EtcdRelease()
	return operation.Crossing{Kubernetes: from.Minor() != to.Minor(), Etcd: was != nil && now != nil && was.Minor() != now.Minor()}
}

// halfDone reports whether an operation that gave way has left some nodes ahead of the others.
func halfDone(s state.State) bool {
	return slices.ContainsFunc(s.GetOperations(), func(op *storage.Operation) bool {
		return op.GetEndTime() != nil && len(op.GetMoved()) > 0
	})
}
