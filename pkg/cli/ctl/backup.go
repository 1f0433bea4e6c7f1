package ctl

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/internal/backupkey"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/internal/backupspec"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup FILE (--passphrase-file FILE | --recipient KEY)", Args: cli.Args(1),
		Short:   "Write Eyewall's state, the sealing key and an etcd snapshot to one encrypted file",
		Example: "  ctl backup prod.age --passphrase-file passphrase\n  ctl backup prod.age --recipients-file team.txt",
		// Beside subcommands, cobra would offer no files.
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	cmd.AddCommand(a.backupList(), a.backupVerify())
	readRecipients, yes := backupkey.Locking(cmd), cli.YesFlag(cmd)
	timeout := cli.DurationFlag(cmd, "timeout", time.Hour, "how long it may take")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if backupspec.IsURL(args[0]) {
			return errors.New("this writes a file; for backups in a bucket, set backup.url in the cluster file")
		}
		recipients, err := readRecipients()
		if err != nil {
			return err
		}
		return a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() && asksBeforeOverwriting(cmd, *yes) {
				if err := a.confirm(ctx, cmd, c, args[0]+" exists. Overwrite it with a backup of"); err != nil {
					return err
				}
			}
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			warning, err := c.BackupToFileFor(ctx, args[0], recipients...)
			if err != nil {
				return err
			}
			if warning != "" {
				cli.Warn(cmd, []string{warning})
			}
			opener := "a recipient's private key"
			if cmd.Flags().Changed("passphrase-file") {
				opener = "the passphrase"
			}
			return a.wrote(cmd, args[0], "Wrote %s. With "+opener+" it gives every key of the cluster.")
		})(cmd, args)
	}
	return cmd
}

func (a *app) backupList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the scheduled backups in the bucket, and in the leader's directory", Args: cli.Args(0),
		Example: "  ctl backup list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			response, err := c.Backups().ListBackups(ctx, &pb.ListBackupsRequest{})
			if err != nil {
				return err
			}
			backups := response.GetBackups()
			if len(response.GetErrors()) == 0 || len(backups) > 0 {
				err = a.format.Print(cmd, cli.List(backups), func(w io.Writer) { printBackups(w, backups) })
			}
			if len(response.GetErrors()) > 0 {
				return errors.New(strings.Join(response.GetErrors(), "\n"))
			}
			return err
		}),
	}
}

func printBackups(w io.Writer, backups []*pb.StoredBackup) {
	rows := [][]string{{"LOCATION", "WHEN", "SIZE", "NOTE"}}
	for _, b := range backups {
		var notes []string
		if b.GetNode() != "" {
			notes = append(notes, "on "+b.GetNode())
		}
		if b.GetForeign() {
			notes = append(notes, "from before a restore, or of a copy; never deleted")
		}
		size := humanize.IBytes(b.GetSizeBytes())
		rows = append(rows, []string{b.GetLocation(), cli.Ago(b.GetTime().AsTime()), size, strings.Join(notes, ", ")})
	}
	cli.Table(w, rows...)
}
