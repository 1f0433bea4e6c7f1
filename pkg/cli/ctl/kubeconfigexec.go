package ctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/certcache"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// personalTTL is the controllers' default, and their most.
	personalTTL = 5 * time.Minute
	// refreshTimeout is how long kubectl waits for a fresher certificate while it has one that works.
	refreshTimeout = 3 * time.Second
)

// kubeconfigs is a group, and with --exec a command.
func (a *app) kubeconfigs() *cobra.Command {
	cmd := cli.Group("kubeconfig", "Print a kubeconfig: your own with --exec, or say which",
		a.kubeconfigAdmin(), a.kubeconfigKubelet(), a.kubeconfigUser(), a.kubeconfigOIDC(), a.kubeconfigList(), a.kubeconfigCredential())
	cmd.Long = `Print a kubeconfig. With --exec it is your own, whatever your role: it holds no secret, and has kubectl fetch short-lived
certificates through this program, in your name and with the groups of your credentials. It stops working when they do.`
	cmd.Example = "  ctl kubeconfig --exec > kubeconfig\n  ctl kubeconfig --exec --merge\n" + cmd.Example
	// --exec must not seem to have taken a flag such as --group.
	cmd.FParseErrWhitelist.UnknownFlags = false
	personal, ttl, sayWhich := cmd.Flags().Bool("exec", false, "print your own kubeconfig"), personalTTLFlag(cmd), cmd.RunE
	printOwn := a.printKubeconfig(cmd, func(ctx context.Context, cmd *cobra.Command, c *client.Client, _ []string) ([]byte, error) {
		return a.personalKubeconfig(ctx, cmd, c, *ttl)
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*personal || len(args) > 0 {
			return sayWhich(cmd, args)
		}
		return printOwn(cmd, args)
	}
	return cmd
}

func personalTTLFlag(cmd *cobra.Command) *time.Duration {
	return cli.DurationFlag(cmd, "ttl", personalTTL, "how long each of your certificates lasts; the default is also the most")
}

func (a *app) personalKubeconfig(ctx context.Context, cmd *cobra.Command, c *client.Client, ttl time.Duration) ([]byte, error) {
	plugin, err := a.plugin(ttl)
	if err != nil {
		return nil, err
	}
	// What would fail at kubectl's first request fails here.
	if _, err := fetchCertificate(ctx, c, ttl); err != nil {
		return nil, err
	}
	access, err := c.Kubernetes().GetKubernetesAccess(ctx, &pb.GetKubernetesAccessRequest{})
	if err != nil {
		return nil, err
	}
	rights := "in no group, so you may do only what is bound to that user"
	if groups := access.GetGroups(); len(groups) > 0 {
		rights = "in " + strings.Join(groups, ", ")
	}
	cli.Printf(cmd.ErrOrStderr(), "Kubernetes knows you as %s, %s.\n", access.GetUser(), rights)
	return execKubeconfig(access, access.GetUser()[strings.LastIndex(access.GetUser(), ":")+1:], plugin)
}

// plugin says how kubectl runs this program with these credentials, whatever its folder and its environment.
func (a *app) plugin(ttl time.Duration) (*clientcmdv1.ExecConfig, error) {
	path, err := a.findCredentials()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/std") {
		return nil, fmt.Errorf("kubectl could not read the credentials from %s again; put them in a file, and name that with --config", path)
	}
	path, pathErr := filepath.Abs(path)
	program, err := ownPath()
	if err := errors.Join(pathErr, err); err != nil {
		return nil, err
	}
	args := []string{"kubeconfig", "credential", "--config", path}
	if a.servers != "" {
		args = append(args, "--server", a.servers)
	}
	if ttl != personalTTL {
		args = append(args, "--ttl", ttl.String())
	}
	return &clientcmdv1.ExecConfig{
		APIVersion: clientauthv1.SchemeGroupVersion.String(), Command: program, Args: args, InteractiveMode: clientcmdv1.NeverExecInteractiveMode,
		InstallHint: "This kubeconfig runs Eyewall's ctl. Install it, and print another with `ctl kubeconfig --exec`.",
	}, nil
}

