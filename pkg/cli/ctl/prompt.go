package ctl

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// confirm asks about the cluster that c calls. action is what comes before "the cluster prod?", such as "Remove w1 from".
func (a *app) confirm(ctx context.Context, cmd *cobra.Command, c *client.Client, action string) error {
	name := c.Cluster
	// The credentials of `ctl secrets generate` are older than their cluster's name.
	if name == "" && cli.Interactive(cmd) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := c.GetStatus(ctx, &pb.GetStatusRequest{AllowStale: true})
		if err != nil {
			return fmt.Errorf("nothing was changed, since the cluster did not say what it is called: %w", err)
		}
		name = response.GetStatus().GetName()
	}
	// Two clusters may have one name, as a copy that was restored for a drill has.
	if context := a.target.context; context != "" && context != name {
		name += " (context " + context + ")"
	}
	if a.servers != "" {
		name += " at " + a.servers
	}
	return confirmOffline(cmd, action, name)
}

// confirmOffline is confirm for a command that calls no cluster. Every question of ctl ends here, and so with a cluster's name.
func confirmOffline(cmd *cobra.Command, action, cluster string) error {
	return cli.Confirm(cmd, action+" the cluster "+cluster+"?")
}

// asksBeforeOverwriting is true of a person but not of a script, which may write to the same place every night.
func asksBeforeOverwriting(cmd *cobra.Command, yes bool) bool { return !yes && cli.Interactive(cmd) }
