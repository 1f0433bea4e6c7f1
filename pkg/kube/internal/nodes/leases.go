package nodes

import (
	"context"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// leasePoll is well within the ten seconds between a kubelet's renewals.
	leasePoll = 2 * time.Second
	// leaseOverdue is two missed renewals.
	leaseOverdue = 20 * time.Second
)

// leaseLog holds when each Lease was last seen to change. Only this host's clock is used, because a
// node whose own is wrong must not be forgotten for it.
type leaseLog map[string]leaseState

type leaseState struct {
	exists  bool
	renewed time.Time
	since   time.Time
}

// observe returns the log after a look at the Leases. renewals has the renewTime of each that exists.
func (l leaseLog) observe(now time.Time, nodes []string, renewals map[string]time.Time) leaseLog {
	next := make(leaseLog, len(nodes))
	for _, name := range nodes {
		renewed, exists := renewals[name]
		state, known := l[name]
		if !known || state.exists != exists || !state.renewed.Equal(renewed) {
			state = leaseState{exists: exists, renewed: renewed, since: now}
		}
		next[name] = state
	}
	return next
}

func (l leaseLog) silent(now time.Time) map[string]time.Time {
	silent := map[string]time.Time{}
	for name, state := range l {
		if !state.exists || now.Sub(state.since) >= leaseOverdue {
			silent[name] = state.since
		}
	}
	return silent
}

// SilentLeases returns, for each ephemeral node whose Lease is missing or overdue, since when.
func (k *Keeper) SilentLeases() map[string]time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	silent := maps.Clone(k.silent)
	maps.DeleteFunc(silent, func(name string, _ time.Time) bool { return !k.goals[name].ephemeral })
	return silent
}

func (k *Keeper) watchLeases(ctx context.Context, client *conn.Client) {
	var log leaseLog
	for {
		log = k.readLeases(ctx, client, log)
		k.setSilent(log.silent(time.Now()))
		if !watch.Sleep(ctx, leasePoll) {
			return
		}
	}
}

// readLeases returns an empty log after a failure: kubelets may have been unable to renew meanwhile.
func (k *Keeper) readLeases(ctx context.Context, client *conn.Client, log leaseLog) leaseLog {
	var ephemeral []string
	k.mu.Lock()
	for name, g := range k.goals {
		if g.ephemeral {
			ephemeral = append(ephemeral, name)
		}
	}
	k.mu.Unlock()
	if len(ephemeral) == 0 {
		return nil
	}
	// An answer that takes half a renewal period is too old to judge by.
	ctx, cancel := context.WithTimeout(ctx, leaseOverdue/4)
	defer cancel()
	var leases coordinationv1.LeaseList
	if client.Coordination.Get().Namespace(corev1.NamespaceNodeLease).Resource("leases").Do(ctx).Into(&leases) != nil {
		return nil
	}
	renewals := make(map[string]time.Time, len(leases.Items))
	for _, lease := range leases.Items {
		renewals[lease.Name] = time.Time{}
		if lease.Spec.RenewTime != nil {
			renewals[lease.Name] = lease.Spec.RenewTime.Time
		}
	}
	return log.observe(time.Now(), ephemeral, renewals)
}

func (k *Keeper) setSilent(silent map[string]time.Time) {
	k.mu.Lock()
	same := maps.EqualFunc(k.silent, silent, time.Time.Equal)
	k.silent = silent
	k.mu.Unlock()
	if !same {
		k.config.Changed()
	}
}
