package ctl

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/clusterfile"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// generators load every cluster file that ctl reads.
func generators(ctx context.Context, cmd *cobra.Command) config.Generators {
	return clusterfile.Generators(ctx, func(warnings []string) { cli.Warn(cmd, warnings) })
}

// loadCluster reads a cluster file with no cluster to ask, and prints its warnings.
func loadCluster(cmd *cobra.Command, path string) (*config.Cluster, error) {
	cluster, err := generators(cmd.Context(), cmd).LoadFile(path, cmd.InOrStdin(), nil)
	if err != nil {
		return nil, err
	}
	cli.Warn(cmd, cluster.Warnings())
	return cluster, nil
}

// chartAddons names those that were rendered from a chart.
func chartAddons(c *config.Cluster) (names []string) {
	for _, addon := range c.Addons {
		if addon.Rendered != nil {
			names = append(names, addon.Name)
		}
	}
	return names
}
