package loopback

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
)

// Host is a root directory and an address.
type Host struct {
	// Name and Address are what the host inits or joins as. A test may change them before that.
	Name, Address string
	// Root is nodelet's --root.
	Root string
	// ControlPlane and Nodelet are the daemons that were last started, or nil.
	ControlPlane, Nodelet *Process

	cluster *Cluster
	// label stays unique when hosts compete for a name.
	label string
}

// Host returns a new host with an empty root and the next address.
func (c *Cluster) Host(t T, name string) *Host {
	t.Helper()
	c.mu.Lock()
	c.hosts++
	n := c.hosts
	c.mu.Unlock()
	h := &Host{Name: name, Address: c.Address(n), cluster: c, label: strconv.Itoa(n) + "-" + name}
	h.Root = filepath.Join(c.Dir, "hosts", h.label)
	check(t, os.MkdirAll(h.Root, 0o755))
	return h
}

// Path returns where a path of the host lies on this machine.
func (h *Host) Path(hostPath string) string { return filepath.Join(h.Root, hostPath) }

// DataDir returns controlplane-d's --data-dir.
func (h *Host) DataDir() string { return h.Path(layout.ControlPlaneDir) }

// Server returns the HOST:PORT of the host's controlplane-d.
func (h *Host) Server() string { return net.JoinHostPort(h.Address, strconv.Itoa(rpc.DefaultPort)) }

// ControlPlaneCommand returns controlplane-d, confined to the host.
func (h *Host) ControlPlaneCommand(args ...string) Command {
	return Command{Program: "controlplane-d", Args: slices.Concat(args, []string{"--data-dir", h.DataDir()})}
}

// NodeletCommand returns nodelet, confined to the host.
func (h *Host) NodeletCommand(args ...string) Command {
	return Command{Program: "nodelet", Args: slices.Concat(args, []string{"--root", h.Root, "--kubelet=false"})}
}

// RunControlPlane runs a command of controlplane-d to its end.
func (h *Host) RunControlPlane(args ...string) Result {
	return h.cluster.Run(h.ControlPlaneCommand(args...))
}

// RunNodelet runs a command of nodelet to its end.
func (h *Host) RunNodelet(args ...string) Result { return h.cluster.Run(h.NodeletCommand(args...)) }

// Init runs `controlplane-d init` on the text of a cluster file. The first host that succeeds
// provides the cluster's Credentials.
func (h *Host) Init(t T, clusterFile string, flags ...string) Result {
	t.Helper()
	c := h.cluster
	file := c.File(t, filepath.Join("files", h.label, "cluster.yaml"), clusterFile)
	result := h.RunControlPlane(append([]string{"init", "-f", file, "--name", h.Name, "--address", h.Address}, flags...)...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if result.Status == 0 && c.founder == nil {
		c.founder = h
		admin, err := os.ReadFile(filepath.Join(h.DataDir(), layout.AdminFile))
		check(t, err)
		check(t, os.WriteFile(c.Credentials, admin, 0o600))
	}
	return result
}

// JoinArgs returns the arguments with which either daemon enrols this host.
func (h *Host) JoinArgs(server, token string, flags ...string) []string {
	return append([]string{"join", "--server", server, "--token", token, "--name", h.Name, "--address", h.Address}, flags...)
}

// Join runs `nodelet join`.
func (h *Host) Join(server, token string, flags ...string) Result {
	return h.RunNodelet(h.JoinArgs(server, token, flags...)...)
}

// StartControlPlane starts `controlplane-d run`.
func (h *Host) StartControlPlane(t T, flags ...string) *Process {
	t.Helper()
	h.ControlPlane = h.cluster.Start(t, h.label+"-controlplane-d", h.ControlPlaneCommand(append([]string{"run"}, flags...)...))
	return h.ControlPlane
}

// StartNodelet starts `nodelet run`.
func (h *Host) StartNodelet(t T, flags ...string) *Process {
	t.Helper()
	h.Nodelet = h.cluster.Start(t, h.label+"-nodelet", h.NodeletCommand(append([]string{"run"}, flags...)...))
	return h.Nodelet
}
