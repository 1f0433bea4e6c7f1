// Package preflight says what a host lacks to be a node, and how to fix each thing. It binds no port and writes no file.
// It tries the kernel's features in a network namespace of its own, which may load modules that the cluster would load too.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/remedy"
)

// Options describe the node that the host is to be. What is empty is not known yet.
type Options struct {
	// Root lies above every host path. If it has no proc of its own, the kernel is read from /.
	Root      string
	CRISocket string
	// Controller adds the control plane's ports and etcd's data to the checks.
	Controller bool
	// Running means that the host is already this cluster's, so the ports and data may be our own.
	Running   bool
	Addresses []netip.Addr

	KubernetesVersion string
	// Provider is flannel, cilium, routed or none.
	Provider string
	// ProxyMode is ipvs, nftables or iptables. Empty beside a Provider, it means no kube-proxy.
	ProxyMode  string
	LocalProxy bool
	// Registries means that the cluster file has some.
	Registries bool
	// SandboxImage is empty unless the cluster takes it from elsewhere than upstream.
	SandboxImage             string
	PodRanges, ServiceRanges []netip.Prefix
	// IPVSScheduler is empty for kube-proxy's default.
	IPVSScheduler string
	// HostResolvers says whether CoreDNS forwards to the name servers that nodelet finds on the host.
	HostResolvers *bool
	// VirtualIP is zero unless the host must be able to hold one.
	VirtualIP netip.Addr
	// ServerPort is controlplane-d's, or 0 for the usual one.
	ServerPort uint16
	// ClockSkew is how far this host's clock is from the server's, either way.
	ClockSkew *time.Duration
	// Adopting means that another tool's node runs here, and is to be taken over. What a working node has shown
	// already is not checked, so no module is loaded.
	Adopting bool
}

// Level is the verdict of a check.
type Level int

const (
	// OK means that nothing is wrong, or that it is too early to tell.
	OK Level = iota
	// Warning means that the node may work, depending on something that cannot be checked here.
	Warning
	// Failure means that the node would not work.
	Failure
)

// String returns ok, warning or failure.
func (l Level) String() string {
	switch l {
	case OK:
		return "ok"
	case Warning:
		return "warning"
	default:
		return "failure"
	}
}

// MarshalText gives the level by name in JSON and YAML.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// Result is the outcome of one check.
type Result struct {
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	// Fix is empty when Level is OK. Commands may follow its first line, one on each.
	Fix string `json:"fix,omitempty"`
}

// Run makes every check, so that one run names everything that is missing.
func Run(ctx context.Context, o Options) []Result {
	h := host{Options: o, kernelRoot: "/"}
	if _, err := os.Stat(h.path("/proc")); err == nil {
		h.kernelRoot = h.path("/")
	}
	runtime, settings := h.runtime(ctx)
	if o.Adopting {
		return []Result{
			named("root", user(os.Geteuid())),
			named("address", h.addresses()),
			named("runtime", runtime),
			named("kubelet", h.kubelet(ctx)),
			named("clock", clock(o.ClockSkew)),
		}
	}
	k := readKernel(h.kernelRoot)
	return []Result{
		named("root", user(os.Geteuid())),
		named("address", h.addresses()),
		named("runtime", runtime),
		named("cgroup driver", h.cgroupDriver(settings)),
		named("sandbox image", h.sandboxImage(settings)),
		named("registries", h.registries(settings)),
		named("CNI config", h.cniConfigDir(settings)),
		named("kubelet", h.kubelet(ctx)),
		named("CNI plugins", h.plugins(settings)),
		named("proxy mode", h.proxyMode(ctx, k)),
		named("pod network", h.podNetwork(ctx, k)),
		named("bridge netfilter", h.bridgeFilter(k)),
		named("firewall", h.firewall(ctx, k)),
		named("resolver", h.resolver()),
		named("ports", h.ports()),
		named("cgroups", h.cgroups()),
		named("swap", h.swap()),
		named("clock", clock(o.ClockSkew)),
		named("leftovers", h.leftovers()),
	}
}

// Err returns every failure with its fix, or nil if there is none.
func Err(results []Result) error {
	var failures []string
	for _, r := range results {
		if r.Level == Failure {
			failures = append(failures, fmt.Sprintf("  %s: %s\n    fix: %s", r.Name, r.Detail, r.Fix))
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return errors.New("this host cannot be a node yet:\n" + strings.Join(failures, "\n"))
}

type host struct {
	Options
	// kernelRoot lies above /proc, /sys, /boot and the kernel's modules.
	kernelRoot string
}

func (h host) path(hostPath string) string { return filepath.Join(h.Root, hostPath) }

func (h host) kernelPath(path string) string { return filepath.Join(h.kernelRoot, path) }

func named(name string, r Result) Result {
	r.Name = name
	return r
}

func ok(detail string) Result { return Result{Level: OK, Detail: detail} }

func warning(detail, fix string) Result { return Result{Level: Warning, Detail: detail, Fix: fix} }

func failure(detail, fix string) Result { return Result{Level: Failure, Detail: detail, Fix: fix} }

func failureOf(err error, fallbackFix string) Result {
	if known, isKnown := errors.AsType[*remedy.Error](err); isKnown {
		return failure(known.Cause, known.Fix)
	}
	return failure(err.Error(), fallbackFix)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readText returns nothing for a file that cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
