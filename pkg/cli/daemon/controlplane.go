// Package daemon is the command lines of controlplane-d and nodelet, which run on Linux only.
package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon/agent"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon/internal/shared"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/secrets"
)

const startController = "Next: `systemctl enable --now eyewall-controlplane eyewall-nodelet`, " +
	"or start `controlplane-d run` and `nodelet run` yourself.\n"

// Nodelet returns nodelet.
func Nodelet() *cobra.Command { return agent.Command() }

// ControlPlane returns controlplane-d.
func ControlPlane() *cobra.Command {
	root := shared.Program("controlplane-d", "Hold an Eyewall cluster's config and keys, and serve them to its nodes")
	dataDir := root.PersistentFlags().String("data-dir", layout.ControlPlaneDir, "where the cluster's state is kept")
	root.AddCommand(initCommand(dataDir), adoptCommand(dataDir), joinCommand(dataDir), restoreCommand(dataDir),
		recoverCommand(dataDir), changeAddressCommand(dataDir), adminCommand(dataDir), serveCommand(dataDir))
	return shared.Finish(root)
}

func serveCommand(dataDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Short: "Serve the cluster in the data directory", Args: cli.Args(0),
		Example: "  controlplane-d run\n  controlplane-d run --metrics-address 192.0.2.11:7480",
	}
	metrics := shared.MetricsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if os.Getenv("GOGC") == "" {
			// Most of a leader's memory is long-lived connections, which the default would double.
			debug.SetGCPercent(50)
		}
		return controlplane.Run(cmd.Context(), controlplane.RunOptions{DataDir: *dataDir, MetricsAddress: *metrics, Log: shared.Logger(cmd)})
	}
	return cmd
}

func portFlag(cmd *cobra.Command) *uint16 {
	port := cmd.Flags().Uint16("port", rpc.DefaultPort, "the port for gRPC and raft")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *port == 0 {
			return errors.New("--port must be from 1 to 65535: other hosts need to know it")
		}
		return nil
	}
	return port
}

func initCommand(dataDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "init -f FILE", Short: "Create a cluster with this host as its first controller", Args: cli.Args(0),
		Example: "  controlplane-d init -f cluster.yaml --address 192.0.2.11",
	}
	var flags shared.HostFlags
	flags.AddTo(cmd)
	flags.AddKeepTrying(cmd, "wait, with no limit, for this host to get its name and its address")
	file, port := cli.FileFlag(cmd), portFlag(cmd)
	ifAbsent := cmd.Flags().Bool("if-absent", false, "succeed, and change nothing, if there is a cluster already")
	peers := cmd.Flags().String("server", "", "the other controllers-to-be; init refuses if one of them holds a cluster already")
	secretsFile := cmd.Flags().String("secrets-file", "", "the secrets.yaml of \"ctl secrets generate\"")
	cli.Require(cmd, "file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := controlplane.CheckEmpty(*dataDir); errors.Is(err, controlplane.ErrExists) && *ifAbsent {
			cli.Printf(cmd.ErrOrStderr(), "%s already holds a cluster; nothing was changed.\n", *dataDir)
			return nil
		} else if err != nil {
			return err
		}
		cluster, err := cli.LoadCluster(cmd, *file)
		if err != nil {
			return err
		}
		var servers []string
		if *peers != "" {
			if servers, err = rpc.ParseServers(*peers); err != nil {
				return err
			}
		}
		var given *secrets.Secrets
		if *secretsFile != "" {
			if given, err = secrets.Read(*secretsFile); err != nil {
				return err
			}
		}
		host, progress := controlplane.Host{DataDir: *dataDir, Port: *port}, cli.NewProgress(cmd)
		err = flags.Persist(cmd.Context(), progress, func(name string, addresses []string) error {
			host.Name, host.Addresses = name, addresses
			if err := controlplane.CheckNoCluster(cmd.Context(), host, servers); err != nil {
				return err
			}
			return controlplane.Init(host, cluster, given)
		})
		if progress.Clear(); err != nil {
			return err
		}
		cli.Printf(cmd.OutOrStdout(), "Created the cluster %s, with the controller %s at %s.\n", cluster.Name, host.Name, host.Addresses[0])
		cli.Printf(cmd.ErrOrStderr(), "Credentials for ctl are in %s.\n"+startController+"`ctl wait` then follows the bring-up.\n",
			filepath.Join(*dataDir, layout.AdminFile))
		return nil
	}
	return cmd
}

func joinCommand(dataDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "join --server HOST:PORT --token TOKEN", Short: "Enrol this host as a further controller; safe to repeat", Args: cli.Args(0),
		Example: "  controlplane-d join --server 192.0.2.11:7443 --token-file controller.token\n" +
			"  controlplane-d join --adopt --server 192.0.2.11:7443 --token-file controller.token",
	}
	flags := shared.JoinFlags{Host: &nodelet.Host{Root: "/", Kubelet: true}}
	flags.AddTo(cmd)
	flags.AddKeepTrying(cmd, shared.KeepJoining)
	port := portFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var cluster string
		var already bool
		flags.Host.ControlPlaneDir = *dataDir
		err := flags.Run(cmd, func(ctx context.Context, request enroll.Request) (err error) {
			request.Port = *port
			cluster, already, err = controlplane.Join(ctx, *dataDir, request)
			return err
		})
		if err != nil {
			return err
		}
		verb := "joined"
		if already {
			verb = "is already in"
		}
		cli.Printf(cmd.OutOrStdout(), "This controller %s the cluster %s.\n", verb, cluster)
		cli.Printf(cmd.ErrOrStderr(), startController)
		if flags.Adopt {
			cli.Printf(cmd.ErrOrStderr(), shared.OnlyWatches)
		}
		return nil
	}
	return cmd
}
