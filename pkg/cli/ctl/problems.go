package ctl

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These keep the status on one screen.
const (
	shownProblems = 8
	shownAiling   = 3
)

func describeProblem(p *pb.Problem) string {
	if p.GetNode() == "" {
		return p.GetComponent() + ": " + p.GetMessage()
	}
	return p.GetComponent() + " on " + p.GetNode() + ": " + p.GetMessage()
}

// listProblems quotes the log of the first problem only, which is the likeliest cause.
func listProblems(problems []*pb.Problem) string {
	var text strings.Builder
	for i, problem := range problems[:min(len(problems), shownProblems)] {
		text.WriteString("  " + strings.Join(strings.Fields(describeProblem(problem)), " ") + "\n")
		if i == 0 {
			text.WriteString(cli.Quote(problem.GetLog()))
		}
	}
	if len(problems) > shownProblems {
		text.WriteString("  and more; see `ctl node list`\n")
	}
	return text.String()
}

// sumUpProblems says once what ails several nodes. While a host is unhealthy or Kubernetes is down, it
// only counts the Nodes and addons that are not ready.
func sumUpProblems(problems []*pb.Problem) string {
	causes := problems
	if slices.ContainsFunc(problems, func(p *pb.Problem) bool {
		return p.GetBlocks() == pb.Condition_CONDITION_API || p.GetBlocks() == pb.Condition_CONDITION_CONVERGED && p.GetNode() != ""
	}) {
		causes = slices.DeleteFunc(slices.Clone(problems), func(p *pb.Problem) bool { return p.GetBlocks() == pb.Condition_CONDITION_READY })
	}
	var merged []*pb.Problem
	nodes := map[[2]string][]string{}
	ailment := func(p *pb.Problem) [2]string { return [2]string{p.GetComponent(), p.GetMessage()} }
	for _, p := range causes {
		if nodes[ailment(p)] == nil {
			merged = append(merged, proto.CloneOf(p))
		}
		nodes[ailment(p)] = append(nodes[ailment(p)], p.GetNode())
	}
	for _, p := range merged {
		p.Node = strings.Join(cut(nodes[ailment(p)], shownAiling), ", ")
	}
	text := listProblems(merged)
	if symptoms := len(problems) - len(causes); symptoms > 0 {
		text += fmt.Sprintf("  and %d that may follow from these; `ctl status -o yaml` has all\n", symptoms)
	}
	return text
}
