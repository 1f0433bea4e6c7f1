package ctl

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
)

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup FILE --passphrase-file FILE", Args: cli.Args(1),
		Short:   "Write Eyewall's state, the sealing key and an etcd snapshot to one encrypted file",
		Example: "  ctl backup prod.age --passphrase-file passphrase",
	}
	passphraseFile, yes := cli.PassphraseFlag(cmd), cli.YesFlag(cmd)
	timeout := cli.DurationFlag(cmd, "timeout", time.Hour, "how long it may take")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		passphrase, err := backup.ReadPassphrase(*passphraseFile)
		if err != nil {
			return err
		}
		if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() {
			if err := confirmOverwrite(cmd, *yes, args[0]+" exists. Overwrite it?"); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		warning, err := c.BackupToFile(ctx, args[0], passphrase)
		if err != nil {
			return err
		}
		if warning != "" {
			cli.Warn(cmd, []string{warning})
		}
		return a.wrote(cmd, args[0], "Wrote %s. With the passphrase it gives every key of the cluster.")
	})
	return cmd
}
