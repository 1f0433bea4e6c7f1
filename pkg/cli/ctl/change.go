package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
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
	addVerboseFlag(cmd)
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
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit with 2 if there is a change, or the cluster does not yet match the file")
	addDryRunFlag(cmd)
	addIgnoreFindingFlag(cmd)
	cli.Require(cmd, "file")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		change, _, err := fileChange(ctx, cmd, c, *file)
		if err != nil {
			return err
		}
		plan, err := planChange(ctx, cmd, c, change)
		if err != nil {
			return err
		}
		if err := a.format.Print(cmd, plan, func(w io.Writer) { describe.PlanAndUnmet(w, plan) }); err != nil {
			return err
		}
		if err := refusedPlan(plan); err != nil {
			return err
		}
		if *detailed && len(plan.GetFields())+len(plan.GetUnmet()) > 0 {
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
	addDryRunFlag(cmd)
	addIgnoreFindingFlag(cmd)
	cli.Require(cmd, "file")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		change, renderedAt, err := fileChange(ctx, cmd, c, *file)
		if err != nil {
			return err
		}
		request := &pb.ApplyChangeRequest{Change: change, IfRevision: cmp.Or(*base, renderedAt), ForceConflicts: *force}
		return a.change(ctx, cmd, c, flags, request)
	})
	return cmd
}

// fileChange checks the file here, where its lines and the files that it names are. If it has charts, renderedAt is the
// revision whose generated values they keep: on any other, the change could replace a password.
func fileChange(ctx context.Context, cmd *cobra.Command, c *client.Client, path string) (change *pb.Change, renderedAt uint32, err error) {
	live, err := getConfig(ctx, c)
	if err != nil {
		return nil, 0, err
	}
	cluster, err := generators(ctx, cmd).LoadFile(path, cmd.InOrStdin(), live.Cluster)
	if err != nil {
		return nil, 0, err
	}
	if len(chartAddons(cluster)) > 0 {
		renderedAt = live.Revision
	}
	return &pb.Change{Kind: &pb.Change_File{File: string(cluster.JSON())}}, renderedAt, nil
}

// liveConfig also says whether its secrets are left out, as they are for a viewer.
func liveConfig(ctx context.Context, c *client.Client) (cluster *config.Cluster, redacted bool, err error) {
	live, err := getConfig(ctx, c)
	return live.Cluster, live.Redacted, err
}

func getConfig(ctx context.Context, c *client.Client) (client.LiveConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Config(ctx)
}

func planChange(ctx context.Context, cmd *cobra.Command, c *client.Client, change *pb.Change) (*pb.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	request := &pb.PlanChangeRequest{Change: change, SkipDryRun: skipsDryRun(cmd), IgnoreFindings: ignoredFindings(cmd)}
	response, err := c.PlanChange(ctx, request)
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
		describe.Plan(cmd.ErrOrStderr(), plan)
	}
	if err := refusedPlan(plan); err != nil {
		return err
	}
	request.SkipDryRun, request.IgnoreFindings = skipsDryRun(cmd), ignoredFindings(cmd)
	// The server refuses these, and a question whose yes leads to a refusal wastes the answer.
	outdated := request.GetIfRevision() != 0 && request.GetIfRevision() != plan.GetBaseRevision()
	conflicting := len(plan.GetConflicts()) > 0 && !request.GetForceConflicts()
	if plan.GetDisruptive() && !*flags.yes && !outdated && !conflicting {
		if err := a.confirm(ctx, cmd, c, "Change"); err != nil {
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
	op := response.GetOperation()
	revision := cmp.Or(op.GetRevision(), response.GetRevision())
	switch {
	case op == nil && request.GetChange().GetUpgrade() != nil && len(plan.GetFields()) > 0:
		result = fmt.Sprintf("%s stores the newest format, and stays at revision %d.", plan.GetCluster(), response.GetRevision())
	case op != nil && *flags.noWait && op.GetState() != pb.OperationState_OPERATION_STATE_PAUSED:
		result = fmt.Sprintf("Accepted revision %d of %s. Operation %d rolls it out.", revision, plan.GetCluster(), op.GetId())
	case op != nil:
		if response.Operation, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout); err != nil {
			return err
		}
		if len(plan.GetUnmet()) > 0 {
			if err := checkRest(ctx, cmd, c, request.GetChange(), revision); err != nil {
				return err
			}
		}
		result = fmt.Sprintf("%s is at revision %d.", plan.GetCluster(), revision)
	}
	return a.format.Print(cmd, response, func(w io.Writer) { cli.Printf(w, "%s\n", result) })
}

// checkRest looks, after a rollout, at what earlier changes left undone. A rollout answers only for what it changed, but
// a file or a rollback asks for the whole config, and so fails. Other changes only warn.
func checkRest(ctx context.Context, cmd *cobra.Command, c *client.Client, change *pb.Change, revision uint32) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return fmt.Errorf("revision %d is rolled out, but it is not known whether the cluster matches all of it: %w", revision, err)
	}
	unmet := response.GetStatus().GetUnmet()
	if len(unmet) == 0 {
		return nil
	}
	text := describe.Unmet(revision, unmet)
	if change.GetFile() != "" || change.GetRollback() != nil {
		return errors.New(text)
	}
	cli.Warn(cmd, []string{text})
	return nil
}
