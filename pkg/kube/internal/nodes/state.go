package nodes

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// State is what a Node's workloads depend on.
type State struct {
	// Labels and Taints must not be changed.
	Labels  map[string]string
	Taints  []corev1.Taint
	Created time.Time
	Ready   bool
	// DownSince is when it stopped being Ready. It means nothing while it is.
	DownSince time.Time
}

// States returns every Node, enrolled or not, by name. known is false while they cannot be listed.
func (k *Keeper) States() (states map[string]State, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	states = make(map[string]State, len(k.live))
	for name, n := range k.live {
		states[name] = State{Labels: n.labels, Taints: n.taints, Created: n.created, Ready: n.ready, DownSince: n.downSince}
	}
	return states, k.known
}

// after returns n as the successor of old, which may be nil. It prefers what this host saw to the time in the
// Ready condition, which comes from another host's clock and starts again between False and Unknown.
func (n *node) after(old *node, now time.Time) *node {
	next := *n
	switch seen := old != nil && old.uid == n.uid; {
	case seen && !old.ready:
		next.downSince = old.downSince
	case seen, n.downSince.After(now):
		next.downSince = now
	}
	return &next
}
