package ctl

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) operationSkipWait() *cobra.Command {
	cmd := &cobra.Command{
		Use: "skip-wait ID", Short: "Go on with an operation that only waits for time to pass", Args: cli.Args(1),
		Example: "  ctl operation skip-wait 12",
	}
	flags := addOperationFlags(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		op, err := pickOperation(ctx, c, args)
		if err != nil {
			return err
		}
		if op.GetEndTime() == nil && op.GetResumeTime() == nil && !*flags.yes {
			until := ""
			if end := op.GetWaitEndTime(); end != nil {
				until = " until " + end.AsTime().Format(time.RFC3339)
			}
			cli.Printf(cmd.ErrOrStderr(), "Operation %d (%s) of %s is in the phase %q%s. If that is cut short, tokens in use may be refused.\n",
				op.GetId(), op.GetSummary(), cmp.Or(c.Cluster, "the cluster"), op.GetPhase(), until)
			if err := a.confirm(ctx, cmd, c, "Go on now in"); err != nil {
				return err
			}
		}
		if op, err = control(ctx, c, op, pb.Control_CONTROL_SKIP_WAIT); err == nil && !*flags.noWait {
			op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout)
		}
		if err != nil {
			return err
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}
