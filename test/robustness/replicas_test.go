package robustness

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// replicas remembers a hash for each serial, so a fork is seen even if a snapshot later covers it up.
type replicas struct {
	cluster *cluster
	mu      sync.Mutex
	hashes  map[uint64][]byte
}

// probe returns a replica's serial, and fails the test if that serial has had another hash.
func (r *replicas) probe(ctx context.Context, t *testing.T, i int) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	response, err := r.cluster.asPeer[i].Probe(ctx, &pb.ProbeRequest{Hash: true})
	if err != nil {
		return 0, err
	}
	serial, hash := response.GetSerial(), response.GetHash()
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier, seen := r.hashes[serial]; len(hash) == 0 || seen && !bytes.Equal(earlier, hash) {
		t.Errorf("at serial %d, %s has the hash %x, and an earlier probe found %x", serial, controllerName(i), hash, earlier)
	}
	r.hashes[serial] = hash
	return serial, nil
}

// awaitAgreement returns once all replicas were probed at one serial.
func (r *replicas) awaitAgreement(t *testing.T) uint64 {
	t.Helper()
	var serials [controllers]uint64
	loopback.Eventually(t, "the replicas are at one serial", func() (err error) {
		for i := range serials {
			if serials[i], err = r.probe(t.Context(), t, i); err != nil {
				return err
			}
			if serials[i] != serials[0] {
				return fmt.Errorf("they are at %v", serials[:i+1])
			}
		}
		return nil
	})
	return serials[0]
}
