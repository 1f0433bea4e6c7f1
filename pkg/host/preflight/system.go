package preflight

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/upgradecheck"
)

const (
	// warnSkew is far more than a synchronised clock or the measurement's round trip accounts for.
	warnSkew = 5 * time.Second
	// maxSkew is how far Kubernetes backdates the certificates that it signs. Past it, a new one is
	// not yet valid on the slower host.
	maxSkew = 5 * time.Minute
)

func user(uid int) Result {
	if uid != 0 {
		return failure(fmt.Sprintf("running as user %d, and the kubelet needs root", uid), "run nodelet as root")
	}
	return ok("running as root")
}

func clock(skew *time.Duration) Result {
	if skew == nil {
		return ok("not checked: no server has been asked for the time yet")
	}
	const fix = "synchronise the clocks of both hosts, with chrony or `timedatectl set-ntp true`"
	detail := fmt.Sprintf("this host's clock is %v from the server's", skew.Abs().Round(time.Millisecond))
	switch {
	case skew.Abs() > maxSkew:
		return failure(detail+", so new certificates would not be valid yet on one of them", fix)
	case skew.Abs() > warnSkew:
		return warning(detail, fix)
	default:
		return ok(detail)
	}
}

// lackedControllers returns those of cgroups without which the kubelet starts no pod.
func (h host) lackedControllers() []string {
	needed, present := []string{"cpu", "memory", "pids"}, []string(nil)
	if v2 := h.kernelPath("sys/fs/cgroup/cgroup.controllers"); exists(v2) {
		present = strings.Fields(readText(v2))
	} else if table := readText(h.kernelPath("proc/cgroups")); table != "" {
		needed = append(needed, "cpuacct", "cpuset")
		for line := range strings.Lines(table) {
			// Each is a name, a hierarchy that is 0 unless it is mounted, a count, and whether it is enabled.
			if fields := strings.Fields(line); len(fields) == 4 && fields[1] != "0" && fields[3] == "1" {
				present = append(present, fields[0])
			}
		}
	} else {
		return nil
	}
	return slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(present, name) })
}

// CgroupVersion returns 1 or 2. A host that mounts both has 1, as its kubelet sees it. root is as in Options.
func CgroupVersion(root string) uint32 {
	if !exists(filepath.Join(root, "/proc")) {
		root = "/"
	}
	if exists(filepath.Join(root, "/sys/fs/cgroup/cgroup.controllers")) {
		return 2
	}
	return 1
}

// cgroups and swap only warn of what the kubelet's settings may already allow for.
func (h host) cgroups() Result {
	if lacked := h.lackedControllers(); len(lacked) > 0 {
		fix := "boot a kernel that has them, with no cgroup_disable on its command line; in a container, have them delegated"
		if slices.Contains(lacked, "memory") {
			fix = "add cgroup_enable=memory to the kernel's command line (on a Raspberry Pi, in /boot/firmware/cmdline.txt) and reboot; or " + fix
		}
		return failure("the kubelet needs cgroup controllers that this host lacks: "+strings.Join(lacked, ", "), fix)
	}
	if CgroupVersion(h.Root) == 2 {
		return ok("cgroup v2")
	}
	if upgradecheck.RefusesCgroupV1(h.KubernetesVersion) {
		return warning("cgroup v1, on which the kubelet "+h.KubernetesVersion+" refuses to start by default", upgradecheck.CgroupV1Fix)
	}
	return ok("cgroup v1; from Kubernetes 1.35 the kubelet needs v2, or failCgroupV1: false")
}

func (h host) swap() Result {
	// The first line is a heading.
	_, devices, _ := strings.Cut(readText(h.kernelPath("proc/swaps")), "\n")
	if fields := strings.Fields(devices); len(fields) > 0 {
		return warning("swap is on ("+fields[0]+"), with which the kubelet refuses to start by default",
			"run `swapoff -a` and take swap out of /etc/fstab, or set failSwapOn: false under kubelet.config in the cluster file")
	}
	return ok("off")
}

const adoptFix = "Eyewall can take its cluster over in place: run `controlplane-d adopt --plan` on a controller, and then " +
	"`join --adopt` on each other host (docs/adoption.md)"

// otherTool names the one whose cluster could be adopted, and the file that shows it.
func (h host) otherTool() (tool, kubeconfig string) {
	if kubeconfig = bundle.KubernetesDir + "/kubelet.conf"; exists(h.path(kubeconfig)) {
		return "kubeadm", kubeconfig
	}
	if kubeconfig = bundle.KubernetesDir + "/kubeconfig"; exists(h.path(kubeconfig)) && exists(h.path(bundle.KubeletKubeconfig)) {
		return "Typhoon", kubeconfig
	}
	return "", ""
}

// leftovers fails because the kubelet and etcd would both take up their old identities.
func (h host) leftovers() Result {
	if h.Running {
		return ok("not checked: this host is already a node")
	}
	if tool, kubeconfig := h.otherTool(); tool != "" {
		return failure(tool+" has made this host a node ("+h.path(kubeconfig)+")", adoptFix)
	}
	paths := []string{bundle.KubeletKubeconfig, bundle.KubeletClientCertificate}
	if h.Controller {
		paths = append(paths, bundle.EtcdDataDir+"/member")
	}
	var found []string
	for _, path := range paths {
		if exists(h.path(path)) {
			found = append(found, h.path(path))
		}
	}
	if len(found) == 0 {
		return h.otherNetworks()
	}
	return failure("another cluster left "+strings.Join(found, ", "),
		"if that cluster no longer needs this host, run `nodelet reset`, or move these away")
}

// otherNetworks only warns, since the file may be the provider's own, or sort after it.
func (h host) otherNetworks() Result {
	configs, _ := filepath.Glob(h.path("/etc/cni/net.d/*.conf*"))
	if len(configs) == 0 || h.Provider == string(config.NoNetwork) {
		return ok("none of another cluster")
	}
	return warning("the runtime uses the first CNI config by name, and this host has "+strings.Join(configs, ", "),
		"remove those that another cluster or a package left")
}
