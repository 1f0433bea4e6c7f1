package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

// RegistriesDir is where each host's containerd looks for the hosts.toml of a registry.
const RegistriesDir = "/etc/containerd/certs.d"

const (
	containerdConfig = "/etc/containerd/config.toml"
	baseSpec         = "/etc/containerd/base-spec.json"
)

// findContainerd returns the directory of the runtime that hosts run, and whether that is containerd 1.
func findContainerd(ctx context.Context, quick bool, kubernetesVersion string) (dir string, containerd1 bool, err error) {
	if !quick {
		dir, err = tools.Containerd(ctx)
		return dir, false, err
	}
	if dir, err = tools.QuickContainerd(ctx, kubernetesVersion); err != nil {
		return "", false, err
	}
	major, _, err := tools.ContainerdVersion(ctx, dir)
	return dir, major == 1, err
}

// configureContainerd runs inside a host. It leaves alone what an earlier boot or a test wrote.
func configureContainerd(lab labRecord) error {
	if _, err := os.Stat(containerdConfig); err == nil {
		return nil
	}
	if err := writeBaseSpec(); err != nil {
		return err
	}
	settings := containerd2Settings
	if lab.Containerd1 {
		settings = containerd1Settings
	}
	text := fmt.Appendf(nil, settings, lab.Sandbox, RegistriesDir, !lab.Machine.NegativeOOMScores, baseSpec, lab.Systemd)
	return os.WriteFile(containerdConfig, text, 0o644)
}

const containerd2Settings = `version = 3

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
`

// containerd1Settings says the same, and names the plugins' folder, which Debian's build has elsewhere.
const containerd1Settings = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %[1]q
restrict_oom_score_adj = %[3]t
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = %[2]q

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = %[4]q

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = %[5]t
`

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
