package ctl

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) rotateAll() *cobra.Command {
	cmd := &cobra.Command{
		Use: "all", Short: "Replace every authority, key and token, in a safe order", Args: cli.Args(0),
		Long: `Replace every authority, key and token, in a safe order. Repeating the command resumes it.

With --compromised, the named nodes are removed first. All join tokens stop working at once, and so do all
credentials but the one file that runs the command. For a stolen backup or secrets.yaml, name admin.`,
		Example: "  ctl rotate all --compromised c2\n  ctl rotate all --compromised alice\n  ctl rotate all --keep-old 7d",
	}
	flags, request := addOperationFlags(cmd), &pb.RotateAllRequest{}
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	cmd.Flags().StringSliceVar(&request.Compromised, "compromised", nil, "the `NAME` of a node or of credentials in other hands; repeatable")
	cmd.Flags().BoolVar(&request.Force, "force", false, "do not wait for absent nodes")
	cmd.Flags().BoolVar(&request.Urgent, "urgent", false, "let the new service-account key sign before outside verifiers have fetched it")
	keepOld := cli.DurationFlag(cmd, "keep-old", 0, "how long the old authorities stay accepted; not with --compromised")
	overlap := cli.DurationFlag(cmd, "overlap", 0,
		"how long the old service-account key's tokens stay valid (default 25h, or 5m if compromised)")
	_ = cmd.RegisterFlagCompletionFunc("compromised", a.complete(nodeNames)) // It fails only for an unknown flag.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset variable in a script must not make this a routine rotation, which renews a thief's credentials too.
		if cmd.Flags().Changed("compromised") && len(request.GetCompromised()) == 0 {
			return errors.New("--compromised needs the name of a node or of credentials")
		}
		return nil
	}
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		if cmd.Flags().Changed("keep-old") {
			request.KeepOld = durationpb.New(*keepOld)
		}
		if cmd.Flags().Changed("overlap") {
			request.Overlap = durationpb.New(*overlap)
		}
		request.ValidateOnly = true
		planned, err := callRotateAll(ctx, c, request)
		if err != nil {
			return err
		}
		plan := planned.GetPlan()
		if *planOnly {
			return a.format.Print(cmd, plan, func(w io.Writer) { printRotationPlan(w, plan) })
		}
		printRotationPlan(cmd.ErrOrStderr(), plan)
		if err := a.checkRenewable(pb.Secret_SECRET_EYEWALL_CA); err != nil {
			return err
		}
		if plan.GetDisruptive() && !*flags.yes {
			if err := a.confirm(ctx, cmd, c, "Change"); err != nil {
				return err
			}
		}
		request.ValidateOnly, request.Controllers, request.Resumes = false, planned.GetControllers(), plan.GetUnderWay()
		started, err := callRotateAll(ctx, c, request)
		op := started.GetOperation()
		if err == nil && !*flags.noWait {
			op, err = follow(ctx, cmd, c, op.GetId(), *flags.timeout)
		}
		if err != nil {
			return err
		}
		if op.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED {
			cli.Printf(cmd.ErrOrStderr(), "%s\n", afterRotateAll[len(request.GetCompromised()) > 0])
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

// afterRotateAll is by whether something was compromised.
var afterRotateAll = map[bool]string{
	false: "Take a new backup, and print new kubeconfigs.",
	true: "Take a new backup, and issue credentials, join tokens and kubeconfigs again. Read `ctl audit` and `ctl history`,\n" +
		"restart the pods, which still trust the old CA, and replace the contents of your Secrets.",
}

func callRotateAll(ctx context.Context, c *client.Client, request *pb.RotateAllRequest) (*pb.RotateAllResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.RotateAll(ctx, request)
}
