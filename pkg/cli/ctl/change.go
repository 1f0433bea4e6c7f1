package ctl

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// changeTimeout bounds planning or accepting a change. The largest addons take seconds to check.
const changeTimeout = 2 * time.Minute

// operationFlags are those of every command that starts an operation.
type operationFlags struct {
	yes, noWait *bool
	timeout     *time.Duration
}

func addOperationFlags(cmd *cobra.Command) operationFlags {
	return operationFlags{
		yes:     cli.YesFlag(cmd),
		noWait:  cmd.Flags().Bool("no-wait", false, "start the operation and return"),
		timeout: cli.DurationFlag(cmd, "timeout", time.Hour, "how long to wait; the operation itself goes on"),
	}
}

func (a *app) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan -f FILE", Short: "Show what applying a cluster file would do", Args: cli.Args(0), Example: "  ctl plan -f cluster.yaml",
	}
	file := cli.FileFlag(cmd)
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit with 2 if there is a change")
	cli.Require(cmd, "file")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		change, err := fileChange(ctx, cmd, c, *file)
		if err != nil {
			return err
		}
		plan, err := planChange(ctx, cmd, c, change)
		if err != nil {
			return err
		}
		if err := a.format.Print(cmd, plan, func(w io.Writer) { printPlan(w, plan) }); err != nil {
			return err
		}
		if *detailed && len(plan.GetFields()) > 0 {
			return cli.ExitStatus(2)
		}
		return nil
	})
	return cmd
}

func (a *app) apply() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Make the cluster match a cluster file", Args: cli.Args(0),
		Example: "  ctl apply -f cluster.yaml\n  ctl apply -f cluster.yaml --if-revision 7 --yes",
	}
	file, flags := cli.FileFlag(cmd), addOperationFlags(cmd)
	base := cmd.Flags().Uint32("if-revision", 0, "refuse unless the config is still at this revision")
	force := cmd.Flags().Bool("force-conflicts", false, "go ahead although the file undoes a toggle or a config set")
	cli.Require(cmd, "file")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		change, err := fileChange(ctx, cmd, c, *file)
		if err != nil {
			return err
		}
		return a.change(ctx, cmd, c, flags, &pb.ApplyChangeRequest{Change: change, IfRevision: *base, ForceConflicts: *force})
	})
	return cmd
}

// fileChange checks the file here, where its lines and the files that it names are.
func fileChange(ctx context.Context, cmd *cobra.Command, c *client.Client, path string) (*pb.Change, error) {
	live, _, err := liveConfig(ctx, c)
	if err != nil {
		return nil, err
	}
	cluster, err := config.LoadFile(path, cmd.InOrStdin(), live)
	if err != nil {
		return nil, err
	}
	return &pb.Change{Kind: &pb.Change_File{File: string(cluster.JSON())}}, nil
}

// liveConfig also says whether its secrets are left out, as they are for a viewer.
func liveConfig(ctx context.Context, c *client.Client) (live *config.Cluster, redacted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.GetConfig(ctx, &pb.GetConfigRequest{})
	if err != nil {
		return nil, false, err
	}
	if live, err = config.FromJSON([]byte(response.GetFile())); err != nil {
		return nil, false, err
	}
	live.Release = release.FromProto(response.GetRelease())
	return live, response.GetRedacted(), nil
}

func planChange(ctx context.Context, cmd *cobra.Command, c *client.Client, change *pb.Change) (*pb.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	response, err := c.PlanChange(ctx, &pb.PlanChangeRequest{Change: change})
	cli.Warn(cmd, response.GetPlan().GetWarnings())
	return response.GetPlan(), err
}

// change shows the plan, asks if it restarts or deletes something, applies it and follows the rollout.
func (a *app) change(
	ctx context.Context, cmd *cobra.Command, c *client.Client, flags operationFlags, request *pb.ApplyChangeRequest,
) error {
	plan, err := planChange(ctx, cmd, c, request.GetChange())
	if err != nil {
		return err
	}
	if len(plan.GetFields()) > 0 {
		printPlan(cmd.ErrOrStderr(), plan)
	}
	// The server refuses these, and a question whose yes leads to a refusal wastes the answer.
	outdated := request.GetIfRevision() != 0 && request.GetIfRevision() != plan.GetBaseRevision()
	conflicting := len(plan.GetConflicts()) > 0 && !request.GetForceConflicts()
	if plan.GetDisruptive() && !*flags.yes && !outdated && !conflicting {
		if err := cli.Confirm(cmd, "Change the cluster "+plan.GetCluster()+"?"); err != nil {
			return err
		}
	}
	// With --yes, a toggle or an assignment means the same on any revision, so scripts may run them side by side.
	if request.GetIfRevision() == 0 && (!*flags.yes || request.GetChange().GetFile() != "" || request.GetChange().GetRollback() != nil) {
		request.IfRevision = plan.GetBaseRevision()
	}

	accepting, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	response, err := c.ApplyChange(accepting, request)
	if err != nil {
		return err
	}
	result := fmt.Sprintf("No change: %s stays at revision %d.", plan.GetCluster(), response.GetRevision())
	switch op := response.GetOperation(); {
	case op == nil && request.GetChange().GetUpgrade() != nil && len(plan.GetFields()) > 0:
		result = fmt.Sprintf("%s stores the newest format, and stays at revision %d.", plan.GetCluster(), response.GetRevision())
	case op != nil && *flags.noWait:
		result = fmt.Sprintf("Accepted revision %d of %s. Operation %d rolls it out.", op.GetRevision(), plan.GetCluster(), op.GetId())
	case op != nil:
		if response.Operation, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout); err != nil {
			return err
		}
		result = fmt.Sprintf("%s is at revision %d.", plan.GetCluster(), op.GetRevision())
	}
	return a.format.Print(cmd, response, func(w io.Writer) { cli.Printf(w, "%s\n", result) })
}
