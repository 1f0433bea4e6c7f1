package ctl

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (a *app) kubeconfigAdmin() *cobra.Command {
	cmd := &cobra.Command{
		Use: "admin", Short: "A kubeconfig in system:masters", Args: cli.Args(0),
		Example: "  ctl kubeconfig admin --ttl 8h > kubeconfig\n  ctl kubeconfig admin --merge",
	}
	ttl := ttlFlag(cmd)
	return a.kubeconfig(cmd, func([]string) *pb.IssueKubernetesCredentialRequest {
		return &pb.IssueKubernetesCredentialRequest{Kind: pb.CredentialKind_CREDENTIAL_KIND_ADMIN, Ttl: durationpb.New(*ttl)}
	})
}

func (a *app) kubeconfigKubelet() *cobra.Command {
	cmd := &cobra.Command{
		Use: "kubelet", Short: "The bootstrap kubeconfig, for a kubelet that nodelet does not run", Args: cli.Args(0),
		Example: "  ctl kubeconfig kubelet > bootstrap-kubeconfig",
	}
	return a.kubeconfig(cmd, func([]string) *pb.IssueKubernetesCredentialRequest {
		return &pb.IssueKubernetesCredentialRequest{Kind: pb.CredentialKind_CREDENTIAL_KIND_KUBELET}
	})
}

func (a *app) kubeconfigUser() *cobra.Command {
	cmd := &cobra.Command{
		Use: "user NAME", Short: "A kubeconfig for a user, with what RBAC grants it", Args: cli.Args(1),
		Example: "  ctl kubeconfig user deploy-bot --group deployers > kubeconfig",
	}
	ttl := ttlFlag(cmd)
	groups := cmd.Flags().StringSlice("group", nil, "a group of the user; repeatable")
	return a.kubeconfig(cmd, func(args []string) *pb.IssueKubernetesCredentialRequest {
		return &pb.IssueKubernetesCredentialRequest{
			Kind: pb.CredentialKind_CREDENTIAL_KIND_USER, User: args[0], Groups: *groups, Ttl: durationpb.New(*ttl),
		}
	})
}

func ttlFlag(cmd *cobra.Command) *time.Duration {
	return cli.DurationFlag(cmd, "ttl", 30*24*time.Hour, "how long it lasts; Kubernetes cannot revoke it sooner")
}

func (a *app) kubeconfig(cmd *cobra.Command, request func(args []string) *pb.IssueKubernetesCredentialRequest) *cobra.Command {
	return a.printKubeconfig(cmd, func(ctx context.Context, _ *cobra.Command, c *client.Client, args []string) ([]byte, error) {
		return c.Kubeconfig(ctx, request(args))
	})
}

// printKubeconfig makes a command print the file that write returns, or merge it.
func (a *app) printKubeconfig(
	cmd *cobra.Command, write func(context.Context, *cobra.Command, *client.Client, []string) ([]byte, error),
) *cobra.Command {
	name := cmd.Flags().String("cluster-name", "", "what the file calls the cluster, to merge two that have one name (default its own)")
	flags := addMergeFlags(cmd)
	cmd.RunE = a.online(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		file, err := write(ctx, cmd, c, args)
		if err == nil && *name != "" {
			file, err = renameCluster(file, *name)
		}
		if err == nil && *flags.merge {
			return a.mergeKubeconfig(cmd, file, *flags.overwrite)
		}
		if err == nil && a.format == cli.JSONFormat {
			file, err = yaml.YAMLToJSON(file)
		}
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	})
	return cmd
}

// renameCluster takes what Client.Kubeconfig returns: one cluster, and a first user and one context called USER@CLUSTER.
// It drops the plain USER, which could hide a user of that name in another file.
func renameCluster(file []byte, name string) ([]byte, error) {
	var config clientcmdv1.Config
	if err := yaml.Unmarshal(file, &config); err != nil {
		return nil, err
	}
	user := strings.TrimSuffix(config.CurrentContext, config.Clusters[0].Name) + name
	config.Clusters[0].Name, config.AuthInfos[0].Name, config.CurrentContext = name, user, user
	config.Contexts[0] = clientcmdv1.NamedContext{Name: user, Context: clientcmdv1.Context{Cluster: name, AuthInfo: user}}
	config.AuthInfos = config.AuthInfos[:1]
	return yaml.Marshal(config)
}
