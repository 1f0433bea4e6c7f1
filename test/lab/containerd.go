package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
)

// RegistriesDir is where each host's containerd looks for the hosts.toml of a registry.
const RegistriesDir = "/etc/containerd/certs.d"

const (
	containerdConfig = "/etc/containerd/config.toml"
	baseSpec         = "/etc/containerd/base-spec.json"
)

// configureContainerd runs inside a host. It leaves alone what an earlier boot or a test wrote.
func configureContainerd(lab labRecord) error {
	if _, err := os.Stat(containerdConfig); err == nil {
		return nil
	}
	if err := writeBaseSpec(); err != nil {
		return err
	}
	return os.WriteFile(containerdConfig, fmt.Appendf(nil, `version = 3

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = %q

[plugins."io.containerd.cri.v1.images".registry]
config_path = %q

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = %t
# The machine's AppArmor profiles are not the host's to change.
disable_apparmor = true

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = %q
options.SystemdCgroup = %t
`, lab.Sandbox, RegistriesDir, !lab.Machine.NegativeOOMScores, baseSpec, lab.Systemd), 0o644)
}

// writeBaseSpec makes /sys/module read-only in every container. A privileged one mounts a writable
// sysfs of its own, where kube-proxy would resize the machine's conntrack table if a test forgot
// KubeProxyConfig.
func writeBaseSpec() error {
	output, err := exec.Command("ctr", "oci", "spec").Output()
	if err != nil {
		return fmt.Errorf("ctr oci spec: %w", err)
	}
	var spec map[string]any
	if err := json.Unmarshal(output, &spec); err != nil {
		return fmt.Errorf("read the output of ctr oci spec: %w", err)
	}
	// With no base spec, CRI drops ctr's limit of 1,024 open files too.
	process, _ := spec["process"].(map[string]any)
	delete(process, "rlimits")
	mounts, _ := spec["mounts"].([]any)
	spec["mounts"] = append(mounts, map[string]any{
		"type": "bind", "source": "/sys/module", "destination": "/sys/module", "options": []string{"bind", "ro"},
	})
	return save(baseSpec, spec)
}
