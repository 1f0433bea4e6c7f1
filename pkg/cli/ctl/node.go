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
						nodeState(n), strconv.Itoa(int(n.GetRevision())), n.GetMessage(),
					})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

func nodeState(n *pb.Node) string {
	switch {
	case !n.GetConnected():
		return "absent"
	case !n.GetApplied():
		return "applying"
	case !n.GetHealthy():
		return "unhealthy"
	case !n.GetReady():
		return "healthy"
	}
	return "ready"
}

func (a *app) nodeDescribe() *cobra.Command {
	return &cobra.Command{
		Use: "describe NAME", Short: "Show one node and the health of what it runs", Args: cli.Args(1), Example: "  ctl node describe w1",
		ValidArgsFunction: a.complete(nodeNames),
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
		{"State:", nodeState(n)},
	}
	if n.GetMessage() != "" {
		rows = append(rows, []string{"Problem:", n.GetMessage()})
	}
	if n.GetLastSeenTime() != nil {
		rows = append(rows, []string{"Last seen:", cli.Ago(n.GetLastSeenTime().AsTime())})
	}
	cli.Table(w, rows...)
	cli.PrintComponents(w, n.GetComponents())
	cli.PrintRepairs(w, n.GetRepairs())
}
