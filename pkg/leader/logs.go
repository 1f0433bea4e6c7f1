package leader

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// logWait is long for reading the end of one file.
const logWait = 10 * time.Second

// logRequests holds those that wait for a node's answer.
type logRequests struct {
	last atomic.Uint64
	// open maps a logKey to a chan *pb.SendLogsRequest.
	open sync.Map
}

// logKey has the node in it, so that none can answer for another.
type logKey struct {
	nodeID  string
	request uint64
}

// FetchLog asks a node for a log, over the stream that the node keeps open. It fills in the request's ID.
func (t *Term) FetchLog(ctx context.Context, node *storage.Node, request *pb.LogRequest) ([]string, error) {
	session := t.sessions.live(node.GetId())
	if session == nil {
		return nil, refusal.Precondition.Errorf("%s is not connected; on the host, see `nodelet status` and `journalctl -u eyewall-nodelet`",
			node.GetName())
	}
	request.Id = t.logs.last.Add(1)
	key, answered := logKey{node.GetId(), request.GetId()}, make(chan *pb.SendLogsRequest, 1)
	t.logs.open.Store(key, answered)
	defer t.logs.open.Delete(key)

	for outbox, timeout := session.logRequests, time.After(logWait); ; {
		select {
		case outbox <- request:
			outbox = nil
		case answer := <-answered:
			if answer.GetError() != "" {
				return nil, refusal.NotFound.Errorf("%s: %.1000s", node.GetName(), answer.GetError())
			}
			return answer.GetLines(), nil
		case <-timeout:
			return nil, refusal.Precondition.Errorf("%s did not answer in %s; see `ctl node describe %[1]s`", node.GetName(), logWait)
		case <-t.done:
			return nil, refusal.Unavailable.Errorf("this controller no longer leads")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// AnswerLog hands a node's answer to the FetchLog that waits for it, if one does.
func (t *Term) AnswerLog(nodeID string, answer *pb.SendLogsRequest) {
	if answered, ok := t.logs.open.LoadAndDelete(logKey{nodeID, answer.GetId()}); ok {
		answered.(chan *pb.SendLogsRequest) <- answer
	}
}
