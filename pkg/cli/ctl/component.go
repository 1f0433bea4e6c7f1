package ctl

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) componentList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the components and addons", Args: cli.Args(0), Example: "  ctl component list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
			if err != nil {
				return err
			}
			components := response.GetStatus().GetComponents()
			return a.format.Print(cmd, cli.List(components), func(w io.Writer) {
				rows := [][]string{{"NAME", "ENABLED", "STATE", "MESSAGE"}}
				for _, component := range components {
					rows = append(rows, []string{component.GetName(), cli.YesNo(component.GetEnabled()), component.GetState(), component.GetMessage()})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

func (a *app) componentEnable() *cobra.Command {
	cmd := &cobra.Command{
		Use: "enable NAME", Short: "Install a component, or take back one that was kept", Args: cli.Args(1),
		Example:           "  ctl component enable coredns",
		ValidArgsFunction: a.complete(componentNames),
	}
	return a.changing(cmd, func(args []string) *pb.Change {
		return &pb.Change{Kind: &pb.Change_Toggle{Toggle: &pb.Toggle{Component: args[0], Enable: true}}}
	})
}

func (a *app) componentDisable() *cobra.Command {
	cmd := &cobra.Command{
		Use: "disable NAME", Short: "Remove exactly what Eyewall installed for a component", Args: cli.Args(1),
		Example: "  ctl component disable kube-proxy\n  ctl component disable coredns --keep", ValidArgsFunction: a.complete(componentNames),
	}
	keep := cmd.Flags().Bool("keep", false, "hand its objects over: they stay, and are never touched again")
	return a.changing(cmd, func(args []string) *pb.Change {
		return &pb.Change{Kind: &pb.Change_Toggle{Toggle: &pb.Toggle{Component: args[0], Keep: *keep}}}
	})
}
