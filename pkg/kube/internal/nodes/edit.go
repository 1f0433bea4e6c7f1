package nodes

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shareAnnotation records on a Node which labels and taints Eyewall set, so that any later applier
// can remove those and no others.
const shareAnnotation = "eyewall.io/managed"

// share is Eyewall's labels and taints on one Node.
type share struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Taints maps "key:effect", which is a taint's identity, to its value.
	Taints map[string]string `json:"taints,omitempty"`
}

func (s share) equal(other share) bool {
	return maps.Equal(s.Labels, other.Labels) && maps.Equal(s.Taints, other.Taints)
}

// goal is what should be true of one Node.
type goal struct {
	share
	podCIDRs  []string
	ephemeral bool
}

func goalOf(spec *pb.NodeObject) goal {
	g := goal{
		share: share{Labels: spec.GetLabels(), Taints: map[string]string{}}, podCIDRs: spec.GetPodCidrs(), ephemeral: spec.GetEphemeral(),
	}
	for _, taint := range spec.GetTaints() {
		g.Taints[taint.GetKey()+":"+taint.GetEffect()] = taint.GetValue()
	}
	return g
}

func taintID(taint corev1.Taint) string { return taint.Key + ":" + string(taint.Effect) }

// node is the little that is kept of a Node. It never changes.
type node struct {
	name            string
	uid             types.UID
	resourceVersion string
	labels          map[string]string
	taints          []corev1.Taint
	recorded        share
	hasPodCIDR      bool
	ready           bool
	deleting        bool
	created         time.Time
	// downSince is when it stopped being Ready. It means nothing while it is.
	downSince time.Time
	// ailments are the conditions that are not as they should be.
	ailments []*pb.NodeCondition
}

func trim(n *corev1.Node) *node {
	t := &node{
		name: n.Name, uid: n.UID, resourceVersion: n.ResourceVersion, labels: n.Labels, taints: n.Spec.Taints,
		hasPodCIDR: n.Spec.PodCIDR != "", deleting: n.DeletionTimestamp != nil, created: n.CreationTimestamp.Time,
		ailments: ailmentsOf(n),
	}
	if json.Unmarshal([]byte(n.Annotations[shareAnnotation]), &t.recorded) != nil {
		// Without a readable record nothing is known to be ours, so nothing is removed.
		t.recorded = share{}
	}
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady {
			t.ready, t.downSince = c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	return t
}

// sameAs reports whether two states of a Node differ only in what does not matter here, such as a heartbeat.
func (n *node) sameAs(other *node) bool {
	return n.uid == other.uid && n.ready == other.ready && n.hasPodCIDR == other.hasPodCIDR && n.ailsAs(other) &&
		n.recorded.equal(other.recorded) && maps.Equal(n.labels, other.labels) &&
		slices.EqualFunc(n.taints, other.taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

func (n *node) hasLabel(key, value string) bool {
	found, ok := n.labels[key]
	return ok && found == value
}

func (n *node) hasTaint(id, value string) bool {
	return slices.ContainsFunc(n.taints, func(t corev1.Taint) bool { return t.Value == value && taintID(t) == id })
}

// meets reports whether the Node needs no edit.
func (n *node) meets(g goal) bool {
	return n.recorded.equal(g.share) && len(n.drift(g)) == 0 && (n.hasPodCIDR || len(g.podCIDRs) == 0)
}

// drift names the labels and taints that Eyewall set and still wants, and that somebody has removed or changed.
func (n *node) drift(g goal) []string {
	var lost []string
	for key, value := range n.recorded.Labels {
		if wanted, ok := g.Labels[key]; ok && wanted == value && !n.hasLabel(key, value) {
			lost = append(lost, "label "+key)
		}
	}
	for id, value := range n.recorded.Taints {
		if wanted, ok := g.Taints[id]; ok && wanted == value && !n.hasTaint(id, value) {
			lost = append(lost, "taint "+id)
		}
	}
	slices.Sort(lost)
	return lost
}

// patch returns a JSON merge patch that makes the Node meet g. Taints can only be replaced as a
// whole, so the patch holds the resourceVersion and fails if anyone has written since.
func (n *node) patch(g goal) ([]byte, error) {
	labels := map[string]any{}
	for key := range n.recorded.Labels {
		labels[key] = nil
	}
	for key, value := range g.Labels {
		labels[key] = value
	}

	var taints []corev1.Taint
	for _, taint := range n.taints {
		_, ours := n.recorded.Taints[taintID(taint)]
		value, wanted := g.Taints[taintID(taint)]
		if wanted && value == taint.Value || !wanted && !ours {
			taints = append(taints, taint)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(g.Taints)) {
		if !n.hasTaint(id, g.Taints[id]) {
			key, effect, _ := strings.Cut(id, ":")
			taints = append(taints, corev1.Taint{Key: key, Value: g.Taints[id], Effect: corev1.TaintEffect(effect)})
		}
	}
	spec := map[string]any{"taints": taints}
	if !n.hasPodCIDR && len(g.podCIDRs) > 0 {
		spec["podCIDR"], spec["podCIDRs"] = g.podCIDRs[0], g.podCIDRs
	}

	record, err := json.Marshal(g.share)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{
		"metadata": map[string]any{
			"resourceVersion": n.resourceVersion,
			"labels":          labels,
			"annotations":     map[string]string{shareAnnotation: string(record)},
		},
		"spec": spec,
	})
}
