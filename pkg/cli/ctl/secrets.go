package ctl

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

func (a *app) secretsGenerate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "generate --out DIR", Short: "Make the secrets for hosts that all boot at once, offline", Args: cli.Args(0),
		Long: `Make the secrets for hosts that all boot at once, with nobody logging in.

  secrets.yaml      for "controlplane-d init --secrets-file" on the first controller
  controller.token  for the other controllers; good for a day after init
  worker.token      for the workers; good until it is revoked
  admin.yaml        for ctl; it names the controllers given with --server`,
		Example: "  ctl secrets generate --out secrets --server 192.0.2.11,192.0.2.12,192.0.2.13",
	}
	out := cmd.Flags().String("out", "", "the folder to write")
	cli.Require(cmd, "out")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		servers, err := a.namedServers()
		if err != nil {
			return err
		}
		if err := secrets.Generate(*out, servers, time.Now()); err != nil {
			return err
		}
		return a.wrote(cmd, *out, "Wrote secrets.yaml, controller.token, worker.token and admin.yaml to %s.")
	}
	return cmd
}
