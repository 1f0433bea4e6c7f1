package ctl

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// maintenancePlanTimeout leaves the leader time to list a large cluster's pods.
const maintenancePlanTimeout = time.Minute

type maintenanceResponse interface {
	GetPlan() *pb.MaintenancePlan
	GetOperation() *pb.Operation
}

// A maintenanceCall asks for a plan, or starts the operation.
type maintenanceCall func(ctx context.Context, c pb.MaintenanceServiceClient, args []string, planOnly bool) (maintenanceResponse, error)

func (a *app) nodeDrain() *cobra.Command {
	return a.maintaining(&cobra.Command{
		Use: "drain NAME", Short: "Cordon a node and evict its pods, within their disruption budgets", Args: cli.Args(1),
		Example: "  ctl node drain w1 --dry-run\n  ctl node drain w1", ValidArgsFunction: a.complete(nodeNames),
	}, func(ctx context.Context, c pb.MaintenanceServiceClient, args []string, planOnly bool) (maintenanceResponse, error) {
		return c.DrainNode(ctx, &pb.DrainNodeRequest{Name: args[0], ValidateOnly: planOnly})
	})
}

func (a *app) nodeUncordon() *cobra.Command {
	return a.maintaining(&cobra.Command{
		Use: "uncordon NAME", Short: "Let pods onto a node again", Args: cli.Args(1),
		Example: "  ctl node uncordon w1", ValidArgsFunction: a.complete(nodeNames),
	}, func(ctx context.Context, c pb.MaintenanceServiceClient, args []string, planOnly bool) (maintenanceResponse, error) {
		return c.UncordonNode(ctx, &pb.UncordonNodeRequest{Name: args[0], ValidateOnly: planOnly})
	})
}

func (a *app) nodeReboot() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reboot [NAME...]", Short: "Drain, reboot and uncordon hosts in turn",
		Long: `Drain, reboot and uncordon hosts in turn. Each must come back healthy, and the workloads that it had must be
as available as before, until the next begins. Workers go first, then the controllers one at a time, the leader last.`,
		Example: "  ctl node reboot w1 w2\n  ctl node reboot --pool gpu\n  ctl node reboot --all --dry-run",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			names, directive := a.complete(nodeNames)(cmd, nil, typed)
			return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(args, name) }), directive
		},
	}
	pool := cmd.Flags().String("pool", "", "reboot the connected hosts of this pool")
	all := cmd.Flags().Bool("all", false, "reboot every connected host")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if byName, byPool := len(args) > 0, *pool != ""; byName && byPool || *all == (byName || byPool) {
			return errors.New("say which hosts to reboot with one of NAME..., --pool and --all")
		}
		return nil
	}
	return a.maintaining(cmd,
		func(ctx context.Context, c pb.MaintenanceServiceClient, args []string, planOnly bool) (maintenanceResponse, error) {
			return c.RebootNodes(ctx, &pb.RebootNodesRequest{Names: args, Pool: *pool, All: *all, ValidateOnly: planOnly})
		})
}

func (a *app) maintaining(cmd *cobra.Command, call maintenanceCall) *cobra.Command {
	flags := addOperationFlags(cmd)
	planOnly := cmd.Flags().Bool("dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVar(planOnly, "plan", false, "the same as --dry-run")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		ask := func(planOnly bool) (maintenanceResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, maintenancePlanTimeout)
			defer cancel()
			return call(ctx, c.Maintenance(), args, planOnly)
		}
		planned, err := ask(true)
		if err != nil {
			return err
		}
		plan := planned.GetPlan()
		if *planOnly {
			return a.format.Print(cmd, plan, func(w io.Writer) { describe.Maintenance(w, plan) })
		}
		describe.Maintenance(cmd.ErrOrStderr(), plan)
		if plan.GetEvictions() != nil && !*flags.yes {
			if err := a.confirm(ctx, cmd, c, "Go ahead on"); err != nil {
				return err
			}
		}
		started, err := ask(false)
		if err != nil {
			return err
		}
		op := started.GetOperation()
		if !*flags.noWait {
			if op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout); err != nil {
				return err
			}
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}
