package ctl

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// versionTimeout is short because the command is useful with no server.
const versionTimeout = 2 * time.Second

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the release of ctl, and of the cluster if it answers", Args: cli.Args(0), Example: "  ctl version",
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := a.serverVersion(cmd)
			if err != nil && !errors.Is(err, errNoCredentials) {
				cli.Warn(cmd, []string{err.Error()})
			}
			versions := struct {
				Client string `json:"client"`
				Server string `json:"server,omitempty"`
			}{version.String(), server}
			return a.format.Print(cmd, versions, func(w io.Writer) {
				cli.Printf(w, "ctl %s\n", versions.Client)
				if server != "" {
					cli.Printf(w, "controlplane-d %s\n", server)
				}
			})
		},
	}
}

func (a *app) serverVersion(cmd *cobra.Command) (server string, err error) {
	err = a.waiting(func(ctx context.Context, _ *cobra.Command, c *client.Client, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, versionTimeout)
		defer cancel()
		response, err := c.GetVersion(ctx, &pb.GetVersionRequest{})
		server = response.GetVersion()
		return err
	})(cmd, nil)
	return server, err
}
