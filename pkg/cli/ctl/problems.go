package ctl

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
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

// sumUpProblems lists the causes, each with some of its nodes.
func sumUpProblems(problems []*pb.Problem) string {
	causes, symptoms := verdict.Causes(problems)
	var merged []*pb.Problem
	for _, cause := range causes {
		// A count of the nodes would mislead, since the status may not list them all.
		p := proto.CloneOf(cause.Problem)
		if p.Node = strings.Join(cause.Nodes[:min(len(cause.Nodes), shownAiling)], ", "); len(cause.Nodes) > shownAiling {
			p.Node += " and others"
		}
		merged = append(merged, p)
	}
	text := listProblems(merged)
	if symptoms > 0 {
		text += "  and others that may follow from these; see `ctl status -o yaml`\n"
	}
	return text
}
