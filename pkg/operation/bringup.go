package operation

import (
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// BringUp plans a cluster's first operation. It has no deadline, since nodelet may start at any
// time, and it is not exclusive, so that a change can mend a first config that does not work.
func BringUp(founder string) *storage.Operation {
	return &storage.Operation{
		Kind:    kind.BringUp,
		Summary: "bring up the cluster",
		Phases: []*storage.Phase{
			{Name: "control plane", Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_HEALTHY, Nodes: []string{founder}},
			{Name: "addons", Order: storage.Order_ORDER_AT_ONCE, Gate: storage.Gate_GATE_ADDONS},
		},
	}
}
