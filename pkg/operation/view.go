package operation

import (
	"time"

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
	// Snapshot says why the operation has no etcd snapshot. It is empty once it has one.
	Snapshot string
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
