package leader

import (
	"context"
	"errors"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/leader/internal/decide"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// deliverSealingKey makes the new key, unless this leader has the one that an earlier leader made.
// The other controllers fetch it. It never enters raft, where the old key would open it.
func (t *Term) deliverSealingKey(ctx context.Context, s state.State, op *storage.Operation) error {
	generation := s.GetLastSealingGeneration()
	if generation <= s.GetSealingGeneration() || !t.Resolver.SealingKeys().Has(generation) {
		reserve := &storage.Command_ReserveSealingKey{ReserveSealingKey: &storage.ReserveSealingKey{}}
		result, err := t.Store.Apply(ctx, &storage.Command{Action: reserve})
		if err != nil {
			return err
		}
		reserved, _ := strconv.ParseUint(result, 10, 32)
		if generation = uint32(reserved); t.MakeSealingKey(generation) != nil {
			return errors.New("the leader to write the new key; see its log")
		}
	}
	return decide.SealingKeyDelivered(s, t.Monitor.Custodies(), generation, op.GetRotation().GetForce())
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

func (t *Term) checkPurged(_ context.Context, s state.State, _ *storage.Operation) error {
	return decide.Purged(s, t.Monitor.Custodies())
}
