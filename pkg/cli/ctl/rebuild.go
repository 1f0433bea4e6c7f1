package ctl

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) etcdRebuild() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rebuild NAME", Short: "Give a member whose data is lost or corrupt the data of the others", Args: cli.Args(1),
		Long: `Take a controller's member out of etcd, and have it join again with the data of the others. Its old data is
set aside on its host, and its apiserver is stopped meanwhile. It is refused if etcd would lose quorum.`,
		Example: "  ctl etcd rebuild c2 --plan\n  ctl etcd rebuild c2 --yes",
	}
	flags := addOperationFlags(cmd)
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		planned, err := callRebuild(ctx, c, &pb.RebuildEtcdMemberRequest{Name: args[0], ValidateOnly: true})
		if err != nil {
			return err
		}
		plan := planned.GetPlan()
		if *planOnly {
			return a.format.Print(cmd, plan, func(w io.Writer) { printRebuildPlan(w, plan) })
		}
		printRebuildPlan(cmd.ErrOrStderr(), plan)
		if plan.GetUnderWay() == 0 && !*flags.yes {
			if err := a.confirm(ctx, cmd, c, "Rebuild the member of "+plan.GetNode()+" in"); err != nil {
				return err
			}
		}
		op, oldData, err := startRebuild(ctx, c, plan)
		if err == nil && !*flags.noWait {
			op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout)
		}
		if op.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED && oldData != "" {
			cli.Printf(cmd.ErrOrStderr(), "What was left of the old data is in %s on %s.\n", oldData, plan.GetNode())
		}
		if err != nil {
			return err
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

// startRebuild only joins one that is under way. Were that to end just now, a call would start another.
func startRebuild(ctx context.Context, c *client.Client, plan *pb.RebuildPlan) (op *pb.Operation, oldData string, err error) {
	if id := plan.GetUnderWay(); id != 0 {
		op, err = pickOperation(ctx, c, []string{strconv.Itoa(int(id))})
		return op, plan.GetOldDataPath(), err
	}
	response, err := callRebuild(ctx, c, &pb.RebuildEtcdMemberRequest{Name: plan.GetNode()})
	return response.GetOperation(), response.GetPlan().GetOldDataPath(), err
}

func callRebuild(ctx context.Context, c *client.Client, request *pb.RebuildEtcdMemberRequest) (*pb.RebuildEtcdMemberResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Etcd().RebuildEtcdMember(ctx, request)
}

func printRebuildPlan(w io.Writer, p *pb.RebuildPlan) {
	if p.GetUnderWay() != 0 {
		cli.Printf(w, "Cluster %s: operation %d rebuilds the etcd member of %s already, and goes on.\n",
			p.GetCluster(), p.GetUnderWay(), p.GetNode())
		return
	}
	cli.Printf(w, "Cluster %s: rebuild the etcd member of %s, in phases:\n", p.GetCluster(), p.GetNode())
	for i, step := range p.GetSteps() {
		cli.Printf(w, "  %d. %s\n", i+1, step)
	}
	cli.Printf(w, "What follows:\n  %s\n", strings.Join(p.GetConsequences(), "\n  "))
}
