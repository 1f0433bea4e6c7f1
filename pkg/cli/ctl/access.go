package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) accessCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME --role ROLE", Short: "Issue credentials, and print them on standard output", Args: cli.Args(1),
		Example: `  ctl access create ci --role operator --ttl 30d > ci.yaml
  ctl access create jo --role viewer --kubernetes-group developers > jo.yaml
  ctl access create pipeline --role operator --ttl 365d --durable > pipeline.yaml
  ctl access create dashboard --role viewer --pem dashboard`,
	}
	role := cmd.Flags().String("role", "", "viewer, operator or admin")
	ttl := cli.DurationFlag(cmd, "ttl", 90*24*time.Hour, "how long they last")
	dir := cmd.Flags().String("pem", "", "write ca.crt, client.crt and client.key to this new folder instead, for other gRPC clients")
	groups := cmd.Flags().StringSlice("kubernetes-group", nil, "a group that their holder has with \"ctl kubeconfig --exec\"; repeatable")
	durable := cmd.Flags().Bool("durable", false, "outlive rotations of the eyewall CA even if they are unused or cannot be rewritten")
	cli.Require(cmd, "role")
	completeFlag(cmd, "role", "viewer", "operator", "admin")
	cmd.RunE = a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		if *durable && *dir != "" {
			return errors.New("only ctl and the SDK renew durable credentials, and they do not read PEM files; leave out --durable or --pem")
		}
		// The key exists only here, so its folder must be sure before the name is spent.
		if *dir != "" {
			if err := os.Mkdir(*dir, 0o700); err != nil {
				return fmt.Errorf("--pem needs a new folder: %w", err)
			}
			defer os.Remove(*dir) // Only an empty one goes.
		}
		credentials, access, err := c.NewCredentials(ctx, &pb.CreateAccessRequest{
			Name: args[0], Role: pb.AccessRole(pb.AccessRole_value["ACCESS_ROLE_"+strings.ToUpper(*role)]), Ttl: durationpb.New(*ttl),
			KubernetesGroups: *groups, Durable: *durable,
		})
		if err != nil {
			return err
		}
		cli.Printf(cmd.ErrOrStderr(), "Issued %s/%s, until %s. The key cannot be shown again.\n",
			cli.Word(access.GetRole()), access.GetName(), accessExpiry(access))
		if access.GetRole() != pb.AccessRole_ACCESS_ROLE_ADMIN && slices.Contains(access.GetKubernetesGroups(), render.AdminGroup) {
			cli.Warn(cmd, []string{"whoever is in " + render.AdminGroup + " can become root on a controller, and so an admin"})
		}
		if *dir == "" {
			_, err := cmd.OutOrStdout().Write(credentials.Marshal())
			return err
		}
		pemFiles := map[string]string{"ca.crt": credentials.CA, "client.crt": credentials.Certificate, "client.key": credentials.Key}
		for name, text := range pemFiles {
			err = errors.Join(err, os.WriteFile(filepath.Join(*dir, name), []byte(text), 0o600))
		}
		return err
	})
	return cmd
}

func accessExpiry(access *pb.Access) string {
	if access.GetExpireTime() == nil {
		return "never"
	}
	end := access.GetExpireTime().AsTime()
	if end.Before(time.Now()) {
		return "expired"
	}
	return end.Format(time.RFC3339)
}

func (a *app) accessList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List who has credentials", Args: cli.Args(0), Example: "  ctl access list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			all, err := c.AllAccess(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, cli.List(all), func(w io.Writer) {
				rows := [][]string{{"NAME", "ROLE", "ISSUER", "EXPIRES", "KUBERNETES GROUPS"}}
				for _, access := range all {
					expiry := accessExpiry(access)
					if access.GetAwaitsRenewal() && expiry != "expired" {
						expiry += ", or with the old CA unless they are used first"
					}
					if access.GetDurable() && expiry != "expired" {
						expiry += " (durable)"
					}
					rows = append(rows, []string{
						access.GetName(), cli.Word(access.GetRole()), access.GetCreator(), expiry, strings.Join(access.GetKubernetesGroups(), ","),
					})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

func (a *app) accessRevoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke NAME", Short: "End credentials at once", Args: cli.Args(1), Example: "  ctl access revoke ci",
		Long: `End credentials at once. Those that their holder issued to others stay; "ctl access list" shows the issuer.
Their kubeconfigs of --exec stop within five minutes. The long-lived ones that were issued by or for them cannot be ended, and are listed.
Revoking "admin" ends every admin.yaml, and "controlplane-d admin-config" on a controller then prints a new one.`,
		ValidArgsFunction: a.complete(accessNames),
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			response, err := c.RevokeAccess(ctx, &pb.RevokeAccessRequest{Name: args[0]})
			if err != nil {
				return err
			}
			return a.format.Print(cmd, response, func(w io.Writer) {
				cli.Printf(w, "Revoked the credentials %s.\n", args[0])
				printSurvivors(w, response)
			})
		}),
	}
}
