package lab

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sys/unix"
)

// machine holds the facts about the real machine that a cluster in the lab must be fitted to.
type machine struct {
	CgroupV2 bool
	// NegativeOOMScores is false where root lacks CAP_SYS_RESOURCE, as in some sandboxes.
	NegativeOOMScores bool
}

func inspectMachine() (machine, error) {
	var cgroups unix.Statfs_t
	if err := unix.Statfs(cgroupMount, &cgroups); err != nil {
		return machine{}, fmt.Errorf("inspect %s: %w; mount cgroup2 there", cgroupMount, err)
	}
	// The bounding set says what root would have, whoever asks.
	bounded, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
	if err != nil {
		return machine{}, fmt.Errorf("read this process's capabilities: %w", err)
	}
	return machine{CgroupV2: cgroups.Type == unix.CGROUP2_SUPER_MAGIC, NegativeOOMScores: bounded == 1}, nil
}

// CgroupVersion returns 1 or 2: the version that the machine, and so each host, has.
func (l *Lab) CgroupVersion() int {
	if l.record.Machine.CgroupV2 {
		return 2
	}
	return 1
}

// KubeletConfig returns the cluster file's kubelet.config for this lab, as one line of JSON.
func (l *Lab) KubeletConfig() string { return oneLine(l.record.Machine.kubeletConfig()) }

// KubeProxyConfig returns the cluster file's components.kubeProxy.config for this lab, as one line of JSON.
func (l *Lab) KubeProxyConfig() string { return oneLine(l.record.Machine.kubeProxyConfig()) }

func (m machine) kubeletConfig() map[string]any {
	config := map[string]any{
		// Hosts see the machine's swap and its disk, which may be nearly full. An image that the
		// kubelet collected could not be pulled again.
		"failSwapOn":                  false,
		"imageGCHighThresholdPercent": 100,
		"evictionHard": map[string]any{
			"imagefs.available": "0%", "imagefs.inodesFree": "0%", "nodefs.available": "0%", "nodefs.inodesFree": "0%",
		},
	}
	if !m.CgroupV2 {
		config["failCgroupV1"] = false
	}
	if !m.NegativeOOMScores {
		config["oomScoreAdj"] = 0
	}
	return config
}

func (m machine) kubeProxyConfig() map[string]any {
	// The size of the conntrack table is machine-wide, and zero leaves it alone.
	config := map[string]any{"conntrack": map[string]any{"maxPerCore": 0, "min": 0}}
	if !m.NegativeOOMScores {
		config["oomScoreAdj"] = 0
	}
	return config
}

func oneLine(config map[string]any) string {
	data, _ := json.Marshal(config) // it holds only strings, numbers and booleans
	return string(data)
}
