// Package agent is nodelet's command line. It stands apart from controlplane-d's, so that nodelet links none of what only that needs.
package agent

import (
	"context"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon/internal/shared"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

const startWorker = "Next: `systemctl enable --now eyewall-nodelet`, or start `nodelet run` yourself.\n"

// Command returns nodelet.
func Command() *cobra.Command {
	root := shared.Program("nodelet", "Keep this host at the state that its Eyewall cluster wants")
	host := &nodelet.Host{}
	flags := root.PersistentFlags()
	flags.StringVar(&host.Root, "root", "/", "the directory beneath which every host path lies")
	flags.StringVar(&host.ControlPlaneDir, "controlplane-dir", "",
		"controlplane-d's data directory (default "+layout.ControlPlaneDir+" beneath --root)")
	flags.BoolVar(&host.Kubelet, "kubelet", true, "run the kubelet; false writes files only, skips host checks and counts applied as healthy")
	flags.StringVar(&host.CRISocket, "cri-socket", "", "the runtime's socket (default containerd's or CRI-O's)")
	root.PersistentPreRunE = func(*cobra.Command, []string) (err error) {
		host.Root, err = filepath.Abs(host.Root)
		return err
	}
	root.AddCommand(nodeletJoin(host), nodeletRun(host), nodeletLeave(host), nodeletStatus(host), nodeletPreflight(host), nodeletReset(host),
		nodeletStopKubelet(host))
	return shared.Finish(root)
}

func nodeletJoin(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "join --server HOST:PORT --token TOKEN", Short: "Check this host and enrol it as a worker; safe to repeat", Args: cli.Args(0),
		Example: "  nodelet join --server 192.0.2.11:7443 --token-file worker.token\n" +
			"  nodelet join --adopt --server 192.0.2.11:7443 --token-file worker.token",
	}
	flags := shared.JoinFlags{Host: host}
	flags.AddTo(cmd)
	flags.AddKeepTrying(cmd, shared.KeepJoining)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var joined nodelet.Joined
		var name string
		err := flags.Run(cmd, func(ctx context.Context, request enroll.Request) (err error) {
			name = request.Name
			joined, err = nodelet.Join(ctx, *host, request)
			return err
		})
		if err != nil {
			return err
		}
		for _, check := range joined.Checks {
			if check.Level == preflight.Warning {
				cli.Warn(cmd, []string{check.Detail + "; " + check.Fix})
			}
		}
		verb := "joined"
		if joined.Already {
			verb = "is already in"
		}
		cli.Printf(cmd.OutOrStdout(), "%s %s the cluster %s, in the pool %s.\n", name, verb, joined.Cluster, joined.Pool)
		cli.Printf(cmd.ErrOrStderr(), startWorker)
		if flags.Adopt {
			cli.Printf(cmd.ErrOrStderr(), shared.OnlyWatches)
		}
		return nil
	}
	return cmd
}

func nodeletRun(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Short: "Keep this host at its desired state, and supervise the kubelet", Args: cli.Args(0),
		Long: `Keep this host at its desired state, and supervise the kubelet.

The kubelet runs on when this command ends, and the next "nodelet run" adopts it. It is stopped when
the node is removed or the host shuts down, and by "nodelet stop-kubelet".`,
		Example: "  nodelet run\n  nodelet run --leave-on-shutdown",
	}
	servers := cmd.Flags().String("server", "", "controllers to try as well as the known ones, as HOST:PORT, comma-separated")
	leave := cmd.Flags().Bool("leave-on-shutdown", false, "leave the cluster at power-off, never at a reboot or a service restart")
	metrics := shared.MetricsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options := nodelet.RunOptions{
			Host: *host, MetricsAddress: *metrics, LeaveOnShutdown: *leave, Log: shared.Logger(cmd), KubeletOutput: cmd.ErrOrStderr(),
		}
		if *servers != "" {
			if options.Servers, err = rpc.ParseServers(*servers); err != nil {
				return err
			}
		}
		return nodelet.Run(cmd.Context(), options)
	}
	return cmd
}

