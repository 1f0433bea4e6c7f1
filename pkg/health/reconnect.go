package health

import (
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// reconnectGrace covers a client's keepalive noticing that the old leader's host is dead.
	reconnectGrace = 20 * time.Second
	// reconnectTurn is about what one node's new stream, with a handshake, costs a small controller.
	reconnectTurn = time.Millisecond
)

// ReconnectDelay returns how long a node should wait when it has lost its leader. Thousands of
// handshakes at once would time out, be made again, and keep raft from the processor. Subnets are given
// out from zero, so they serve as places in a queue.
func ReconnectDelay(s state.State, node *storage.Node) time.Duration {
	if node.GetController() != nil {
		return 0
	}
	return time.Duration(int(node.GetSubnet())%max(1, s.NodeCount())) * reconnectTurn
}

// reconnecting reports whether nodes may still be on their way to this leader, and so do not count as absent.
func (s *Survey) reconnecting(now time.Time) bool {
	return now.Sub(s.Since) < reconnectGrace+time.Duration(s.State.NodeCount())*reconnectTurn
}
