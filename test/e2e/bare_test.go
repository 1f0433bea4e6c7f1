//go:build lab

package e2e

import (
	_ "embed"
	"fmt"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

//go:embed testdata/pod-network.yaml
var podNetwork string

// addonNetworkConfig has no pod network of Eyewall's, and one as an addon.
func addonNetworkConfig(enable bool) string {
	return fmt.Sprintf("network: {provider: none}\naddons: [{name: bridge-network, enable: %t, systemTolerations: true, manifest: %q}]",
		enable, podNetwork)
}

// TestBareCluster starts with no CoreDNS, kube-proxy or pod network, adds them, and then has
// workers that come and go.
func TestBareCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Name: "bare", Config: []string{
		addonNetworkConfig(false), ephemeralConfig, "components: {coredns: {enable: false}, kubeProxy: {enable: false}}",
	}}, 1, 1)

	c.Step(t, "comes up without components", withoutComponents)
	c.Step(t, "what others install is not touched", othersUntouched)
	if !c.Step(t, "a pod network installs as an addon", networkAsAddon) {
		return
	}
	c.Step(t, "a component is kept, taken back and removed", toggles)
	c.Step(t, "a worker leaves at power-off but not at a restart or a reboot", leaveOnShutdown)
	c.Step(t, "ephemeral workers", ephemeralWorkers)
}
