package ctl

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) bootstrapToken() *cobra.Command {
	group := cli.Group("token", "Show and replace the token that kubelets start from", a.bootstrapTokenShow(), a.rotating(&cobra.Command{
		Use: "rotate", Short: "Replace the bootstrap token; no kubelet restarts",
		Example: "  ctl token rotate\n  ctl token rotate --overlap 0 --yes    # after a leak",
	}, rotation{
		secret: pb.Secret_SECRET_BOOTSTRAP_TOKEN, overlapFlag: "overlap",
		overlapUsage: "how long the old token stays valid (default bootstrapToken.overlap)",
	}))
	group.Aliases = []string{"bootstrap-token"}
	return group
}

func (a *app) bootstrapTokenShow() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show", Short: "List the bootstrap tokens, and the nodes that lack the current one",
		Args: cli.Args(0), Example: "  ctl token show\n  ctl token show --reveal",
	}
	reveal := cmd.Flags().Bool("reveal", false, "print the current token itself, and nothing else")
	cmd.RunE = a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		if *reveal {
			issued, err := c.IssueKubernetesCredential(ctx, &pb.IssueKubernetesCredentialRequest{Kind: pb.CredentialKind_CREDENTIAL_KIND_KUBELET})
			if err != nil {
				return err
			}
			result := struct {
				Token string `json:"token"`
			}{issued.GetToken()}
			return a.format.Print(cmd, result, func(w io.Writer) { cli.Printf(w, "%s\n", result.Token) })
		}
		response, err := c.ListBootstrapTokens(ctx, &pb.ListBootstrapTokensRequest{})
		if err != nil {
			return err
		}
		return a.format.Print(cmd, response, func(w io.Writer) { printBootstrapTokens(w, response) })
	})
	return cmd
}

func printBootstrapTokens(w io.Writer, list *pb.ListBootstrapTokensResponse) {
	rows := [][]string{{"ID", "CREATED", "STATE"}}
	for _, token := range list.GetTokens() {
		state := "in rotation"
		if token.GetCurrent() {
			state = "current; replaced " + cli.In(list.GetNextRotationTime().AsTime())
		} else if token.GetRetireTime() != nil {
			state = "replaced; deleted " + cli.In(token.GetRetireTime().AsTime())
		}
		rows = append(rows, []string{token.GetId(), cli.Ago(token.GetCreateTime().AsTime()), state})
	}
	cli.Table(w, rows...)
	if lagging := list.GetLaggingNodes(); len(lagging) > 0 {
		cli.Printf(w, "\nNodes that lag, and get the current token when they next connect (%d): %s\n",
			list.GetLaggingCount(), strings.Join(lagging, ", "))
	}
}
