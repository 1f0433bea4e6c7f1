package ctl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the cluster at a glance", Args: cli.Args(0),
		Example: "  ctl status\n  ctl status --watch\n  ctl status --check\n  ctl status --all-contexts\n  ctl status -o json",
	}
	watching := cmd.Flags().BoolP("watch", "w", false, "show it again at each change, until Ctrl-C")
	check := cmd.Flags().Bool("check", false, "exit with 1 if there is any problem; advice does not count")
	cmd.MarkFlagsMutuallyExclusive("watch", "check")
	all := cmd.Flags().Bool("all-contexts", false, "show a line for the cluster of each context; exit with 1 if any gives no status")
	cmd.MarkFlagsMutuallyExclusive("watch", "all-contexts")
	one := a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		if *watching {
			return a.watchStatus(ctx, cmd, c)
		}
		s, err := verdict.ReadStatus(ctx, c)
		if err != nil {
			return err
		}
		if err := a.format.Print(cmd, s, func(w io.Writer) { printStatus(w, s) }); err != nil || !*check {
			return err
		}
		return checkStatus(s)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all {
			return a.statusOfAll(cmd, *check)
		}
		return one(cmd, args)
	}
	return cmd
}

// checkStatus fails unless all is well.
func checkStatus(s *pb.Status) error {
	if problems, _ := verdict.SplitAdvice(s); len(problems) > 0 {
		return fmt.Errorf("%s has a problem: %s", s.GetName(), cli.OneLine(health.Describe(problems[0])))
	}
	if !s.GetReady() {
		return fmt.Errorf("%s is not ready", s.GetName())
	}
	return nil
}

// watchStatus outlasts controllers that do not answer, since that is when people watch.
func (a *app) watchStatus(ctx context.Context, cmd *cobra.Command, c *client.Client) error {
	var shown *pb.Status
	for changes := c.StatusChanges(ctx); ; {
		select {
		case <-changes:
		case <-ctx.Done():
			return nil // Ctrl-C is how a watch ends.
		}
		s, err := verdict.ReadStatus(ctx, c)
		switch {
		case ctx.Err() != nil:
			continue
		case verdict.Unanswered(err):
			cli.Warn(cmd, []string{err.Error()})
		case err != nil:
			return err
		case !proto.Equal(s, shown):
			if a.format == cli.YAMLFormat {
				cli.Printf(cmd.OutOrStdout(), "---\n")
			}
			err := a.format.Print(cmd, s, func(w io.Writer) {
				if !cli.ClearScreen(w) && shown != nil {
					cli.Printf(w, "\n")
				}
				printStatus(w, s)
			})
			if err != nil {
				return err
			}
		}
		shown = s
	}
}

func printStatus(w io.Writer, s *pb.Status) {
	state, colour := stateOf(s)
	var controllers, components []string
	for _, c := range s.GetControllers() {
		text := describeController(c, s.GetLeader())
		if slices.ContainsFunc(s.GetControllers(), func(other *pb.Controller) bool {
			return other.GetVersion() != "" && other.GetVersion() != c.GetVersion()
		}) && c.GetVersion() != "" {
			text += " at " + c.GetVersion()
		}
		if address := c.GetVirtualIp(); address != "" {
			text += " holds " + address
		}
		controllers = append(controllers, text)
	}
	for _, c := range s.GetComponents() {
		components = append(components, c.GetName()+" "+c.GetState())
	}
	nodes := s.GetNodes()
	rows := [][]string{
		{"Cluster:", fmt.Sprintf("%s, Kubernetes %s, revision %d", s.GetName(), s.GetKubernetesVersion(), s.GetRevision())},
		{"State:", state},
		{"Controllers:", strings.Join(controllers, ", ")},
		{"Nodes:", fmt.Sprintf("%d enrolled, %d connected, %d %s", nodes.GetEnrolled(), nodes.GetConnected(), nodes.GetReady(), verdict.AllWell)},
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
		rows = append(rows, []string{
			"Operation:", fmt.Sprintf("%d, %s: %s, phase %s", op.GetId(), op.GetSummary(), cli.Word(op.GetState()), op.GetPhase()),
		})
	}
	var table strings.Builder
	cli.Table(&table, rows...)
	cli.Highlight(w, table.String(), " "+state+"\n", colour)

	problems, advice := verdict.SplitAdvice(s)
	if len(problems) > 0 {
		cli.Printf(w, "\nProblems:\n%s", sumUpProblems(problems))
	}
	if len(advice) > 0 {
		cli.Printf(w, "\nAdvice:\n%s", listProblems(advice))
	}
	cli.PrintRepairs(w, s.GetRepairs())
	if next := nextCommand(s); next != "" {
		cli.Printf(w, "\nNext: %s\n", next)
	}
}

// nextCommand answers the first problem, which is the likeliest cause.
func nextCommand(s *pb.Status) string {
	var first *pb.Problem
	if len(s.GetProblems()) > 0 {
		first = s.GetProblems()[0]
	}
	held := slices.IndexFunc(s.GetOperations(), func(op *pb.Operation) bool {
		return op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED && op.GetFailure() == nil
	})
	unfit := slices.IndexFunc(s.GetControllers(), func(c *pb.Controller) bool { return c.GetDiskFault() != "" })
	switch {
	case unfit >= 0:
		return "make room on the disk of " + s.GetControllers()[unfit].GetName() + ", or repair it"
	case s.GetStale():
		return "start the missing controllers; if most are gone for good, see `controlplane-d recover --help`"
	case first.GetNode() != "" && (first.GetBlocks() != pb.Condition_CONDITION_UNSPECIFIED ||
		first.GetComponent() == bundle.Nodelet || first.GetComponent() == bundle.Kubelet):
		return "ctl node describe " + first.GetNode()
	case slices.ContainsFunc(s.GetComponents(), func(c *pb.Component) bool { return c.GetState() == "failed" }):
		return "ctl component list"
	case held >= 0:
		return fmt.Sprint("ctl operation resume ", s.GetOperations()[held].GetId())
	case len(s.GetOperations()) > 0:
		return "ctl operation watch"
	case len(s.GetUnmet()) > 0:
		return "ctl history"
	case slices.ContainsFunc(s.GetProblems(), func(p *pb.Problem) bool { return p.GetComponent() == kind.Adoption }):
		return "ctl adopt"
	case !s.GetReady():
		return "ctl wait"
	}
	return ""
}

func stateOf(s *pb.Status) (string, cli.Colour) {
	switch verdict.Of(s) {
	case verdict.NoQuorum:
		return "STALE: no quorum, so this is only what one controller last knew", cli.Red
	case verdict.Problems:
		return "serving, with problems", cli.Yellow
	case verdict.Ready:
		return "ready", cli.Green
	case verdict.NoAPI:
		return "Kubernetes does not answer", cli.Red
	case verdict.NotReady:
		return "converged, not ready", cli.Yellow
	}
	return "not converged", cli.Yellow
}

func describeController(c *pb.Controller, leader string) string {
	switch {
	case c.GetName() == leader && c.GetDiskFault() != "":
		return c.GetName() + " (leader, disk fault)"
	case c.GetDiskFault() != "":
		return c.GetName() + " (disk fault)"
	case c.GetName() == leader:
		return c.GetName() + " (leader)"
	case !c.GetReachable():
		return c.GetName() + " (unreachable)"
	case !c.GetVoter():
		return c.GetName() + " (not yet a voter)"
	}
	return c.GetName()
}
