package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) tokenCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create --role ROLE", Short: "Create a token, and print it alone on standard output", Args: cli.Args(0),
		Example: "  ctl join-token create --role worker\n  ctl join-token create --role worker --pool spot --ttl never",
	}
	role := cmd.Flags().String("role", "", "worker or controller")
	pool := cmd.Flags().String("pool", "", `the pool that workers join (default "default")`)
	ttl := cmd.Flags().String("ttl", "", "how long it lasts, or never (default 24h for workers, 1h for controllers)")
	uses := cmd.Flags().Uint32("uses", 0, "how many hosts it enrols, 0 for any number (default any for workers, 1 for controllers)")
	cli.Require(cmd, "role")
	completeFlag(cmd, "role", "worker", "controller")
	cmd.RunE = a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
		request := &pb.CreateJoinTokenRequest{Pool: *pool, Role: pb.NodeRole(pb.NodeRole_value["NODE_ROLE_"+strings.ToUpper(*role)])}
		if request.GetRole() == pb.NodeRole_NODE_ROLE_UNSPECIFIED {
			return fmt.Errorf("--role: %q is not worker or controller", *role)
		}
		if cmd.Flags().Changed("uses") {
			request.Uses = uses
		}
		if *ttl == "never" {
			request.Expiry = &pb.CreateJoinTokenRequest_NeverExpires{NeverExpires: true}
		} else if *ttl != "" {
			d, err := cli.ParseDuration(*ttl)
			if err != nil {
				return fmt.Errorf("--ttl: %w, or never", err)
			}
			request.Expiry = &pb.CreateJoinTokenRequest_Ttl{Ttl: durationpb.New(d)}
		}
		response, err := c.CreateJoinToken(ctx, request)
		if err != nil {
			return err
		}
		program := "nodelet"
		if request.GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER {
			program = "controlplane-d"
		}
		if err := a.format.Print(cmd, response, func(w io.Writer) { cli.Printf(w, "%s\n", response.GetToken()) }); err != nil {
			return err
		}
		// The hint leaves the token out, because standard error ends up in logs.
		cli.Printf(cmd.ErrOrStderr(), "Token %s (expires: %s). On each new %s, with that token:\n  %s join --server %s --token TOKEN\n",
			response.GetJoinToken().GetId(), expiry(response.GetJoinToken()), cli.Word(request.GetRole()),
			program, strings.Join(response.GetServers(), ","))
		return nil
	})
	return cmd
}

func expiry(token *pb.JoinToken) string {
	if token.GetExpireTime() == nil {
		return "never"
	}
	return token.GetExpireTime().AsTime().Format(time.RFC3339)
}

func (a *app) tokenList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the tokens, without their secrets", Args: cli.Args(0), Example: "  ctl join-token list",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) error {
			tokens, err := c.JoinTokens(ctx)
			if err != nil {
				return err
			}
			return a.format.Print(cmd, cli.List(tokens), func(w io.Writer) {
				rows := [][]string{{"ID", "ROLE", "POOL", "USES", "EXPIRES", "STATE"}}
				for _, t := range tokens {
					uses := strconv.Itoa(int(t.GetUses()))
					if t.GetMaxUses() > 0 {
						uses += " of " + strconv.Itoa(int(t.GetMaxUses()))
					}
					rows = append(rows, []string{t.GetId(), cli.Word(t.GetRole()), t.GetPool(), uses, expiry(t), t.GetState()})
				}
				cli.Table(w, rows...)
			})
		}),
	}
}

func (a *app) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID|TOKEN", Short: "Revoke a token, and list the nodes that it enrolled", Args: cli.Args(1),
		Example: "  ctl join-token revoke 9f2c41aa",
		RunE: a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
			id := args[0]
			if strings.Contains(id, ".") {
				token, err := identity.ParseJoinToken(id)
				if err != nil {
					return errors.Join(err, errors.New("or give its ID, from `ctl join-token list`"))
				}
				id = token.ID
			}
			response, err := c.RevokeJoinToken(ctx, &pb.RevokeJoinTokenRequest{Id: id})
			if err != nil {
				return err
			}
			return a.format.Print(cmd, response, func(w io.Writer) {
				if len(response.GetNodes()) == 0 {
					cli.Printf(w, "Revoked join token %s. No node in the cluster joined with it.\n", id)
					return
				}
				cli.Printf(w, "Revoked join token %s. These nodes joined with it, and stay:\n  %s\n", id, strings.Join(response.GetNodes(), "\n  "))
			})
		}),
	}
}
