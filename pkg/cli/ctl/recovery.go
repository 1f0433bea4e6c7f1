package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/backup"
	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) nodeRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Remove a worker or a controller, live or dead", Args: cli.Args(1), Example: "  ctl node remove c2\n  ctl node remove w7 --compromised",
		ValidArgsFunction: a.complete(nodeNames),
	}
	yes := cli.YesFlag(cmd)
	compromised := cmd.Flags().Bool("compromised", false, "also replace the bootstrap token at once")
	timeout := cli.DurationFlag(cmd, "timeout", 5*time.Minute, "how long to wait; the removal itself goes on")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		name := args[0]
		checking, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		overview, err := c.GetStatus(checking, &pb.GetStatusRequest{})
		if err != nil {
			return err
		}
		plan, err := c.RemoveNode(checking, &pb.RemoveNodeRequest{Name: name, Compromised: *compromised, ValidateOnly: true})
		if err != nil {
			return err
		}
		cluster := overview.GetStatus().GetName()
		cli.Printf(cmd.ErrOrStderr(), "Removing %s from the cluster %s:\n  %s\n", name, cluster, strings.Join(plan.GetNotes(), "\n  "))
		if !*yes {
			if err := cli.Confirm(cmd, "Remove "+name+"?"); err != nil {
				return err
			}
		}

		removing, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		removed, err := c.RemoveNode(removing, &pb.RemoveNodeRequest{Name: name, Compromised: *compromised})
		if status.Code(err) == codes.DeadlineExceeded || errors.Is(ctx.Err(), context.Canceled) {
			return fmt.Errorf("stopped waiting; if the removal of %s has begun it goes on, and `ctl status` shows it", name)
		} else if err != nil {
			return err
		}
		if op := removed.GetOperation(); op != nil {
			if plan.Operation, err = follow(ctx, cmd, c, op.GetId(), *timeout); err != nil {
				return fmt.Errorf("%s was removed, but the old bootstrap token may still work: %w", name, err)
			}
		}
		return a.format.Print(cmd, plan, func(w io.Writer) { cli.Printf(w, "Removed %s from %s.\n", name, cluster) })
	})
	return cmd
}

func (a *app) nodeOKToStop() *cobra.Command {
	return &cobra.Command{
		Use: "ok-to-stop NAME", Short: "Exit with 0 if rebooting a host now is safe for the cluster", Args: cli.Args(1),
		Long: `Exit with 0 if rebooting a host now is safe for the cluster: raft and etcd keep their quorum, another
apiserver is healthy, and no change is being rolled out. It does not look at workloads; drain the Node for those.`,
		Example: "  ctl node ok-to-stop c2 && ssh c2 reboot", ValidArgsFunction: a.complete(nodeNames),
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			response, err := c.CheckStop(ctx, &pb.CheckStopRequest{Name: args[0]})
			if err != nil {
				return err
			}
			err = a.format.Print(cmd, response, func(w io.Writer) {
				if response.GetOk() {
					cli.Printf(w, "%s can be stopped now.\n", args[0])
				}
			})
			if err == nil && !response.GetOk() {
				return fmt.Errorf("do not stop %s now:\n  %s", args[0], strings.Join(response.GetReasons(), "\n  "))
			}
			return err
		}),
	}
}

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup FILE --passphrase-file FILE", Short: "Write Eyewall's state, the sealing key and an etcd snapshot to one encrypted file", Args: cli.Args(1),
		Example: "  ctl backup prod.age --passphrase-file passphrase",
	}
	passphraseFile := cli.PassphraseFlag(cmd)
	timeout := cli.DurationFlag(cmd, "timeout", time.Hour, "how long it may take")
	cmd.RunE = a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		passphrase, err := backup.ReadPassphrase(*passphraseFile)
		if err != nil {
			return err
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
