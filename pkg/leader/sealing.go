package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// deliverSealingKey makes the new key, unless this leader has the one that an earlier leader made.
// The other controllers fetch it. It never enters raft, where the old key would open it.
func (t *Term) deliverSealingKey(ctx context.Context, s state.State, op *storage.Operation) error {
	generation := s.GetLastSealingGeneration()
	if generation <= s.GetSealingGeneration() || !t.Resolver.SealingKeys().Has(generation) {
		result, err := t.Store.Apply(ctx, &storage.Command{Action: &storage.Command_ReserveSealingKey{ReserveSealingKey: &storage.ReserveSealingKey{}}})
		if err != nil {
			return err
		}
		reserved, _ := strconv.ParseUint(result, 10, 32)
		if generation = uint32(reserved); t.MakeSealingKey(generation) != nil {
			return errors.New("the leader to write the new key; see its log")
		}
	}
	absent, err := t.awaitControllers(s, "fetch the new key", func(c *pb.Custody) bool { return slices.Contains(c.GetSealingKeys(), generation) })
	// Once the secrets are sealed with it, the key must survive what they survive.
	if err == nil && len(absent) > 0 && (!op.GetRotation().GetForce() || 2*len(absent) >= len(s.Controllers())) {
		return errors.New(operation.Absentees(absent))
	}
	return err
}

func (t *Term) reseal(ctx context.Context, _ state.State, _ *storage.Operation) error {
	for {
		command, err := t.Resolver.Reseal(t.Store.State())
		if command == nil {
			return err
		}
		if err := t.propose(ctx, command); err != nil {
			return err
		}
	}
}

// checkPurged waits for no absent controller. That one purges when it returns.
func (t *Term) checkPurged(_ context.Context, s state.State, _ *storage.Operation) error {
	_, err := t.awaitControllers(s, "erase the old key", func(c *pb.Custody) bool { return c.GetPurged() >= s.GetPurgeIndex() })
	return err
}

// awaitControllers returns the controllers that do not answer, and an error for one that answers and is not done.
func (t *Term) awaitControllers(s state.State, task string, done func(*pb.Custody) bool) (absent []string, err error) {
	custodies := t.Monitor.Custodies()
	for _, node := range s.Controllers() {
		switch custody := custodies[node.GetId()]; {
		case state.Leaving(node):
		case custody == nil:
			absent = append(absent, node.GetName())
		case !done(custody):
			return nil, fmt.Errorf("controlplane-d on %s to %s", node.GetName(), task)
		}
	}
	return absent, nil
}
