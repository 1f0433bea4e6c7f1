package api

import (
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/leader"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// admission is a candidate that may join.
type admission struct {
	cluster *config.Cluster
	enroll  *storage.EnrollNode
	// earlier is the record of an earlier join with the same keys, or nil.
	earlier             *storage.Node
	nodelet, controller pki.Request
}

func (n *nodeService) Inspect(ctx context.Context, request *pb.InspectRequest) (*pb.InspectResponse, error) {
	a, err := n.admit(callOf(ctx).term, request.GetCandidate())
	if err != nil {
		return nil, err
	}
	return &pb.InspectResponse{
		Requirements: render.Requirements(a.cluster, a.enroll.GetNode().GetPool()),
		Time:         timestamppb.Now(),
		Enrolled:     a.earlier != nil,
	}, nil
}

func (n *nodeService) Enroll(ctx context.Context, request *pb.EnrollRequest) (*pb.EnrollResponse, error) {
	call := callOf(ctx)
	a, err := n.admit(call.term, request.GetCandidate())
	if err != nil {
		return nil, err
	}
	node, id := a.enroll.GetNode(), a.earlier.GetId()
	if a.earlier == nil {
		command := &storage.Command{Action: &storage.Command_EnrollNode{EnrollNode: a.enroll}}
		// Workers come and go by the thousand, and their records name their tokens.
		if node.GetController() != nil {
			command.Audit = "enrol the controller " + node.GetName() + " with the join token " + node.GetJoinTokenId()
		}
		if id, err = call.write(ctx, command); err != nil {
			return nil, err
		}
		n.Log.Info("enrolled a node",
			"node", node.GetName(), "pool", node.GetPool(), "addresses", node.GetAddresses(), "token", node.GetJoinTokenId())
	}

	s, now := n.Store.State(), time.Now()
	response := &pb.EnrollResponse{
		Cluster: s.GetClusterName(), Pool: s.Node(node.GetName()).GetPool(), Ca: desired.Trusted(s, state.EyewallCA), Servers: s.Servers(),
	}
	who := identity.Identity{Role: identity.Node, Name: node.GetName(), ID: id}
	response.Certificate, err = n.Resolver.SignIdentity(s, who, a.nodelet, now)
	if err == nil && node.GetController() != nil {
		who.Role = identity.Controller
		response.ControllerCertificate, err = n.Resolver.SignIdentity(s, who, a.controller, now)
	}
	return response, err
}

// admit makes every check of a join before anything is proposed, so a refusal costs no raft write.
// The token comes first: a stranger learns nothing about the cluster.
func (n *nodeService) admit(term *leader.Term, candidate *pb.Candidate) (*admission, error) {
	s, now := n.Store.State(), time.Now()
	presented, err := identity.ParseJoinToken(candidate.GetToken())
	if err != nil {
		return nil, refusal.Unauthenticated.Errorf("%v", err)
	}
	token, err := s.FindToken(presented.ID, presented.SecretHash())
	if err != nil {
		return nil, err
	}
	a, err := describe(candidate, token)
	if err != nil {
		return nil, err
	}
	if a.cluster, err = n.Resolver.Newest(s); err != nil {
		return nil, err
	}
	node := a.enroll.GetNode()
	// A host whose answer was lost has spent the token's use, and must still be able to finish.
	if a.earlier = s.Enrolled(node); a.earlier != nil && a.earlier.GetJoinTokenId() == token.GetId() {
		return a, nil
	}
	if err := state.CheckToken(token, node.GetRole(), now); err != nil || a.earlier != nil {
		return a, err
	}

	if err := nodename.CheckNew(node.GetName()); err != nil {
		return nil, err
	}
	if err := s.CheckNameIsSafe(node.GetName()); err != nil && a.cluster.Kubelet.HostBound() {
		return nil, err
	}
	if err := checkJoiner(s, a.cluster, candidate); err != nil {
		return nil, err
	}
	pool, ok := a.cluster.Pool(token.GetPool())
	if !ok {
		return nil, refusal.Precondition.Errorf("join token %s is for the pool %q, which the cluster no longer has; make a new token",
			token.GetId(), token.GetPool())
	}
	// A pool that is still being rolled out may yet be reverted, which would leave the node in none.
	if settled, err := n.Resolver.Config(s, s.GetTarget().GetRevisions().GetKubelet()); err != nil {
		return nil, err
	} else if _, ok := settled.Pool(pool.Name); !ok {
		return nil, refusal.Unavailable.Errorf("the change that adds the pool %q is still being rolled out", pool.Name)
	}
	if err := desired.CheckHost(a.cluster, node, desired.OnLoopback(s)); err != nil {
		return nil, err
	}
	if err := checkAdopted(s, a.cluster, candidate, node); err != nil {
		return nil, err
	}
	a.enroll.Revision, a.enroll.MaxNodes = s.GetRevision(), uint32(a.cluster.MaxNodes())
	if rivals := s.Rivals(node); pool.Ephemeral && len(rivals) > 0 {
		if a.enroll.Replaces, err = replaceable(term, a.cluster, rivals); err != nil {
			return nil, err
		}
	}
	return a, s.CheckEnrolment(a.enroll, now)
}

// describe turns a candidate into the record that it would get.
func describe(candidate *pb.Candidate, token *storage.JoinToken) (a *admission, err error) {
	node := &storage.Node{
		Id: identity.NewID(), Name: candidate.GetName(), Role: candidate.GetRole(), Addresses: candidate.GetAddresses(),
		Pool: token.GetPool(), JoinTokenId: token.GetId(),
	}
	a = &admission{enroll: &storage.EnrollNode{Node: node}}
	if a.nodelet, err = parseCSR("candidate.csr", candidate.GetCsr()); err != nil {
		return nil, err
	}
	node.KeyHash = a.nodelet.KeyHash
	if candidate.GetRole() != pb.NodeRole_NODE_ROLE_CONTROLLER {
		return a, nil
	}
	if a.controller, err = parseCSR("candidate.controller_csr", candidate.GetControllerCsr()); err != nil {
		return nil, err
	}
	if candidate.GetPort() == 0 || candidate.GetPort() > math.MaxUint16 {
		return nil, refusal.InvalidField("candidate.port", "a controller's port must be from 1 to %d", math.MaxUint16)
	}
	node.Controller = &storage.Controller{Port: candidate.GetPort(), KeyHash: a.controller.KeyHash}
	return a, nil
}

// replaceable returns the IDs of the rivals that are ephemeral and silent. For one that has only
// just gone, the candidate is told to try again: its Lease will soon show whether it lives.
func replaceable(term *leader.Term, cluster *config.Cluster, rivals []*storage.Node) ([]string, error) {
	survey := term.Survey()
	var ids []string
	for _, rival := range rivals {
		node := survey.Node(rival.GetName())
		if pool, _ := cluster.Pool(rival.GetPool()); node == nil || node.Connected || !pool.Ephemeral {
			continue
		}
		if _, silent := survey.SilentFor(node, cluster); !silent || node.Presence == operation.Unknown {
			return nil, refusal.Unavailable.Errorf("the name or address is held by %s, which has no stream but may be alive: "+
				"its Kubernetes Lease is not known to be silent", rival.GetName())
		}
		ids = append(ids, rival.GetId())
	}
	return ids, nil
}
