package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// namedNodes is how many of a problem's nodes are links.
const namedNodes = 4

type problem struct {
	*pb.Problem
	Badge badge
	Nodes []string
	// Others says that more nodes have it.
	Others bool
	Next   string
}

// withoutRunning returns the problems but for advice, and for operations that merely have not ended, which have a card of their own.
func withoutRunning(s *pb.Status) []*pb.Problem {
	problems, _ := verdict.SplitAdvice(s)
	return slices.DeleteFunc(problems, func(p *pb.Problem) bool {
		op := operationOf(s, p)
		return op != nil && op.GetState() != pb.OperationState_OPERATION_STATE_PAUSED && p.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED
	})
}

func operationOf(s *pb.Status, p *pb.Problem) *pb.Operation {
	for _, op := range s.GetOperations() {
		if p.GetNode() == "" && p.GetComponent() == fmt.Sprint("operation ", op.GetId()) {
			return op
		}
	}
	return nil
}

// problems returns the causes among some, and how many symptoms are left out.
func (v *visit) problems(some []*pb.Problem) (all []problem, symptoms int) {
	causes, symptoms := verdict.Causes(some)
	for _, cause := range causes {
		p := problem{
			Problem: cause.Problem, Badge: badge{warning, "Warning"}, Next: v.next(cause.Problem),
			Nodes: cause.Nodes[:min(len(cause.Nodes), namedNodes)], Others: len(cause.Nodes) > namedNodes,
		}
		switch {
		case p.GetAdvice():
			p.Badge = badge{idle, "Advice"}
		case len(cause.Nodes) > 0 && len(p.GetLog()) == 0 && !slices.ContainsFunc(cause.Nodes, v.outsideWave):
			p.Badge = badge{busy, "Changing"}
		case p.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED:
			p.Badge = badge{bad, "Problem"}
		}
		all = append(all, p)
	}
	return all, symptoms
}

// outsideWave is false for a node whose problem is most likely a step of a change that is going well.
func (v *visit) outsideWave(node string) bool {
	return !v.snapshot.fleet.byName[node].GetConnected() || !slices.ContainsFunc(v.status().GetOperations(), func(op *pb.Operation) bool {
		return op.GetState() == pb.OperationState_OPERATION_STATE_RUNNING &&
			(slices.Contains(op.GetProgress().GetControllersChanging(), node) || strings.Contains(op.GetWaitingFor(), " on "+node+":") ||
				op.GetProgress().GetWorkersChanging() > 0 && !v.snapshot.fleet.byName[node].GetApplied())
	})
}

// next returns the command to run about a problem. It takes none from the message, which a node may have written.
func (v *visit) next(p *pb.Problem) string {
	s, node, component := v.status(), p.GetNode(), p.GetComponent()
	logged := slices.Contains(append(bundle.Processes(), bundle.Runtime, bundle.ControlPlaneD), component)
	readable := logged && v.operates() && v.snapshot.fleet.byName[node].GetConnected()
	switch op := operationOf(s, p); {
	case component == "raft" && node == "":
		return "controlplane-d recover --help"
	case s.GetStale():
		return v.command("status")
	case op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED && op.GetFailure() == nil:
		return v.command("operation", "resume", fmt.Sprint(op.GetId()))
	case op != nil:
		return v.command("operation", "watch", fmt.Sprint(op.GetId()))
	case component == "backup":
		return v.command("backup", "list")
	case component == kind.Adoption:
		return v.command("adopt")
	case readable && !strings.HasPrefix(p.GetMessage(), "its Node"):
		return v.command("logs", node, component)
	case node != "":
		return v.command("node", "describe", node)
	case strings.HasPrefix(component, "revision "):
		return v.command("history")
	}
	words, known := map[string]string{
		bundle.Etcd: "etcd status", "authority": "cert list", "controllers": "join-token create --role controller", "keys": "rotate all --help",
		"encryption": "rotate encryption-key", "release": "upgrade", "kubernetes": "upgrade --help", "reboot": "node reboot --help",
		bundle.Kubelet: "config set kubelet.identity=host",
	}[component]
	owner, _, _ := strings.Cut(component, ".")
	switch {
	case owner == bundle.CoreAddon || slices.ContainsFunc(s.GetComponents(), func(c *pb.Component) bool { return c.GetName() == component }):
		words = "component list"
	case strings.HasSuffix(words, "--help"):
		return "ctl " + words
	case !known:
		words = "status"
	}
	return v.command(strings.Fields(words)...)
}
