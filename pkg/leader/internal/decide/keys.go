package decide

import (
	"errors"
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// SealingKeyDelivered returns what remains before a generation of the sealing key may be used, or nil.
// held is what each controller that answers says of its keys, by node ID.
func SealingKeyDelivered(s state.State, held map[string]*pb.Custody, generation uint32, force bool) error {
	absent, err := await(s, held, "fetch the new key", func(c *pb.Custody) bool { return slices.Contains(c.GetSealingKeys(), generation) })
	// Once the secrets are sealed with it, the key must survive what they survive.
	onMajority := 2*len(absent) < len(s.Controllers())
	if err == nil && len(absent) > 0 && (!force || !onMajority) {
		return errors.New(operation.Absentees(absent))
	}
	return err
}

// Purged returns what remains before retired keys are erased, or nil. An absent controller purges when it returns.
func Purged(s state.State, held map[string]*pb.Custody) error {
	_, err := await(s, held, "erase the old key", func(c *pb.Custody) bool { return c.GetPurged() >= s.GetPurgeIndex() })
	return err
}

// await returns the controllers that do not answer, and an error for one that answers and is not done.
func await(s state.State, held map[string]*pb.Custody, what string, done func(*pb.Custody) bool) (absent []string, err error) {
	for _, node := range s.Controllers() {
		switch keys := held[node.GetId()]; {
		case state.Leaving(node):
		case keys == nil:
			absent = append(absent, node.GetName())
		case !done(keys):
			return nil, fmt.Errorf("controlplane-d on %s to %s", node.GetName(), what)
		}
	}
	return absent, nil
}
