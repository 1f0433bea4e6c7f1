package health

import (
	"fmt"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const daemon = bundle.ControlPlaneD

func raftProblems(controllers []*pb.Controller) []*pb.Problem {
	var problems []*pb.Problem
	for _, controller := range controllers {
		problem := &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Node: controller.GetName(), Component: daemon}
		switch {
		case !controller.GetReachable():
			problem.Message = "does not answer; check that `controlplane-d run` is running on it"
		case controller.GetDiskFault() != "":
			problem.Message = controller.GetDiskFault() + ", so it does not count towards quorum; make room on the disk or repair it, " +
				"and it returns by itself"
		// A lone second controller waits a minute for its vote, and nothing waits for that.
		case !controller.GetVoter() && len(controllers) > 2:
			problem.Message = "has no vote in raft yet"
		default:
			continue
		}
		problems = append(problems, problem)
	}
	if len(controllers) == 2 {
		problems = append(problems, &pb.Problem{
			Component: "controllers", Message: "two voters survive no failure, as quorum needs both; join a third controller",
		})
	}
	return problems
}

// joinProblems lists the controllers that are on their way in or out.
func (s *Survey) joinProblems() []*pb.Problem {
	var problems []*pb.Problem
	for _, node := range s.State.Controllers() {
		controller := node.GetController()
		problem := &pb.Problem{Blocks: pb.Condition_CONDITION_CONVERGED, Node: node.GetName(), Component: bundle.Etcd}
		switch failure := controller.GetSetback(); {
		case state.Leaving(node):
			problem.Component, problem.Message = daemon, "is being removed from raft and etcd"
		case failure.GetFinal():
			problem.Message = failure.GetMessage() + "; mend the cause, and run `ctl etcd rebuild " + node.GetName() + "`"
		case failure != nil:
			problem.Message = failure.GetMessage() + "; it is tried again, or remove it with `ctl node remove`"
		case controller.GetRebuilding() != nil:
			problem.Message = "is being rebuilt"
		// A recovered etcd would forget every later member until it is confirmed, with or without an apiserver.
		case s.WithoutKubernetes() && (!controller.GetEtcd().GetSoleSurvivor() || !s.State.EtcdHasRun()):
			continue
		case controller.GetEtcd() == nil:
			problem.Message = "waits to be added as a learner; they join in turn, each once it votes in raft and while all members are up"
		case controller.GetEtcd().GetLearner():
			problem.Message = "is a learner, and catching up"
		case controller.GetEtcd().GetSoleSurvivor():
			problem.Message = "is restarting as the only member"
		case !controller.GetServing():
			problem.Component, problem.Message = bundle.APIServer, "is starting"
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems
}

// Stale returns what a controller knows when there is no leader. Nodes report to the leader only, so
// it says nothing of their health.
func Stale(s state.State, resolver *desired.Resolver, controllers []*pb.Controller) (*pb.Status, error) {
	c, err := resolver.Newest(s)
	if err != nil {
		return nil, err
	}
	cause := &pb.Problem{Blocks: pb.Condition_CONDITION_API, Component: "raft", Message: "there is no leader: " + whyLeaderless(controllers)}
	return &pb.Status{
		Name: c.Name, KubernetesVersion: c.KubernetesVersion, Revision: s.GetRevision(), Stale: true,
		BackupTime: s.GetBackupTime(), Format: s.GetFormat(), Renderer: c.Release.Renderer(),
		Controllers: controllers, Nodes: &pb.NodeCounts{Enrolled: uint32(s.NodeCount())},
		Components: Take(s, resolver, Unheard, s.GetCreateTime().AsTime(), s.GetCreateTime().AsTime()).Components(c),
		Problems:   append([]*pb.Problem{cause}, raftProblems(controllers)...),
	}, nil
}

func whyLeaderless(controllers []*pb.Controller) string {
	voters, answering := 0, 0
	var unfit []string
	for _, controller := range controllers {
		if controller.GetVoter() {
			voters++
			if controller.GetReachable() {
				answering++
			}
			if controller.GetDiskFault() != "" {
				unfit = append(unfit, controller.GetName())
			}
		}
	}
	needed := voters/2 + 1
	if answering >= needed && len(unfit) > 0 {
		return fmt.Sprintf("%d of %d voters answer and can write, and quorum needs %d. Make room on the disk of %s, or repair it; "+
			"a leader is then elected unasked", answering-len(unfit), voters, needed, strings.Join(unfit, ", "))
	}
	return fmt.Sprintf("%d of %d voters answer, and quorum needs %d. Start the others; "+
		"if they are gone for good, run `controlplane-d recover` on a survivor", answering, voters, needed)
}

// OnlyAPIServer reports whether Kubernetes would have no healthy apiserver without this controller's.
func (s *Survey) OnlyAPIServer(node *storage.Node) bool {
	for _, other := range s.State.Controllers() {
		if other != node && other.GetController().GetServing() && s.Node(other.GetName()).Runs(bundle.APIServer) {
			return false
		}
	}
	return s.State.EtcdHasRun() && s.Node(node.GetName()).Runs(bundle.APIServer)
}
