package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// ClusterFile returns a cluster file that works in a lab on this machine: the routed network,
// kube-proxy in nftables mode, and the settings of KubeletConfig and KubeProxyConfig. It needs no
// lab, since a lab's images follow from it.
//
// Each extra is YAML that is laid over the file: maps merge, and other values replace.
func ClusterFile(name, kubernetesVersion string, extra ...string) ([]byte, error) {
	return fit(map[string]any{
		"apiVersion":        "eyewall/v1",
		"kind":              "Cluster",
		"name":              name,
		"kubernetesVersion": kubernetesVersion,
		"network":           map[string]any{"provider": "routed"},
		"components":        map[string]any{"kubeProxy": map[string]any{"mode": "nftables"}},
	}, extra)
}

// Fit adds to a cluster file the settings of KubeletConfig and KubeProxyConfig, and then each extra as ClusterFile does.
func Fit(clusterFile string, extra ...string) ([]byte, error) {
	file := map[string]any{}
	if err := yaml.UnmarshalStrict([]byte(clusterFile), &file); err != nil {
		return nil, fmt.Errorf("read the cluster file: %w", err)
	}
	return fit(file, extra)
}

func fit(file map[string]any, extra []string) ([]byte, error) {
	machine, err := inspectMachine()
	if err != nil {
		return nil, err
	}
	merge(file, map[string]any{
		"kubelet":    map[string]any{"config": machine.kubeletConfig()},
		"components": map[string]any{"kubeProxy": map[string]any{"config": machine.kubeProxyConfig()}},
	})
	for _, text := range extra {
		var overlay map[string]any
		if err := yaml.UnmarshalStrict([]byte(text), &overlay); err != nil {
			return nil, fmt.Errorf("read extra settings for the cluster file: %w", err)
		}
		merge(file, overlay)
	}
	return yaml.Marshal(file)
}

func merge(base, overlay map[string]any) {
	for key, value := range overlay {
		old, wasMap := base[key].(map[string]any)
		if update, isMap := value.(map[string]any); wasMap && isMap {
			merge(old, update)
		} else {
			base[key] = value
		}
	}
}

// ImagesFor returns Options.Images for a cluster file, by running "ctl images" from binDir.
func ImagesFor(ctx context.Context, binDir string, clusterFile []byte) (references []string, err error) {
	dir, err := os.MkdirTemp("", "eyewall-lab-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "cluster.yaml")
	if err := os.WriteFile(path, clusterFile, 0o600); err != nil {
		return nil, err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, binDir+"/ctl", "images", "-f", path)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w; run make build", err)
	} else if err != nil {
		return nil, fmt.Errorf("ctl images: %w\n%s", err, stderr.String())
	}
	return strings.Fields(string(output)), nil
}
