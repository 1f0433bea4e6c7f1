package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// nodeName returns the name under which a host joins by default, so that people may call a node what its host calls itself.
func nodeName(hostname string) string { return strings.ToLower(strings.TrimSuffix(hostname, ".")) }

func findNode(s state.State, name string) (*storage.Node, error) {
	if node := s.Node(nodeName(name)); node != nil {
		return node, nil
	}
	return nil, refusal.NotFound.Errorf("there is no node %.80q; `ctl node list` shows them", name)
}

func (c *clusterService) RemoveNode(ctx context.Context, request *pb.RemoveNodeRequest) (*pb.RemoveNodeResponse, error) {
	call := callOf(ctx)
	response := &pb.RemoveNodeResponse{}
	id, begun := c.Store.State().Receipt(call.receiptKey(request.GetRequestId()))
	if !begun {
		var err error
		if id, response.Notes, err = c.beginRemoval(ctx, request); err != nil || request.GetValidateOnly() {
			return response, err
		}
	}
	for {
		s, changed := c.Store.Watch()
		// The leader starts the token's rotation by itself, so it happens even if the caller has gone.
		if s.Node(nodeName(request.GetName())).GetId() != id && !s.GetTokenLeaked() {
			for _, op := range slices.Backward(s.GetOperations()) {
				if request.GetCompromised() && keys.Named(op.GetRotation().GetKey()).Material == keys.Token {
					response.Operation = call.term.Survey().Operation(op)
					break
				}
			}
			return response, nil
		}
		select {
		case <-changed:
		case <-call.term.Done():
			return nil, refusal.Unavailable.Errorf("the leader changed during the removal, which goes on")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *clusterService) beginRemoval(ctx context.Context, request *pb.RemoveNodeRequest) (id string, notes []string, err error) {
	// Two removals that are each safe may not be safe together.
	c.removing.Lock()
	defer c.removing.Unlock()
	call, s := callOf(ctx), c.Store.State()
	node, err := findNode(s, request.GetName())
	if err != nil {
		return "", nil, err
	}
	notes = []string{"its Node is deleted and its pods are not drained; its identity stops working"}
	if node.GetController() != nil {
		if err := c.checkControllerRemoval(ctx, s, node); err != nil {
			return "", nil, err
		}
		notes = append(notes, controllerNotes(s, node)...)
	}
	if s.Adopting() {
		notes[0] = "its identity stops working; its Node, and any etcd member, stay with " + s.GetAdoption().GetTool() +
			". An adoption that ends without the host deletes its Node"
	}
	if request.GetCompromised() {
		notes = append(notes, compromiseNotes(s, node, c.Resolver.TokenUnshared(s))...)
	}
	if request.GetValidateOnly() {
		return "", notes, nil
	}
	c.Log.Info("removing a node", "node", node.GetName(), "caller", call.caller)
	id, err = call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(request.GetRequestId()),
		Audit:      "remove the node " + node.GetName(),
		Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{
			Name: node.GetName(), Id: node.GetId(), Reason: leader.RemovedByOperator, Permanent: true, Compromised: request.GetCompromised(),
		}},
	})
	return id, notes, err
}

func (c *clusterService) checkControllerRemoval(ctx context.Context, s state.State, node *storage.Node) error {
	call := callOf(ctx)
	if call.caller.Role != identity.Admin {
		return refusal.Denied.Errorf("only an admin may remove a controller")
	}
	if state.Leaving(node) {
		return nil
	}
	if _, err := s.Heir(node); err != nil {
		return err
	}
	if reasons := call.term.QuorumWithout(ctx, s, node, leader.Removed); len(reasons) > 0 {
		return refusal.Precondition.Errorf("%s; nothing was changed. Bring back or remove the controllers that are down first. "+
			"If a majority is gone for good, stop every controlplane-d and run `controlplane-d recover` where the data is",
			strings.Join(reasons, "; "))
	}
	return nil
}

func controllerNotes(s state.State, node *storage.Node) []string {
	remedy := "`ctl rotate all --compromised " + node.GetName() + "`"
	if s.GetFormat() < rotateAllFormat {
		remedy = "`ctl upgrade`, and then " + remedy
	}
	notes := []string{node.GetName() + " held the sealing key, and so every key of the cluster: " +
		"the eyewall, kubernetes, etcd and aggregation CAs, the service-account key, the encryption key and the bootstrap token. " +
		"Wipe its disk. If others may have read it, run " + remedy}
	if len(s.Controllers()) == 3 {
		notes = append(notes, "two controllers remain, which survive no failure; join a third")
	}
	return notes
}

func compromiseNotes(s state.State, node *storage.Node, hostBound bool) []string {
	notes := []string{
		"the bootstrap token is rotated at once, with no overlap",
		"until `ctl rotate ca kubernetes`, these stay valid: the certificates on the host, and any that the old token was used to get. " +
			"One for another node's name can be renewed without end",
		"the Secrets of its pods are known to whoever had the host; replace them",
	}
	gets := "would get a host the new bootstrap token"
	if hostBound && node.GetController() == nil {
		notes[1] = "its kubelet can write nothing and cannot renew, and no host can join under its name until its certificates expire"
		gets = "would enrol another host"
	}
	if token := s.JoinToken(node.GetJoinTokenId()); token != nil && state.TokenStateAt(token, time.Now()) == state.TokenValid {
		notes = append(notes, "the join token that enrolled it is still valid, and "+gets+"; "+
			"end it with `ctl join-token revoke "+token.GetId()+"`")
	}
	return notes
}

func (c *clusterService) CheckStop(ctx context.Context, request *pb.CheckStopRequest) (*pb.CheckStopResponse, error) {
	term := callOf(ctx).term
	survey := term.Survey()
	node, err := findNode(survey.State, request.GetName())
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, op := range survey.State.Unfinished() {
		if state.Restarts(op) && !survey.Still(op) {
			reasons = append(reasons, fmt.Sprintf("operation %d (%s) may be restarting things", op.GetId(), op.GetSummary()))
		}
	}
	if node.GetController() != nil {
		reasons = append(reasons, term.QuorumWithout(ctx, survey.State, node, leader.Stopped)...)
		if survey.OnlyAPIServer(node) {
			reasons = append(reasons, "no other controller's apiserver is healthy")
		}
	}
	return &pb.CheckStopResponse{Ok: len(reasons) == 0, Reasons: reasons}, nil
}
