package ctl

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) configGet() *cobra.Command {
	return &cobra.Command{
		Use: "get", Short: "Print the live config, as a file that apply accepts", Args: cli.Args(0), Example: "  ctl config get > cluster.yaml",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			live, err := liveConfig(ctx, c)
			if err != nil {
				return err
			}
			if bytes.Contains(live.JSON(), []byte(config.Hidden)) {
				cli.Warn(cmd, []string{"a viewer gets the config without its secrets, so this file cannot be applied"})
			}
			return a.printCluster(cmd, live)
		}),
	}
}

func (a *app) configSet() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set PATH=VALUE...", Short: "Change single fields of the live config",
		Long: `Change single fields of the live config. A list's item goes by its name or its index. VALUE is YAML,
and null resets a field to its default.`,
		Example: "  ctl config set rollout.timeout=10m\n  ctl config set nodePools.gpu.labels.tier=fast 'apiServer.extraArgs=[--v=2]'",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("there is nothing to set; usage: " + cmd.UseLine())
			}
			return nil
		},
	}
	return a.changing(cmd, func(args []string) *pb.Change {
		return &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: args}}}
	})
}

// changing makes cmd carry out the change that its arguments describe.
func (a *app) changing(cmd *cobra.Command, change func(args []string) *pb.Change) *cobra.Command {
	flags := addOperationFlags(cmd)
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		return a.change(ctx, cmd, c, flags, &pb.ApplyChangeRequest{Change: change(args)})
	})
	return cmd
}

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
		Use: "enable NAME", Short: "Install a component, or take back one that was kept", Args: cli.Args(1), Example: "  ctl component enable coredns",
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
