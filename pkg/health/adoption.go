package health

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// unanswered returns why Kubernetes is not known to answer, or nil. Until it is adopted there is no applier to ask.
func (s *Survey) unanswered() *pb.Problem {
	if s.State.Adopting() && slices.ContainsFunc(s.Nodes, func(node Node) bool { return node.Runs(bundle.APIServer) }) {
		return nil
	}
	_, problem := s.kubernetes()
	return problem
}

// watched says what comes next for a cluster that another tool still runs.
func (s *Survey) watched() []*pb.Problem {
	if !s.State.Watching() {
		return nil
	}
	message := s.State.GetAdoption().GetTool() + " runs this cluster, and Eyewall only watches; take it over with `ctl adopt`"
	if failure := s.State.LatestAdoption().GetFailure(); failure != nil {
		message += ". The last attempt was undone: " + failure.GetMessage()
	}
	return []*pb.Problem{{Blocks: pb.Condition_CONDITION_READY, Component: kind.Adoption, Message: message}}
}
