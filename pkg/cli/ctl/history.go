package ctl

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownPaths keeps a row of the history on one line.
const shownPaths = 3

func (a *app) history() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "List the config's revisions, and how each rollout ended", Args: cli.Args(0), Example: "  ctl history",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			revisions, err := c.History(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, cli.List(revisions), func(w io.Writer) { printHistory(w, revisions) })
		}),
	}
}

func printHistory(w io.Writer, revisions []*pb.Revision) {
	rows := [][]string{{"REVISION", "WHEN", "WHO", "HOW", "OUTCOME", "CHANGES"}}
	for _, r := range revisions {
		outcome := cli.Word(r.GetState())
		if r.GetCurrent() {
			outcome += ", current"
		}
		rows = append(rows, []string{
			strconv.Itoa(int(r.GetNumber())), cli.Ago(r.GetCreateTime().AsTime()), r.GetActor(), r.GetSource(), outcome,
			strings.Join(describe.Cut(r.GetChangedPaths(), shownPaths), ", "),
		})
	}
	cli.Table(w, rows...)
	for _, r := range revisions {
		if r.GetFailure() != nil {
			cli.Printf(w, "\nRevision %d: %s\n", r.GetNumber(), r.GetFailure().GetMessage())
		}
	}
}

func (a *app) rollback() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback [REVISION]", Short: "Go back to a past config; by default, the one before the current", Args: cobra.MaximumNArgs(1),
		Long:    "Go back to a past config, as a new revision with the usual plan and gates. Keys and members stay as they are.",
		Example: "  ctl rollback\n  ctl rollback 7",
	}
	flags := addOperationFlags(cmd)
	addIgnoreFindingFlag(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		revision, err := optionalNumber(args, "a revision; `ctl history` lists them")
		if err != nil {
			return err
		}
		return a.change(ctx, cmd, c, flags, &pb.ApplyChangeRequest{
			Change: &pb.Change{Kind: &pb.Change_Rollback{Rollback: &pb.Rollback{Revision: revision}}},
		})
	})
	return cmd
}

// optionalNumber returns 0 if there is no argument.
func optionalNumber(args []string, what string) (uint32, error) {
	if len(args) == 0 {
		return 0, nil
	}
	number, err := strconv.ParseUint(args[0], 10, 32)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%.40q is not the number of %s", args[0], what)
	}
	return uint32(number), nil
}
