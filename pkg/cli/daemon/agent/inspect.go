package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon/internal/shared"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/enroll"
	"github.com/eyewall-k8s/eyewall/pkg/host/address"
	"github.com/eyewall-k8s/eyewall/pkg/host/preflight"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func nodeletStatus(host *nodelet.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show this host's state; needs no server", Args: cli.Args(0),
		Example: "  nodelet status\n  nodelet status --check",
	}
	var format cli.Format
	format.AddTo(cmd)
	check := cmd.Flags().Bool("check", false, "exit with 1 unless nodelet runs, is connected, and finds nothing wrong")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := nodelet.Status(cmd.Context(), *host)
		if err != nil {
			return err
		}
		if err := format.Print(cmd, status, func(w io.Writer) { printLocalStatus(w, status) }); err != nil || !*check {
			return err
		}
		return checkLocalStatus(status)
	}
	return cmd
}

// agentFault says why nodelet is not in touch with the leader, or returns "".
func agentFault(s *pb.LocalStatus) string {
	switch {
	case s.GetRemoved() != "":
		return s.GetRemoved()
	case !s.GetRunning():
		return "not running; start `nodelet run`"
	case !s.GetConnected():
		return "running, not connected: " + s.GetConnectionError()
	}
	return ""
}

// applyFault says why the host does not match its bundle, or returns "".
func applyFault(s *pb.LocalStatus) string {
	if report := s.GetReport(); report.GetApplyError() != "" || report.GetAppliedHash() != "" || !s.GetRunning() {
		return report.GetApplyError()
	}
	return "has yet to apply a bundle"
}

// checkLocalStatus fails unless all is well, as far as the host can tell.
func checkLocalStatus(s *pb.LocalStatus) error {
	var faults []string
	if fault := cmp.Or(agentFault(s), applyFault(s)); fault != "" {
		faults = append(faults, "nodelet: "+fault)
	}
	for _, component := range s.GetReport().GetComponents() {
		if !component.GetHealthy() {
			faults = append(faults, component.GetName()+": "+component.GetMessage())
		}
	}
	if obstacle := s.GetReport().GetJoinObstacle(); obstacle != "" {
		faults = append(faults, "its Node: "+obstacle)
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%s has a problem: %s", s.GetName(), cli.OneLine(faults[0]))
}

func printLocalStatus(w io.Writer, s *pb.LocalStatus) {
	state, held := cmp.Or(agentFault(s), "running, connected to the leader"), "none yet"
	if s.GetBundle() != "" {
		held = fmt.Sprintf("%s, Kubernetes %s", s.GetBundle(), s.GetKubernetesVersion())
	}
	rows := [][]string{{"Cluster:", s.GetCluster()}, {"Node:", s.GetName()}, {"Nodelet:", state}, {"Bundle:", held}}
	if problem := applyFault(s); s.GetReport().GetWorking() {
		rows = append(rows, []string{"Doing:", problem})
	} else if problem != "" {
		rows = append(rows, []string{"Problem:", problem})
	}
	if obstacle := s.GetReport().GetJoinObstacle(); obstacle != "" {
		rows = append(rows, []string{"Its Node:", obstacle})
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
	flags := shared.JoinFlags{Host: host}
	format.AddTo(cmd)
	flags.AddTo(cmd)
	file := cli.FileFlag(cmd)
	controller := cmd.Flags().Bool("controller", false, "check for a controller")
	cmd.MarkFlagsMutuallyExclusive("server", "file")
	cmd.MarkFlagsMutuallyExclusive("server", "controller")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var results []preflight.Result
		switch {
		case flags.Servers != "":
			err = flags.Run(cmd, func(ctx context.Context, request enroll.Request) (err error) {
				results, err = nodelet.PreflightJoin(ctx, *host, request)
				return err
			})
		case flags.Adopt:
			results = nodelet.PreflightAdoption(cmd.Context(), *host, *controller)
		default:
			results, err = preflightOffline(cmd, *host, *file, flags.Address, *controller)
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
