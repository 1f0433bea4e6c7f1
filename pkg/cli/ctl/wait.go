package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) wait() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait", Short: "Wait until the cluster is ready", Args: cli.Args(0),
		Long: `Wait until the cluster meets a condition, and show how far it has come meanwhile.

  api        Kubernetes answers.
  converged  Also: no change is under way, paused or standing as failed, and at least --nodes nodes,
             all connected nodes and all controllers have their desired state and are healthy.
  ready      Also: those Nodes are Ready and under no pressure, and the components are available.
             With no pod network of Eyewall's, Nodes need not be Ready, nor components available.`,
		Example: "  ctl wait --nodes 5\n  ctl wait --for api --timeout 2m",
	}
	nodes := cmd.Flags().Uint("nodes", 0, "how many nodes to expect, controllers included")
	condition := cmd.Flags().String("for", "ready", "api, converged or ready")
	timeout := cli.DurationFlag(cmd, "timeout", 10*time.Minute, "how long to wait")
	addVerboseFlag(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		goal := client.Goal{Nodes: int(*nodes), Condition: pb.Condition(pb.Condition_value["CONDITION_"+strings.ToUpper(*condition)])}
		if goal.Condition == pb.Condition_CONDITION_UNSPECIFIED {
			return fmt.Errorf("--for: %q is not api, converged or ready", *condition)
		}
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()

		snapshot := progress.Snapshot{Condition: goal.Condition, Nodes: goal.Nodes}
		view, end := startView(cmd, snapshot)
		last := []*pb.Problem{{Component: "controlplane-d", Message: "has not answered"}}
		status, err := c.WaitWithStatus(ctx, goal, func(status *pb.Status, blockers []*pb.Problem) {
			if last = blockers; status == nil {
				snapshot.Silence = blockers[0].GetMessage()
			} else {
				snapshot.Status, snapshot.Blockers, snapshot.Silence = status, blockers, ""
			}
			view.Show(snapshot)
		})
		if err == nil {
			view.Show(progress.Snapshot{Condition: goal.Condition, Nodes: goal.Nodes, Status: status})
		}
		elapsed := end()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("timed out after %s waiting for %s:\n%s", *timeout, cli.Word(goal.Condition),
				strings.TrimRight(listProblems(last), "\n"))
		case errors.Is(err, context.Canceled):
			return errors.New("interrupted")
		case err != nil:
			return err
		}
		return a.format.Print(cmd, status, func(w io.Writer) {
			cli.Printf(w, "%s: %s after %s, %d of %d nodes healthy\n", status.GetName(), cli.Word(goal.Condition), elapsed,
				status.GetNodes().GetConverged(), status.GetNodes().GetEnrolled())
		})
	})
	return cmd
}