// ownPath prefers the path that this program was called by. If that is a link, it outlives an upgrade, and its target may not.
func ownPath() (string, error) {
	if called, err := exec.LookPath(os.Args[0]); err == nil {
		return filepath.Abs(called)
	}
	return os.Executable()
}

// execKubeconfig returns a kubeconfig whose user and context are called USER@CLUSTER.
func execKubeconfig(access *pb.GetKubernetesAccessResponse, user string, plugin *clientcmdv1.ExecConfig) ([]byte, error) {
	cluster := access.GetCluster()
	name := user + "@" + cluster
	return yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{
			{Name: cluster, Cluster: clientcmdv1.Cluster{Server: access.GetServer(), CertificateAuthorityData: access.GetCa()}},
		},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{Exec: plugin}}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: cluster, AuthInfo: name}}},
	})
}

func (a *app) kubeconfigCredential() *cobra.Command {
	cmd := &cobra.Command{
		Use: "credential", Short: "What a kubeconfig of --exec runs: print a short-lived certificate and its key", Args: cli.Args(0),
		Example: "  ctl kubeconfig credential",
	}
	ttl := personalTTLFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		held, err := a.personalCertificate(cmd, *ttl)
		if err != nil {
			return err
		}
		data, err := cli.JSON(clientauthv1.ExecCredential{
			TypeMeta: metav1.TypeMeta{APIVersion: clientauthv1.SchemeGroupVersion.String(), Kind: "ExecCredential"},
			Status: &clientauthv1.ExecCredentialStatus{
				ClientCertificateData: held.Certificate, ClientKeyData: held.Key, ExpirationTimestamp: &metav1.Time{Time: held.UseBy()},
			},
		})
		if err == nil {
			_, err = cmd.OutOrStdout().Write(data)
		}
		return err
	}
	return cmd
}

// personalCertificate asks a controller only if the cache has no fresh one, and makes do with an older one if none answers.
func (a *app) personalCertificate(cmd *cobra.Command, ttl time.Duration) (*certcache.Entry, error) {
	path, err := a.findCredentials()
	if err != nil {
		return nil, err
	}
	credentials, err := identity.ReadCredentials(path)
	if err != nil {
		return nil, err
	}
	// A cluster and a copy that was restored from its backup take the same credentials.
	slot := certcache.For(credentials.Certificate, strings.Join(credentials.Servers, ","), a.servers, ttl.String())
	held, timeout := slot.Load(time.Now()), callTimeout
	if held != nil {
		if timeout = refreshTimeout; held.Fresh(time.Now()) {
			return held, nil
		}
	}
	var fetched *certcache.Entry
	err = a.waiting(func(ctx context.Context, _ *cobra.Command, c *client.Client, _ []string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		fetched, err = fetchCertificate(ctx, c, ttl)
		return err
	})(cmd, nil)
	switch code := status.Code(err); {
	case err == nil:
		// Without a cache, kubectl is only slower.
		_ = slot.Store(fetched)
		return fetched, nil
	case code != codes.Unavailable && code != codes.DeadlineExceeded:
		slot.Drop()
	case held != nil && time.Now().Before(held.UseBy()):
		return held, nil
	}
	return nil, fmt.Errorf("get a certificate for Kubernetes: %w", err)
}

func fetchCertificate(ctx context.Context, c *client.Client, ttl time.Duration) (*certcache.Entry, error) {
	key, csr, err := pki.NewKeyAndCSR()
	if err != nil {
		return nil, err
	}
	signed, err := c.Kubernetes().SignKubernetesCertificate(ctx, &pb.SignKubernetesCertificateRequest{Csr: csr, Ttl: durationpb.New(ttl)})
	if status.Code(err) == codes.Unimplemented {
		return nil, errors.New("the controllers' release has no personal kubeconfigs; install this one on them, and run `ctl upgrade`")
	} else if err != nil {
		return nil, err
	}
	return &certcache.Entry{
		Certificate: string(signed.GetCertificate()), Key: string(key), Fetched: time.Now(), Lifetime: signed.GetTtl().AsDuration(),
	}, nil
}
