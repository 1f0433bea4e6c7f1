package ctl

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) upgrade() *cobra.Command {
	cmd := &cobra.Command{
		Use: "upgrade", Short: "Take the manifests, default images and stored format of the installed release", Args: cli.Args(0),
		Long: `Take the manifests, default images and stored format of the release that the controllers run. Installing
a release changes nothing until then. The rollout has a plan, gates and a revert, like any change.
Once the format is raised, the controllers' packages can no longer be downgraded.`,
		Example: "  ctl upgrade --plan\n  ctl upgrade --yes\n  ctl upgrade --kubernetes-version v1.35.0",
	}
	flags, upgrade := addOperationFlags(cmd), &pb.Upgrade{}
	addDryRunFlag(cmd)
	addIgnoreFindingFlag(cmd)
	planOnly := cmd.Flags().Bool("plan", false, "show the plan, and change nothing")
	cmd.Flags().StringVar(&upgrade.KubernetesVersion, "kubernetes-version", "", "also move Kubernetes to this version, in the same rollout")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		if err := checkLeaderUpgrades(ctx, c); err != nil {
			return err
		}
		if err := warnOfCharts(ctx, cmd, c, upgrade.GetKubernetesVersion()); err != nil {
			return err
		}
		change := &pb.Change{Kind: &pb.Change_Upgrade{Upgrade: upgrade}}
		if !*planOnly {
			return a.change(ctx, cmd, c, flags, &pb.ApplyChangeRequest{Change: change})
		}
		plan, err := planChange(ctx, cmd, c, change)
		if err != nil {
			return err
		}
		return cmp.Or(a.format.Print(cmd, plan, func(w io.Writer) { describe.PlanAndUnmet(w, plan) }), refusedPlan(plan))
	})
	return cmd
}

// checkLeaderUpgrades explains what a leader of the first release would only call an empty change.
func checkLeaderUpgrades(ctx context.Context, c *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.GetStatus(ctx, &pb.GetStatusRequest{})
	if status := response.GetStatus(); err == nil && status.GetFormat() == 0 {
		return errors.New("every controller must run this release first, but " + status.GetLeader() + " runs an older one; " +
			"nothing was changed. Upgrade controlplane-d on each")
	}
	return err
}

// warnOfCharts says that only a file renders them for another version of Kubernetes.
func warnOfCharts(ctx context.Context, cmd *cobra.Command, c *client.Client, version string) error {
	if version == "" {
		return nil
	}
	live, _, err := liveConfig(ctx, c)
	if err != nil {
		return err
	}
	if names := chartAddons(live); len(names) > 0 && version != live.KubernetesVersion {
		cli.Warn(cmd, []string{"the charts of these addons stay as they were rendered, for an earlier Kubernetes: " + strings.Join(names, ", ") +
			"; afterwards, set kubernetesVersion in the cluster file and apply it"})
	}
	return nil
}
