package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) operationList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the latest operations", Args: cli.Args(0), Example: "  ctl operation list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			operations, err := c.Operations(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, cli.List(operations), func(w io.Writer) {
				rows := [][]string{{"ID", "BEGUN", "WHAT", "STATE", "PHASE", "MESSAGE"}}
				for _, op := range operations {
					rows = append(rows, []string{
						strconv.Itoa(int(op.GetId())), cli.Ago(op.GetCreateTime().AsTime()), op.GetSummary(), cli.Word(op.GetState()), op.GetPhase(),
						cmp.Or(op.GetWaitingFor(), op.GetFailure().GetMessage()),
					})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

// pickOperation returns the operation that args name, or else the oldest that has not ended, or else the latest.
// One that only lets time pass comes after the others, so that an abort in haste reaches the one that is changing hosts.
func pickOperation(ctx context.Context, c *client.Client, args []string) (*pb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if id, err := optionalNumber(args, "an operation; `ctl operation list` shows them"); err != nil {
		return nil, err
	} else if id != 0 {
		response, err := c.GetOperation(ctx, &pb.GetOperationRequest{Id: id})
		return response.GetOperation(), err
	}
	operations, err := c.Operations(ctx)
	var waiting, latest *pb.Operation
	for _, latest = range operations {
		if latest.GetWaitEndTime() != nil {
			waiting = cmp.Or(waiting, latest)
		} else if latest.GetEndTime() == nil {
			return latest, err
		}
	}
	return cmp.Or(waiting, latest), err
}

func (a *app) printOperation(cmd *cobra.Command, op *pb.Operation) error {
	return a.format.Print(cmd, op, func(w io.Writer) {
		cli.Printf(w, "Operation %d (%s): %s.\n", op.GetId(), op.GetSummary(), cli.Word(op.GetState()))
		if resume := op.GetResumeTime(); resume != nil {
			cli.Printf(w, "The new key is in use. The old one is dropped %s, at %s, with no command needed.\n", cli.In(resume.AsTime()),
				resume.AsTime().Format(time.RFC3339))
		}
		if end := op.GetWaitEndTime(); end != nil {
			cli.Printf(w, "The phase %q ends %s, at %s. The rest follows with no command needed.\n", op.GetPhase(), cli.In(end.AsTime()),
				end.AsTime().Format(time.RFC3339))
		}
	})
}

func (a *app) operationWatch() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch [ID]", Short: "Follow an operation until it ends or pauses", Args: cobra.MaximumNArgs(1), Example: "  ctl operation watch",
	}
	timeout := cli.DurationFlag(cmd, "timeout", time.Hour, "how long to wait; the operation itself goes on")
	addVerboseFlag(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		op, err := pickOperation(ctx, c, args)
		if err == nil {
			op, err = follow(ctx, cmd, c, op.GetId(), *timeout)
		}
		if err != nil {
			return err
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

func control(ctx context.Context, c *client.Client, op *pb.Operation, how pb.Control) (*pb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.ControlOperation(ctx, &pb.ControlOperationRequest{Id: op.GetId(), Control: how})
	return response.GetOperation(), err
}

func (a *app) operationPause() *cobra.Command {
	return a.controlling(pb.Control_CONTROL_PAUSE, "Let no further node change; those that are changing finish")
}

func (a *app) operationResume() *cobra.Command {
	return a.controlling(pb.Control_CONTROL_RESUME, "Go on with an operation that was paused")
}

func (a *app) controlling(how pb.Control, short string) *cobra.Command {
	return &cobra.Command{
		Use: cli.Word(how) + " [ID]", Short: short, Args: cobra.MaximumNArgs(1), Example: "  ctl operation " + cli.Word(how),
		RunE: a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			op, err := pickOperation(ctx, c, args)
			if err == nil {
				op, err = control(ctx, c, op, how)
			}
			if err != nil {
				return err
			}
			if how == pb.Control_CONTROL_RESUME && op.GetState() == pb.OperationState_OPERATION_STATE_PAUSED && op.GetWaitingFor() != "" {
				return fmt.Errorf("operation %d stays paused by a failed gate, and goes on by itself once this is mended: %s", op.GetId(),
					op.GetWaitingFor())
			}
			return a.printOperation(cmd, op)
		}),
	}
}

func (a *app) operationAbort() *cobra.Command {
	cmd := &cobra.Command{
		Use: "abort [ID]", Short: "Undo an operation on every node that it has changed", Args: cobra.MaximumNArgs(1),
		Example: "  ctl operation abort",
	}
	flags := addOperationFlags(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		op, err := pickOperation(ctx, c, args)
		if err != nil {
			return err
		}
		if op.GetEndTime() == nil && !*flags.yes {
			cli.Printf(cmd.ErrOrStderr(), "Aborting operation %d (%s) of %s %s.\n", op.GetId(), op.GetSummary(),
				cmp.Or(c.Cluster, "the cluster"), describe.Abort(op))
			if err := a.confirm(ctx, cmd, c, "Abort it in"); err != nil {
				return err
			}
		}
		if op, err = control(ctx, c, op, pb.Control_CONTROL_ABORT); err != nil {
			return err
		}
		if !*flags.noWait {
			// Here, an operation that has been undone is success.
			id := op.GetId()
			if op, err = await(ctx, cmd, c, id, *flags.timeout); err != nil {
				return errors.Join(fmt.Errorf("operation %d is being undone", id), err)
			}
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

// await shows an operation's progress until it ends or pauses.
func await(ctx context.Context, cmd *cobra.Command, c *client.Client, id uint32, timeout time.Duration) (*pb.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	view, end := startView(cmd, progress.Snapshot{Title: fmt.Sprintf("Operation %d", id)})
	op, err := c.WaitOperation(ctx, id, showOperation(ctx, c, view))
	end()
	goesOn := fmt.Sprintf("operation %d goes on; watch it with `ctl operation watch %[1]d`", id)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("timed out after %s, waiting for %s\n%s", timeout, op.GetWaitingFor(), goesOn)
	case errors.Is(err, context.Canceled):
		return nil, errors.New("interrupted; " + goesOn)
	}
	return op, err
}

// follow is await, and fails unless the operation succeeds.
func follow(ctx context.Context, cmd *cobra.Command, c *client.Client, id uint32, timeout time.Duration) (*pb.Operation, error) {
	op, err := await(ctx, cmd, c, id, timeout)
	if err == nil {
		err = client.Outcome(op)
	}
	if err != nil {
		return nil, err
	}
	return op, nil
}
