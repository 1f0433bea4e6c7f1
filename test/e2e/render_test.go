//go:build lab

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// TestRenderedAssetsBootWithBareKubelets runs neither controlplane-d nor nodelet.
func TestRenderedAssetsBootWithBareKubelets(t *testing.T) {
	t.Parallel()
	const out = "/root/assets"
	c := cluster.New(t, cluster.Options{Name: "rendered", Config: []string{addonNetworkConfig(true)}})
	c1, w1 := c.AddHost(t, "c1", 11), c.AddHost(t, "w1", 21)
	c1.WriteFile(t, "/root/cluster.yaml", c.File)
	c1.Must(t, "ctl", "render", "-f", "/root/cluster.yaml", "--controller", "c1="+c1.IPv4.String(), "--out", out)

	c1.Must(t, "sh", "-ec", "tar -C "+out+"/nodes/c1 -c . | tar -C / -x --no-overwrite-dir")
	flags := strings.Split(strings.TrimSpace(c1.ReadFile(t, bundle.KubernetesDir+"/kubelet-flags")), "\n")
	_, err := c1.Host.Start("kubelet", "kubelet", flags...)
	cluster.Check(t, err)

	c.UseKubeconfig(t, c1.ReadFile(t, out+"/auth/kubeconfig-admin"))
	cluster.Eventually(t, "the apiserver", func() error {
		_, err := c.TryKubectl(t.Context(), "get", "--raw", "/readyz")
		return err
	})
	c.Kubectl(t, "apply", "--recursive", "-f", out+"/manifests")

	settings := map[string]any{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
	cluster.Check(t, json.Unmarshal([]byte(c.Lab.KubeletConfig()), &settings))
	file, err := json.Marshal(settings)
	cluster.Check(t, err)
	w1.WriteFile(t, bundle.KubeletConfig, string(file))
	w1.WriteFile(t, bundle.BootstrapKubeconfig, c1.ReadFile(t, out+"/auth/kubeconfig-kubelet"))
	_, err = w1.Host.Start("kubelet", "kubelet",
		"--config="+bundle.KubeletConfig, "--bootstrap-kubeconfig="+bundle.BootstrapKubeconfig, "--kubeconfig="+bundle.KubeletKubeconfig)
	cluster.Check(t, err)

	c.ExpectReady(t, "c1")
	c.ExpectReady(t, "w1")
	c.ExpectService(t, "web", "c1", "w1")
}
