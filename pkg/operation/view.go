package operation

import (
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// View is what the leader sees of the cluster, for one operation.
type View struct {
	Now time.Time
	// Since is when this leader began to hear reports. No wave times out on what it could not see.
	Since time.Time
	// Nodes are sorted by name.
	Nodes  []Node
	Addons Addons
	// Chore says what remains of the leader's own work in a phase that has some. It is empty once that is done.
	Chore string
}

// Presence says whether a node can be asked to change.
type Presence int

// The presences.
const (
	// Unknown is a node that has not had time to find a new leader.
	Unknown Presence = iota
	Absent
	Connected
)

// Node is what the leader sees of one node.
type Node struct {
	Name string
	// Controller is true for one that votes in etcd. One that is still joining counts as a worker.
	Controller bool
	Presence   Presence
	// Affected is true if the current phase's target changes the node's bundle.
	Affected bool
	// Harmless is true if that change restarts no pod of the control plane, and so cannot cost a quorum.
	Harmless bool
	// EtcdUp is true if its etcd member runs, whatever else ails it. ChangesEtcd is true if the change restarts that.
	EtcdUp, ChangesEtcd bool
	// Applied is true if the node has written the bundle that it should have now.
	Applied bool
	// Healthy is true if it is connected and all that it last applied runs and answers.
	Healthy bool
	// Failed is true if the node has found that its bundle will not work.
	Failed bool
	// Behind says what on it has yet to take up a new certificate. It is empty if nothing has.
	Behind string
	// Uncertified is true while its kubelet lacks a certificate from an authority that is asked of it.
	Uncertified bool
	// Unmanaged is true for an absent controller, unless its etcd and its apiserver are known to be down too.
	Unmanaged bool
	// Problem says why it is not both applied and healthy.
	Problem *pb.Failure
}

// Addons is what the applier says of the addons that it should have now.
type Addons struct {
	// Waiting names what is not yet applied or rolled out. It is empty when every addon is, or is refused.
	Waiting string
	// Refused names those that Kubernetes refuses. It is nil when there are none.
	Refused *pb.Failure
}

// IsChore reports whether a gate waits for the leader's own work, and not for nodes.
func IsChore(gate storage.Gate) bool {
	return slices.Contains([]storage.Gate{
		storage.Gate_GATE_SNAPSHOT, storage.Gate_GATE_TOKENS, storage.Gate_GATE_REWRITTEN, storage.Gate_GATE_FORGOTTEN,
		storage.Gate_GATE_SEALING_KEY, storage.Gate_GATE_RESEALED, storage.Gate_GATE_PURGED,
	}, gate)
}

// NeedsNodes reports whether an operation's next step depends on a View's Nodes or Addons.
func NeedsNodes(op *storage.Operation) bool {
	phase := state.CurrentPhase(op)
	unbegun := op.GetWaveTime() == nil && !op.GetAllMoved() && phase.GetGate() != storage.Gate_GATE_OVERLAP && phase.GetGate() != storage.Gate_GATE_ADDONS
	return phase.GetOrder() != storage.Order_ORDER_AT_ONCE || !unbegun && !IsChore(phase.GetGate())
}
