package ctl

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// daemonsWait is how long ctl adopt gives daemons that have only just been started.
const daemonsWait = time.Minute

func (a *app) adopt() *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt", Short: "Take over a running kubeadm or Typhoon cluster, host by host", Args: cli.Args(0),
		Long: `Take over a running kubeadm or Typhoon cluster, host by host. It comes after "controlplane-d adopt" on one
controller and "join --adopt" on every other host. Repeating the command follows the adoption that is under way.

Until the last controller has moved, a failed gate or "ctl operation abort" returns every host to its old tool.`,
		Example: "  ctl adopt --plan\n  ctl adopt --yes",
	}
	flags := addOperationFlags(cmd)
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		response, err := awaitAdoptionPlan(ctx, cmd, c, min(daemonsWait, *flags.timeout))
		if err != nil {
			return err
		}
		plan, op := response.GetPlan(), response.GetOperation()
		show := func(w io.Writer) { printAdoptionPlan(w, plan, op) }
		var blocked error
		if len(plan.GetObstacles())+len(plan.GetAwaited()) > 0 {
			blocked = errors.New("the cluster cannot be adopted yet, and nothing was changed")
		}
		if *planOnly || plan.GetDone() && op == nil {
			return errors.Join(a.format.Print(cmd, plan, show), blocked)
		}
		if show(cmd.ErrOrStderr()); blocked != nil {
			return blocked
		}
		if op == nil {
			if !*flags.yes {
				if err := a.confirm(ctx, cmd, c, "Adopt"); err != nil {
					return err
				}
			}
			if response, err = callAdopt(ctx, c, &pb.AdoptRequest{}); err != nil {
				return err
			}
			op = response.GetOperation()
		}
		if !*flags.noWait {
			if op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout); err != nil {
				return err
			}
		}
		if op.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED && !plan.GetDone() {
			cli.Printf(cmd.ErrOrStderr(), "The cluster is Eyewall's, so use %s on it no more. Take a backup with `ctl backup`.\n"+
				"`ctl component enable coredns` and `ctl component enable kube-proxy` take those over too.\n", plan.GetTool())
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

// awaitAdoptionPlan asks again for as long as all that stands in the way may pass by itself.
func awaitAdoptionPlan(ctx context.Context, cmd *cobra.Command, c *client.Client, limit time.Duration) (*pb.AdoptResponse, error) {
	const title = "Checking that the cluster can be adopted"
	view, end := startView(cmd, progress.Snapshot{Title: title})
	defer end()
	for began := time.Now(); ; {
		response, err := callAdopt(ctx, c, &pb.AdoptRequest{ValidateOnly: true})
		plan := response.GetPlan()
		if len(plan.GetAwaited()) == 0 || len(plan.GetObstacles()) > 0 || time.Since(began) > limit {
			return response, err
		}
		view.Show(progress.Snapshot{Title: title, Awaited: plan.GetAwaited()[0]})
		if !watch.Sleep(ctx, time.Second) {
			return nil, errors.New("interrupted; nothing was changed")
		}
	}
}

func callAdopt(ctx context.Context, c *client.Client, request *pb.AdoptRequest) (*pb.AdoptResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Adoption().Adopt(ctx, request)
}

func printAdoptionPlan(w io.Writer, p *pb.AdoptionPlan, begun *pb.Operation) {
	switch {
	case p.GetDone():
		cli.Printf(w, "Cluster %s is adopted from %s already.\n", p.GetCluster(), p.GetTool())
		return
	case begun != nil:
		cli.Printf(w, "Cluster %s: operation %d adopts it from %s already.\n", p.GetCluster(), begun.GetId(), p.GetTool())
		return
	}
	cli.Printf(w, "Cluster %s: adopt from %s. Controllers: %s. Workers: %d.\nPhases: %s\n",
		p.GetCluster(), p.GetTool(), strings.Join(p.GetControllers(), ", "), p.GetWorkers(), strings.Join(p.GetPhases(), ", "))
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			cli.Printf(w, "%s:\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	follows := []string{
		"each kubelet and each control plane restarts, and no workload does",
		"until the last controller has moved, `ctl operation abort` returns the cluster to " + p.GetTool(),
	}
	if len(p.GetControllers()) < 3 {
		follows = append(follows, "with fewer than three controllers, the API is away while a control plane restarts")
	}
	list("What follows", follows)
	list("What will change besides", p.GetDifferences())
	list("What stands in the way", slices.Concat(p.GetObstacles(), p.GetAwaited()))
}