func steps(cmd *cobra.Command) func(string) {
	return func(step string) { cli.Printf(cmd.ErrOrStderr(), "%s\n", step) }
}

func nodeletLeave(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "leave", Short: "Drain this worker, delete its Node and remove it from the cluster", Args: cli.Args(0), Example: "  nodelet leave",
	}
	timeout := cli.DurationFlag(cmd, "timeout", 5*time.Minute, "how long the drain may take")
	force := cmd.Flags().Bool("force", false, "leave even if the drain does not finish")
	yes := cli.YesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		question, next := "Evict this host's pods and remove it from the cluster?", "stops the remaining pods and removes"
		if tool := nodelet.GoesBackTo(*host); tool != "" {
			question, next = "Leave this host to "+tool+", out of Eyewall's sight?", "removes"
		}
		if err := shared.ConfirmOnTerminal(cmd, *yes, question); err != nil {
			return err
		}
		options := nodelet.LeaveOptions{Host: *host, DrainTimeout: *timeout, Force: *force, Progress: steps(cmd)}
		if err := nodelet.Leave(cmd.Context(), options); err != nil {
			return err
		}
		cli.Printf(cmd.OutOrStdout(), "This host has left the cluster.\n")
		cli.Printf(cmd.ErrOrStderr(), "Next: `nodelet reset` %s nodelet's files.\n", next)
		return nil
	}
	return cmd
}

func nodeletReset(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset", Short: "Stop this host's kubelet and pods, and remove what nodelet wrote", Args: cli.Args(0),
		Example: "  nodelet leave && nodelet reset",
		Long: `Stop this host's kubelet and pods, and remove what nodelet wrote: its credentials, the static pods, the
keys and the routes. What the pod network and kube-proxy left goes too: interfaces, rules, CNI config and state.
etcd's data is moved aside, and controlplane-d's data directory is left alone.

The cluster is not told. The node's name and address stay taken until "nodelet leave" before, or
"ctl node remove" after.

A host whose adoption can still be undone goes back to kubeadm or Typhoon instead, and its pods run on.`,
	}
	yes := cli.YesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		question := "Stop every pod on this host and remove nodelet's files?"
		if tool := nodelet.GoesBackTo(*host); tool != "" {
			question = "Leave this host to " + tool + " and remove nodelet's files?"
		}
		if err := shared.ConfirmOnTerminal(cmd, *yes, question); err != nil {
			return err
		}
		if err := nodelet.Reset(cmd.Context(), *host, steps(cmd)); err != nil {
			return err
		}
		cli.Printf(cmd.OutOrStdout(), "This host is reset.\n")
		return nil
	}
	return cmd
}

func nodeletStopKubelet(host *nodelet.Host) *cobra.Command {
	return &cobra.Command{
		Use: "stop-kubelet", Short: "Stop the kubelet that a stopped nodelet left running", Args: cli.Args(0),
		Long: `Stop the kubelet that a stopped nodelet left running. Its pods run on. It is safe to repeat.

Stop "nodelet run" first, or it would start another. Use this before you go back to a nodelet that
lacks this command, which cannot adopt a kubelet. The packages do so by themselves.`,
		Example: "  systemctl stop eyewall-nodelet && nodelet stop-kubelet",
		RunE: func(cmd *cobra.Command, _ []string) error {
			stopped, err := nodelet.StopKubelet(cmd.Context(), *host)
			switch {
			case err != nil:
				return err
			case stopped:
				cli.Printf(cmd.OutOrStdout(), "The kubelet is stopped. Its pods run on.\n")
				if tool := nodelet.GoesBackTo(*host); tool != "" {
					cli.Printf(cmd.ErrOrStderr(), "This host is half adopted. `nodelet reset` gives it back to %s, and starts its kubelet.\n", tool)
				}
			default:
				cli.Printf(cmd.OutOrStdout(), "No kubelet of nodelet's is running.\n")
			}
			return nil
		},
	}
}
