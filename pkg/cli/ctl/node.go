package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/space"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) nodeList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the nodes", Args: cli.Args(0), Example: "  ctl node list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, cli.List(nodes), func(w io.Writer) {
				rows := [][]string{{"NAME", "ROLE", "POOL", "ADDRESS", "STATE", "REVISION", "MESSAGE"}}
				for _, n := range nodes {
					rows = append(rows, []string{
						n.GetName(), cli.Word(n.GetRole()), n.GetPool(), strings.Join(n.GetAddresses(), ","),
						verdict.NodeState(n), strconv.Itoa(int(n.GetRevision())), n.GetMessage(),
					})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

func (a *app) nodeDescribe() *cobra.Command {
	return &cobra.Command{
		Use: "describe NAME", Short: "Show one node: its versions, disks and memory, and what is wrong with it", Args: cli.Args(1),
		Example: "  ctl node describe w1", ValidArgsFunction: a.complete(nodeNames),
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			response, err := c.GetNode(ctx, &pb.GetNodeRequest{Name: args[0]})
			if err != nil {
				return err
			}
			return a.format.Print(cmd, response.GetNode(), func(w io.Writer) { printNode(w, response.GetNode()) })
		}),
	}
}

func printNode(w io.Writer, n *pb.Node) {
	joined := cli.Ago(n.GetJoinTime().AsTime())
	if n.GetJoinTokenId() != "" {
		joined += ", with join token " + n.GetJoinTokenId()
	}
	rows := [][]string{
		{"Name:", n.GetName()},
		{"Role:", cli.Word(n.GetRole())},
		{"Pool:", n.GetPool()},
		{"Address:", strings.Join(n.GetAddresses(), ", ")},
		{"Joined:", joined},
		{"Nodelet:", n.GetNodeletVersion()},
		{"Revision:", strconv.Itoa(int(n.GetRevision()))},
		{"State:", verdict.NodeState(n)},
	}
	if n.GetMessage() != "" {
		rows = append(rows, []string{"Problem:", n.GetMessage()})
	}
	if n.GetLastSeenTime() != nil {
		rows = append(rows, []string{"Last seen:", cli.Ago(n.GetLastSeenTime().AsTime())})
	}
	cli.Table(w, append(rows, factRows(n.GetHost())...)...)
	printConditions(w, n.GetConditions())
	cli.PrintComponents(w, n.GetComponents())
	cli.PrintRepairs(w, n.GetRepairs())
}

func factRows(host *pb.HostFacts) [][]string {
	if host == nil {
		return nil
	}
	rows := [][]string{
		{"OS:", host.GetOs()},
		{"Kernel:", host.GetKernel() + ", " + host.GetArchitecture()},
		{"Runtime:", host.GetRuntime()},
		{"Kubelet:", host.GetKubelet()},
	}
	if host.GetMemory() != nil {
		rows = append(rows, []string{"Memory:", space.Describe(host.GetMemory())})
	}
	for _, disk := range host.GetDisks() {
		rows = append(rows, []string{"Disk:", space.Describe(disk) + " for " + disk.GetPath()})
	}
	return rows
}

func printConditions(w io.Writer, conditions []*pb.NodeCondition) {
	if len(conditions) == 0 {
		return
	}
	rows := [][]string{{"CONDITION", "STATUS", "SINCE", "REASON", "MESSAGE"}}
	for _, c := range conditions {
		since := ""
		if c.GetTransitionTime() != nil {
			since = cli.Ago(c.GetTransitionTime().AsTime())
		}
		rows = append(rows, []string{c.GetType(), c.GetStatus(), since, c.GetReason(), c.GetMessage()})
	}
	cli.Printf(w, "\n")
	cli.Table(w, rows...)
}

func (a *app) nodeRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Remove a worker or a controller, live or dead", Args: cli.Args(1),
		Example:           "  ctl node remove c2\n  ctl node remove w7 --compromised",
		ValidArgsFunction: a.complete(nodeNames),
	}
	yes := cli.YesFlag(cmd)
	compromised := cmd.Flags().Bool("compromised", false, "also replace the bootstrap token at once")
	timeout := cli.DurationFlag(cmd, "timeout", 5*time.Minute, "how long to wait; the removal itself goes on")
	addVerboseFlag(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		name := args[0]
		checking, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		overview, err := c.GetStatus(checking, &pb.GetStatusRequest{})
		if err != nil {
			return err
		}
		plan, err := c.RemoveNode(checking, &pb.RemoveNodeRequest{Name: name, Compromised: *compromised, ValidateOnly: true})
		if err != nil {
			return err
		}
		cluster := overview.GetStatus().GetName()
		cli.Printf(cmd.ErrOrStderr(), "Removing %s from the cluster %s:\n  %s\n", name, cluster, strings.Join(plan.GetNotes(), "\n  "))
		if !*yes {
			if err := a.confirm(ctx, cmd, c, "Remove "+name+" from"); err != nil {
				return err
			}
		}

		removing, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		end := showRemoval(removing, cmd, c, name)
		removed, err := c.RemoveNode(removing, &pb.RemoveNodeRequest{Name: name, Compromised: *compromised})
		end()
		if status.Code(err) == codes.DeadlineExceeded || errors.Is(ctx.Err(), context.Canceled) {
			return fmt.Errorf("stopped waiting; if the removal of %s has begun it goes on, and `ctl status` shows it", name)
		} else if err != nil {
			return err
		}
		if op := removed.GetOperation(); op != nil {
			if plan.Operation, err = follow(ctx, cmd, c, op.GetId(), *timeout); err != nil {
				return fmt.Errorf("%s was removed, but the old bootstrap token may still work: %w", name, err)
			}
		}
		return a.format.Print(cmd, plan, func(w io.Writer) { cli.Printf(w, "Removed %s from %s.\n", name, cluster) })
	})
	return cmd
}

func (a *app) nodeOKToStop() *cobra.Command {
	return &cobra.Command{
		Use: "ok-to-stop NAME", Short: "Exit with 0 if rebooting a host now is safe for the cluster", Args: cli.Args(1),
		Long: `Exit with 0 if rebooting a host now is safe for the cluster: raft and etcd keep their quorum, another
apiserver is healthy, and no change is being rolled out. It does not look at workloads; drain the Node for those.`,
		Example: "  ctl node ok-to-stop c2 && ssh c2 reboot", ValidArgsFunction: a.complete(nodeNames),
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			response, err := c.CheckStop(ctx, &pb.CheckStopRequest{Name: args[0]})
			if err != nil {
				return err
			}
			err = a.format.Print(cmd, response, func(w io.Writer) {
				if response.GetOk() {
					cli.Printf(w, "%s can be stopped now.\n", args[0])
				}
			})
			if err == nil && !response.GetOk() {
				return fmt.Errorf("do not stop %s now:\n  %s", args[0], strings.Join(response.GetReasons(), "\n  "))
			}
			return err
		}),
	}
}
