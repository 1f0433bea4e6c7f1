// Package ctl is the command line of operators. It does everything through the public client.
package ctl

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

// callTimeout bounds a command that does not wait for anything but its answer.
const callTimeout = 30 * time.Second

// app holds the flags that every command has.
type app struct {
	credentials string
	context     contextFlag
	servers     string
	format      cli.Format
	// target is set by findCredentials.
	target target
}

// Command returns ctl.
func Command() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   programName(),
		Short: "Operate an Eyewall cluster",
		Example: `  ctl config init > cluster.yaml
  ctl status
  ctl kubeconfig --exec > kubeconfig`,
	}
	root.PersistentFlags().StringVar(&a.credentials, "config", "",
		"credentials file (default $EYEWALL_CONFIG, a context, ~/.config/eyewall/config.yaml, or the local controller's admin.yaml)")
	root.PersistentFlags().Var(&a.context, "context", "the context whose credentials to use (default $EYEWALL_CONTEXT, or the current one)")
	if err := root.RegisterFlagCompletionFunc("context", completeContexts); err != nil {
		panic(err) // A mistake in the program, which any run of it shows.
	}
	root.PersistentFlags().StringVar(&a.servers, "server", "",
		"controllers as HOST:PORT, comma-separated, in place of those in the credentials")
	a.format.AddTo(root)
	root.AddCommand(
		a.status(), a.wait(), a.plan(), a.apply(), a.upgrade(), a.images(), a.render(), a.backup(),
		a.history(), a.rollback(), a.audit(), a.logs(), a.supportBundle(), a.etcd(), a.dashboard(),
		cli.Group("access", "Manage credentials for people and automation", a.accessCreate(), a.accessList(), a.accessRevoke()),
		cli.Group("operation", "Follow and steer changes that take time",
			a.operationList(), a.operationWatch(), a.operationPause(), a.operationResume(), a.operationAbort(), a.operationSkipWait()),
		a.version(),
		cli.Group("config", "Write, check and change the cluster file", a.configInit(), a.configValidate(), a.configSchema(),
			a.configImport(), a.configGet(), a.configSet()),
		cli.Group("component", "Switch components and addons on and off", a.componentList(), a.componentEnable(), a.componentDisable()),
		cli.Group("join-token", "Manage the tokens that enrol hosts", a.tokenCreate(), a.tokenList(), a.tokenRevoke()),
		a.adopt(), a.bootstrapToken(), a.rotate(), cli.Group("cert", "Look at the certificates in use", a.certList()),
		cli.Group("node", "Look at, drain, reboot and remove workers and controllers",
			a.nodeList(), a.nodeDescribe(), a.nodeDrain(), a.nodeUncordon(), a.nodeReboot(), a.nodeRemove(), a.nodeOKToStop()),
		cli.Group("secrets", "Prepare an unattended boot", a.secretsGenerate()),
		a.kubeconfigs(), a.contexts(),
	)
	cli.AddBuiltins(root)
	return root
}

// programName lets help and completion follow the second name that packages give ctl.
func programName() string {
	if name := filepath.Base(os.Args[0]); name == "eyewallctl" {
		return name
	}
	return "ctl"
}

// action is a command's work on a cluster.
type action func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error

// online runs an action that needs only answers.
func (a *app) online(run action) func(*cobra.Command, []string) error {
	return a.waiting(func(ctx context.Context, cmd *cobra.Command, c *client.Client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return run(ctx, cmd, c, args)
	})
}

// waiting runs an action that sets its own deadlines.
func (a *app) waiting(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		servers, err := a.namedServers()
		if err != nil {
			return err
		}
		path, err := a.findCredentials()
		if err != nil {
			return err
		}
		c, err := openRenewing(cmd, path, servers...)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), cmd, c, args)
	}
}

// openRenewing returns a client that keeps its credentials file up to date, and warns if it cannot.
func openRenewing(cmd *cobra.Command, path string, servers ...string) (*client.Client, error) {
	return client.OpenRenewing(path, func(err error) { cli.Warn(cmd, []string{err.Error()}) }, servers...)
}

// namedServers returns those of --server, if any.
func (a *app) namedServers() ([]string, error) {
	if a.servers == "" {
		return nil, nil
	}
	return rpc.ParseServers(a.servers)
}

// wrote reports a file or folder. sentence has a %s for its path.
func (a *app) wrote(cmd *cobra.Command, path, sentence string) error {
	result := struct {
		Path string `json:"path"`
	}{path}
	return a.format.Print(cmd, result, func(w io.Writer) { cli.Printf(w, sentence+"\n", path) })
}
