package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/address"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func nodeletStatus(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show this host's state; needs no server", Args: cli.Args(0), Example: "  nodelet status"}
	var format cli.Format
	format.AddTo(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := nodelet.Status(cmd.Context(), *host)
		if err != nil {
			return err
		}
		return format.Print(cmd, status, func(w io.Writer) { printLocalStatus(w, status) })
	}
	return cmd
}

func printLocalStatus(w io.Writer, s *pb.LocalStatus) {
	state, held := "running, connected to the leader", "none yet"
	switch {
	case s.GetRemoved() != "":
		state = s.GetRemoved()
	case !s.GetRunning():
		state = "not running; start `nodelet run`"
	case !s.GetConnected():
		state = "running, not connected: " + s.GetConnectionError()
	}
	if s.GetBundle() != "" {
		held = fmt.Sprintf("%s, Kubernetes %s", s.GetBundle(), s.GetKubernetesVersion())
	}
	rows := [][]string{{"Cluster:", s.GetCluster()}, {"Node:", s.GetName()}, {"Nodelet:", state}, {"Bundle:", held}}
	if problem := s.GetReport().GetApplyError(); s.GetReport().GetWorking() {
		rows = append(rows, []string{"Doing:", problem})
	} else if problem != "" {
		rows = append(rows, []string{"Problem:", problem})
	}
	cli.Table(w, rows...)
	cli.PrintComponents(w, s.GetReport().GetComponents())
	cli.PrintRepairs(w, s.GetReport().GetRepairs())
}

func nodeletPreflight(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "preflight", Short: "Check that this host has what a node needs", Args: cli.Args(0),
		Long: `Check that this host has what a node needs, and name the fix for each thing that it lacks.

What it needs depends on the cluster. That is the one the host is in, the one in a cluster file (-f),
or the one that a join would enter (--server and --token), which also checks the clock.`,
		Example: "  nodelet preflight\n  nodelet preflight -f cluster.yaml --controller",
	}
	var format cli.Format
	var flags joinFlags
	format.AddTo(cmd)
	flags.addTo(cmd)
	file := cli.FileFlag(cmd)
	controller := cmd.Flags().Bool("controller", false, "check for a controller")
	cmd.MarkFlagsMutuallyExclusive("server", "file")
	cmd.MarkFlagsMutuallyExclusive("server", "controller")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var results []preflight.Result
		if flags.servers != "" {
			err = flags.run(cmd, func(ctx context.Context, request enroll.Request) (err error) {
				results, err = nodelet.PreflightJoin(ctx, *host, request)
				return err
			})
		} else {
			results, err = preflightOffline(cmd, *host, *file, flags.address, *controller)
		}
		if err != nil {
			return err
		}
		if err := format.Print(cmd, results, func(w io.Writer) { printChecks(w, results) }); err != nil {
			return err
		}
		if preflight.Err(results) != nil {
			return errors.New("the host is not ready; apply the fixes above")
		}
		return nil
	}
	return cmd
}

func preflightOffline(cmd *cobra.Command, host nodelet.Host, file, addressFlag string, controller bool) ([]preflight.Result, error) {
	var needs *pb.Requirements
	pool := config.DefaultPool
	if controller {
		needs, pool = &pb.Requirements{Controller: true}, config.ControllerPool
	}
	if file != "" {
		cluster, err := cli.LoadCluster(cmd, file)
		if err != nil {
			return nil, err
		}
		needs = render.Requirements(cluster, pool)
	}
	// A host with no default route can still be checked for all the rest.
	addresses, err := address.Resolve(addressFlag)
	if err != nil && addressFlag != "" {
		return nil, err
	}
	return nodelet.Preflight(cmd.Context(), host, needs, addresses)
}

func printChecks(w io.Writer, results []preflight.Result) {
	for _, result := range results {
		cli.Printf(w, "%-8v %s: %s\n", result.Level, result.Name, result.Detail)
		if result.Fix != "" {
			cli.Printf(w, "%-8s fix: %s\n", "", result.Fix)
		}
	}
}
