package ctl

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) logs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs NODE COMPONENT", Short: "Print the end of a component's log, even while Kubernetes is down", Args: cli.Args(2),
		Long: `Print the end of a component's log, even while Kubernetes is down. COMPONENT is nodelet, controlplane-d,
kubelet, runtime, kube-proxy, coredns or a static pod such as kube-apiserver. The first two reach back to their own start,
and none further than 256 KiB.`,
		Example:           "  ctl logs c1 kube-apiserver --previous\n  ctl logs w1 runtime --tail 50",
		ValidArgsFunction: a.complete(nodeNames, logNames),
	}
	tail := cmd.Flags().Uint32("tail", 200, "how many lines")
	previous := cmd.Flags().BoolP("previous", "p", false, "of a pod, the container before the latest; of controlplane-d, the journal")
	cmd.RunE = a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		response, err := c.GetLogs(ctx, &pb.GetLogsRequest{Node: args[0], Component: args[1], Lines: *tail, Previous: *previous})
		if err != nil {
			return err
		}
		return a.format.Print(cmd, response, func(w io.Writer) {
			for _, line := range response.GetLines() {
				cli.Printf(w, "%s\n", line)
			}
		})
	})
	return cmd
}
