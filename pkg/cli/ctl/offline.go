package ctl

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func (a *app) configInit() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Print a cluster file to start from", Args: cli.Args(0),
		Example: "  ctl config init --name prod --provider routed > cluster.yaml",
	}
	name := cmd.Flags().String("name", "example", "the cluster's name")
	provider := cmd.Flags().String("provider", string(config.Flannel), "the pod network: flannel, cilium, routed or none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Example(*name, config.Provider(*provider))
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	}
	return cmd
}

func (a *app) configValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE", Short: "Check a cluster file; with -o, print it with its defaults", Args: cli.Args(0),
		Example: "  ctl config validate -f cluster.yaml\n  ctl config validate -f cluster.yaml -o json",
	}
	return withCluster(cmd, func(cluster *config.Cluster) error {
		if a.format == cli.TableFormat {
			cli.Printf(cmd.OutOrStdout(), "The cluster file of %s is valid.\n", cluster.Name)
			return nil
		}
		return a.printCluster(cmd, cluster)
	})
}

// printCluster writes a file that the loader reads back as the same cluster.
func (a *app) printCluster(cmd *cobra.Command, cluster *config.Cluster) error {
	if a.format == cli.JSONFormat {
		return a.format.Print(cmd, json.RawMessage(cluster.JSON()), nil)
	}
	_, err := cmd.OutOrStdout().Write(cluster.YAML())
	return err
}

func (a *app) images() *cobra.Command {
	cmd := &cobra.Command{
		Use: "images -f FILE", Short: "List the images that a cluster file runs", Args: cli.Args(0),
		Example: "  ctl images -f cluster.yaml | xargs -n1 crictl pull",
	}
	return withCluster(cmd, func(cluster *config.Cluster) error {
		images := render.Images(cluster)
		return a.format.Print(cmd, images, func(w io.Writer) { cli.Printf(w, "%s\n", strings.Join(images, "\n")) })
	})
}

// withCluster makes cmd an offline command on the cluster file that -f names.
func withCluster(cmd *cobra.Command, run func(*config.Cluster) error) *cobra.Command {
	file := cli.FileFlag(cmd)
	cli.Require(cmd, "file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := cli.LoadCluster(cmd, *file)
		if err != nil {
			return err
		}
		return run(cluster)
	}
	return cmd
}
