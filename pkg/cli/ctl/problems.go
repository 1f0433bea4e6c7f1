package ctl

import (
	"fmt"
	"slices"
	"strings"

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

// listProblems takes them causes first. It quotes the log of the first only, says once what ails several
// nodes, and leaves out Nodes and addons that are not ready while a host is unhealthy or Kubernetes is down.
func listProblems(problems []*pb.Problem) string {
	caused := slices.ContainsFunc(problems, func(p *pb.Problem) bool {
		return p.GetBlocks() == pb.Condition_CONDITION_API || p.GetBlocks() == pb.Condition_CONDITION_CONVERGED && p.GetNode() != ""
	})
	type ailment struct{ component, message string }
	var order []ailment
	nodes, symptoms := map[ailment][]string{}, 0
	for _, p := range problems {
		if caused && p.GetBlocks() == pb.Condition_CONDITION_READY {
			symptoms++
			continue
		}
		key := ailment{p.GetComponent(), p.GetMessage()}
		if nodes[key] == nil {
			order = append(order, key)
		}
		nodes[key] = append(nodes[key], p.GetNode())
	}

	var text strings.Builder
	for i, key := range order[:min(len(order), shownProblems)] {
		merged := &pb.Problem{Component: key.component, Node: strings.Join(cut(nodes[key], shownAiling), ", "), Message: key.message}
		text.WriteString("  " + strings.Join(strings.Fields(describeProblem(merged)), " ") + "\n")
		if i == 0 {
			text.WriteString(cli.Quote(problems[0].GetLog()))
		}
	}
	if len(order) > shownProblems {
		text.WriteString("  and more; see `ctl node list`\n")
	}
	if symptoms > 0 {
		fmt.Fprintf(&text, "  and %d that may follow from these; `ctl status -o yaml` has all\n", symptoms)
	}
	return text.String()
}
