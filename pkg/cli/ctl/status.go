package ctl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// shownProblems keeps the status on one screen.
	shownProblems = 8
	// freshWait covers an election.
	freshWait = 3 * time.Second
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the cluster at a glance", Args: cli.Args(0),
		Example: "  ctl status\n  ctl status -o json",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			// One controller may be cut off while the others have a leader, so a stale answer is the last resort.
			fresh, cancel := context.WithTimeout(ctx, freshWait)
			defer cancel()
			response, err := c.GetStatus(fresh, &pb.GetStatusRequest{})
			if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
				last, cancel := context.WithTimeout(ctx, freshWait)
				defer cancel()
				response, err = c.GetStatus(last, &pb.GetStatusRequest{AllowStale: true})
			}
			if err != nil {
				return err
			}
			return a.format.Print(cmd, response.GetStatus(), func(w io.Writer) { printStatus(w, response.GetStatus()) })
		}),
	}
}

func printStatus(w io.Writer, s *pb.Status) {
	var controllers, components []string
	for _, c := range s.GetControllers() {
		controllers = append(controllers, describeController(c, s.GetLeader()))
	}
	for _, c := range s.GetComponents() {
		components = append(components, c.GetName()+" "+c.GetState())
	}
	nodes := s.GetNodes()
	rows := [][]string{
		{"Cluster:", fmt.Sprintf("%s, Kubernetes %s, revision %d", s.GetName(), s.GetKubernetesVersion(), s.GetRevision())},
		{"State:", verdict(s)},
		{"Controllers:", strings.Join(controllers, ", ")},
		{"Nodes:", fmt.Sprintf("%d enrolled, %d connected, %d healthy, %d Ready", nodes.GetEnrolled(), nodes.GetConnected(), nodes.GetConverged(), nodes.GetReady())},
		{"Components:", strings.Join(components, ", ")},
	}
	if s.GetStale() {
		rows[3][1] = fmt.Sprintf("%d enrolled; only a leader hears from them", nodes.GetEnrolled())
	}
	rows = append(rows, []string{"Last backup:", "never"})
	if s.GetBackupTime() != nil {
		rows[len(rows)-1][1] = cli.Ago(s.GetBackupTime().AsTime())
	}
	for _, op := range s.GetOperations() {
		rows = append(rows, []string{"Operation:", fmt.Sprintf("%d, %s: %s, phase %s", op.GetId(), op.GetSummary(), cli.Word(op.GetState()), op.GetPhase())})
	}
	cli.Table(w, rows...)

	problems := s.GetProblems()
	if len(problems) > 0 {
		cli.Printf(w, "\nProblems:\n%s", listProblems(problems))
	}
	cli.PrintRepairs(w, s.GetRepairs())
	if i := slices.IndexFunc(problems, func(p *pb.Problem) bool { return p.GetNode() != "" }); i >= 0 && !s.GetStale() {
		cli.Printf(w, "\nNext: ctl node describe %s\n", problems[i].GetNode())
	}
}

func verdict(s *pb.Status) string {
	switch {
	case s.GetStale():
		return "STALE: no quorum, so this is only what one controller last knew"
	case s.GetReady():
		return "ready"
	case !s.GetApi():
		return "Kubernetes does not answer"
	case s.GetConverged():
		return "converged, not ready"
	}
	return "not converged"
}

func describeController(c *pb.Controller, leader string) string {
	switch {
	case c.GetName() == leader:
		return c.GetName() + " (leader)"
	case !c.GetReachable():
		return c.GetName() + " (unreachable)"
	case !c.GetVoter():
		return c.GetName() + " (not yet a voter)"
	}
	return c.GetName()
}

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
		text.WriteString("  " + describeProblem(problem) + "\n")
		if i == 0 {
			text.WriteString(cli.Quote(problem.GetLog()))
		}
	}
	if len(problems) > shownProblems {
		text.WriteString("  and more; see `ctl node list`\n")
	}
	return text.String()
}
