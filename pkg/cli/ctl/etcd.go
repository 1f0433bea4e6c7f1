package ctl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) etcd() *cobra.Command {
	return cli.Group("etcd", "Look at and look after etcd", a.etcdStatus(), a.etcdDefrag(), a.etcdRebuild())
}

func (a *app) etcdStatus() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show each member's size, size in use, quota and alarms", Args: cli.Args(0), Example: "  ctl etcd status",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			response, err := c.Etcd().GetEtcdStatus(ctx, &pb.GetEtcdStatusRequest{})
			if err != nil {
				return err
			}
			return a.format.Print(cmd, response.GetStatus(), func(w io.Writer) { printEtcdStatus(w, response.GetStatus()) })
		}),
	}
}

func printEtcdStatus(w io.Writer, s *pb.EtcdStatus) {
	rows := [][]string{{"NAME", "ROLE", "VERSION", "REVISION", "SIZE", "IN USE", "QUOTA", "FULL", "ALARMS"}}
	var notes []string
	for _, m := range s.GetMembers() {
		role, limit, full := "follower", "none", ""
		switch {
		case m.GetError() != "":
			rows = append(rows, []string{m.GetName(), "silent", "", "", "", "", "", "", strings.Join(m.GetAlarms(), ",")})
			notes = append(notes, m.GetName()+" does not answer: "+cli.OneLine(m.GetError()))
			continue
		case m.GetLeader():
			role = "leader"
		case m.GetLearner():
			role = "learner"
		}
		if m.GetQuotaBytes() > 0 {
			limit, full = humanize.IBytes(m.GetQuotaBytes()), fmt.Sprint(quota.Percent(m, m.GetSizeBytes()), "%")
		}
		rows = append(rows, []string{
			m.GetName(), role, m.GetVersion(), strconv.FormatInt(m.GetRevision(), 10), humanize.IBytes(m.GetSizeBytes()),
			humanize.IBytes(m.GetSizeInUseBytes()), limit, full, strings.Join(m.GetAlarms(), ","),
		})
	}
	cli.Table(w, rows...)
	for _, alarm := range s.GetAlarms() {
		if alarm.GetMember() == "" {
			notes = append(notes, "The alarm "+alarm.GetKind()+" is raised, for none of these members.")
		}
	}
	if len(s.GetAlarms()) > 0 {
		notes = append(notes, "While there is an alarm, every member refuses writes. `ctl status` says what to do.")
	}
	if len(notes) > 0 {
		cli.Printf(w, "\n%s\n", strings.Join(notes, "\n"))
	}
	if len(s.GetLargest()) > 0 {
		rows = [][]string{{"LARGEST RESOURCES", "OBJECTS", "SIZE"}}
		for _, r := range s.GetLargest() {
			rows = append(rows, []string{r.GetName(), strconv.FormatUint(r.GetCount(), 10), humanize.IBytes(r.GetSizeBytes())})
		}
		cli.Printf(w, "\n")
		cli.Table(w, rows...)
	}
}

func (a *app) etcdDefrag() *cobra.Command {
	cmd := &cobra.Command{
		Use: "defrag", Short: "Shrink each member's file now, one at a time and the leader last", Args: cli.Args(0),
		Long: `Have each member rewrite its file without the unused parts, one at a time and etcd's leader last. The leader does this
by itself when it is worth it. Requests to a controller's apiserver wait while its member is at work.
If etcd is full (NOSPACE), this also drops the history, and clears the alarm if there is then room.`,
		Example: "  ctl etcd defrag --plan\n  ctl etcd defrag --yes",
	}
	flags := addOperationFlags(cmd)
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	compact := cmd.Flags().Bool("compact", false, "drop the history first, so that what was deleted in the last minutes is freed too")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		call := func(validateOnly bool) (*pb.DefragmentEtcdResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return c.Etcd().DefragmentEtcd(ctx, &pb.DefragmentEtcdRequest{ValidateOnly: validateOnly, Compact: *compact})
		}
		response, err := call(true)
		if err != nil {
			return err
		}
		plan := response.GetPlan()
		if *planOnly {
			return a.format.Print(cmd, plan, func(w io.Writer) { printDefragmentationPlan(w, plan) })
		}
		printDefragmentationPlan(cmd.ErrOrStderr(), plan)
		if plan.GetUnderWay() == 0 {
			if !*flags.yes {
				if err := a.confirm(ctx, cmd, c, "Defragment etcd in"); err != nil {
					return err
				}
			}
			if response, err = call(false); err != nil {
				return err
			}
		}
		op := response.GetOperation()
		if !*flags.noWait {
			if op, err = await(ctx, cmd, c, op.GetId(), *flags.timeout); err != nil {
				return err
			}
			if op.GetState() != pb.OperationState_OPERATION_STATE_SUCCEEDED {
				return fmt.Errorf("operation %d has stopped: %s", op.GetId(),
					cmp.Or(op.GetFailure().GetMessage(), "it was paused; go on with `ctl operation resume`"))
			}
		}
		return a.printOperation(cmd, op)
	})
	return cmd
}

func printDefragmentationPlan(w io.Writer, p *pb.DefragmentationPlan) {
	if p.GetUnderWay() != 0 {
		cli.Printf(w, "Cluster %s: operation %d (%s) is under way already, and goes on.\n", p.GetCluster(), p.GetUnderWay(), p.GetSummary())
		return
	}
	cli.Printf(w, "Cluster %s: %s, in phases:\n", p.GetCluster(), p.GetSummary())
	for i, phase := range p.GetPhases() {
		if i < len(p.GetMembers()) {
			m := p.GetMembers()[i]
			phase += fmt.Sprintf(" (%s, of which %s in use)", humanize.IBytes(m.GetSizeBytes()), humanize.IBytes(m.GetSizeInUseBytes()))
		}
		cli.Printf(w, "  %d. %s\n", i+1, phase)
	}
	if len(p.GetConsequences()) > 0 {
		cli.Printf(w, "What follows:\n  %s\n", strings.Join(p.GetConsequences(), "\n  "))
	}
}
