package ctl

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// These keep the status on one screen.
const (
	shownProblems = 8
	shownAiling   = 3
)

// listProblems quotes the log of the first problem only, which is the likeliest cause.
func listProblems(problems []*pb.Problem) string {
	var text strings.Builder
	for i, problem := range problems[:min(len(problems), shownProblems)] {
		text.WriteString("  " + cli.OneLine(health.Describe(problem)) + "\n")
		if i == 0 {
			text.WriteString(cli.Quote(problem.GetLog()))
		}
	}
	if len(problems) > shownProblems {
		text.WriteString("  and more; see `ctl node list`\n")
	}
	return text.String()
}

// sumUpProblems says once what is wrong with several nodes. While a host is unhealthy or Kubernetes is down, it
// leaves out the addons that are not available.
func sumUpProblems(problems []*pb.Problem) string {
	causes := problems
	if slices.ContainsFunc(problems, func(p *pb.Problem) bool {
		return p.GetBlocks() == pb.Condition_CONDITION_API || p.GetBlocks() == pb.Condition_CONDITION_CONVERGED && p.GetNode() != ""
	}) {
		causes = slices.DeleteFunc(slices.Clone(problems), func(p *pb.Problem) bool {
			return p.GetBlocks() == pb.Condition_CONDITION_READY && p.GetNode() == ""
		})
	}
	var merged []*pb.Problem
	nodes := map[[2]string][]string{}
	fault := func(p *pb.Problem) [2]string { return [2]string{p.GetComponent(), p.GetMessage()} }
	for _, p := range causes {
		if nodes[fault(p)] == nil {
			merged = append(merged, proto.CloneOf(p))
		}
		nodes[fault(p)] = append(nodes[fault(p)], p.GetNode())
	}
	for _, p := range merged {
		// A status lists only the first problems of a large cluster, so a count of them would mislead.
		affected := nodes[fault(p)]
		if p.Node = strings.Join(affected[:min(len(affected), shownAiling)], ", "); len(affected) > shownAiling {
			p.Node += " and others"
		}
	}
	text := listProblems(merged)
	if len(problems) > len(causes) {
		text += "  and others that may follow from these; see `ctl status -o yaml`\n"
	}
	return text
}
