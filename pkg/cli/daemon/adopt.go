package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/daemon/internal/takeover"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/host/address"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func adoptCommand(dataDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt (--plan | -f FILE)", Args: cli.Args(0),
		Short: "Read the kubeadm or Typhoon cluster of this controller, and create Eyewall's state for it; safe to repeat",
		Example: "  controlplane-d adopt --plan > cluster.yaml\n  controlplane-d adopt -f cluster.yaml\n" +
			"  controlplane-d adopt --plan --from typhoon --terraform-state terraform.tfstate > cluster.yaml",
	}
	var o takeover.Options
	plan := cmd.Flags().Bool("plan", false, "only print the cluster file, and on standard error what will change and what stands in the way")
	file, port := cli.FileFlag(cmd), portFlag(cmd)
	cmd.Flags().StringVar(&o.Tool, "from", adoption.Kubeadm, "the tool that made the cluster: kubeadm or typhoon")
	cmd.Flags().StringVar(&o.TerraformState, "terraform-state", "", "with --from typhoon, Terraform's state, which has the keys of some CAs")
	cmd.Flags().StringVar(&o.Name, "name", "", "the name of this host's Node (default the one that has this host's address)")
	cmd.Flags().StringVar(&o.Root, "root", "/", "the directory that stands for this host's /, where the old tool's files are read")
	chosen := cmd.Flags().String("address", "", "an IP, a CIDR that picks one, or IPv4,IPv6; it must be the Node's (default the Node's)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *plan == (*file != ""):
			return errors.New("give one of --plan and -f: first `controlplane-d adopt --plan > cluster.yaml`, " +
				"and then `controlplane-d adopt -f cluster.yaml`")
		case o.TerraformState != "" && o.Tool == adoption.Kubeadm:
			return errors.New("--terraform-state is for a Typhoon cluster; add --from typhoon, or leave it out")
		case *plan:
			return planAdoption(cmd, o)
		}
		return adopt(cmd, o, *file, *chosen, controlplane.Host{DataDir: *dataDir, Port: *port})
	}
	return cmd
}

func readRunning(cmd *cobra.Command, o takeover.Options) (*takeover.Plan, error) {
	facts, err := takeover.Gather(cmd.Context(), o)
	if err != nil {
		return nil, err
	}
	return takeover.Translate(facts), nil
}

func planAdoption(cmd *cobra.Command, o takeover.Options) error {
	plan, err := readRunning(cmd, o)
	if err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(plan.File); err != nil {
		return fmt.Errorf("write the cluster file: %w", err)
	}
	cli.Printf(cmd.ErrOrStderr(), "%s\n", plan.Report())
	if len(plan.Obstacles) > 0 {
		return errors.New("the cluster cannot be adopted as it is; clear what stands in the way, and repeat this command")
	}
	cli.Warn(cmd, plan.Cluster.WarningsOfAdopted())
	again := ""
	if o.Tool != adoption.Kubeadm {
		again = " --from " + o.Tool + " --terraform-state " + cmp.Or(o.TerraformState, "FILE")
	}
	cli.Printf(cmd.ErrOrStderr(), "Nothing stands in the way, and nothing was changed.\n"+
		"Next: read the file, and run `controlplane-d adopt -f FILE%s`.\n", again)
	return nil
}

func adopt(cmd *cobra.Command, o takeover.Options, file, chosen string, host controlplane.Host) error {
	cluster, err := config.LoadFile(file, cmd.InOrStdin(), nil)
	if err != nil {
		return err
	}
	if err := controlplane.CheckEmpty(host.DataDir); errors.Is(err, controlplane.ErrExists) {
		cli.Printf(cmd.ErrOrStderr(), "%s already holds a cluster; nothing was changed. `ctl status` shows it, and `ctl apply -f` gives it "+
			"another file.\n"+startController, host.DataDir)
		return nil
	} else if err != nil {
		return err
	}
	plan, err := readRunning(cmd, o)
	if err != nil {
		return err
	}
	obstacles := plan.Obstacles
	if len(obstacles) == 0 {
		obstacles = plan.Contradictions(cluster)
	}
	if err := desired.CheckAdoptable(cluster); err != nil {
		obstacles = append(obstacles, err.Error())
	}
	if len(obstacles) > 0 {
		cli.Printf(cmd.ErrOrStderr(), "%s\n", takeover.Refusal(obstacles))
		return errors.New("nothing was changed; clear what stands in the way, and repeat this command")
	}
	cli.Warn(cmd, cluster.WarningsOfAdopted())
	host.Name, host.Addresses = plan.Self, plan.Record.GetHosts()[plan.Self].GetAddresses()
	if err := checkAddress(chosen, host); err != nil {
		return err
	}
	if err := controlplane.CheckNoCluster(cmd.Context(), host, nil); err != nil {
		return err
	}
	for _, server := range otherControllers(plan, host) {
		if controlplane.CheckNoCluster(cmd.Context(), host, []string{server}) != nil {
			return fmt.Errorf("the controller at %s holds Eyewall's state already, and this would make a second; "+
				"use `controlplane-d join --adopt --server %[1]s --token TOKEN` here", server)
		}
	}
	if err := controlplane.Adopt(host, cluster, plan.Record, plan.Keys); err != nil {
		return err
	}
	cli.Printf(cmd.OutOrStdout(), "Created Eyewall's state for the cluster %s, with the controller %s at %s. Nothing that runs was changed.\n",
		cluster.Name, host.Name, host.Addresses[0])
	cli.Printf(cmd.ErrOrStderr(), "Credentials for ctl are in %s.\n"+startController+afterAdopt,
		filepath.Join(host.DataDir, layout.AdminFile), serverOf(host.Addresses[0], host.Port))
	return nil
}

const afterAdopt = `They only watch. Then enrol the other hosts, and start the daemons there too:
  ctl join-token create --role controller    # here, and with --role worker for the workers
  controlplane-d join --adopt --server %[2]s --token TOKEN    # on each other controller
  nodelet join --adopt --server %[2]s --token TOKEN    # on each worker
` + "`ctl adopt` then takes the hosts over, one after another.\n"

func serverOf(address string, port uint16) string { return net.JoinHostPort(address, fmt.Sprint(port)) }

// otherControllers returns where a second adoption of the same cluster would listen.
func otherControllers(plan *takeover.Plan, own controlplane.Host) (servers []string) {
	for name, h := range plan.Record.GetHosts() {
		if h.GetRole() == pb.NodeRole_NODE_ROLE_CONTROLLER && name != own.Name {
			servers = append(servers, serverOf(h.GetAddresses()[0], own.Port))
		}
	}
	return servers
}

// checkAddress holds --address to the Node's, which certificates, etcd and pods know the host by.
func checkAddress(chosen string, host controlplane.Host) error {
	if chosen == "" {
		return nil
	}
	resolved, err := address.Resolve(chosen)
	for _, addr := range resolved {
		if !slices.Contains(host.Addresses, addr.String()) {
			return fmt.Errorf("--address %s: the Node %s has %s, which must stay; leave out --address", chosen, host.Name,
				strings.Join(host.Addresses, ","))
		}
	}
	return err
}
