package plan

import (
	"fmt"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/state"
)

func warningsOf(s state.State, c *config.Cluster) []string {
	if s.GetAdoption() != nil {
		return c.WarningsOfAdopted()
	}
	return c.Warnings()
}

// inherits reports whether an object of an addon that takes over is one that the other tool has too.
func inherits(key objectKey) bool {
	return slices.Contains([]string{"Deployment", "DaemonSet", "Service", "ServiceAccount"}, key.kind.Kind)
}

// describeTakeover says what a toggle does to the CoreDNS or the kube-proxy of an adopted cluster. It is empty for any other toggle.
func describeTakeover(s state.State, was, now config.Switch, loss string) string {
	switch tool := s.GetAdoption().GetTool(); {
	case tool == "" || now.Name != config.CoreDNSSwitch && now.Name != config.KubeProxySwitch || was.Keep && !was.Enable:
	case !was.Enable && now.Enable:
		return fmt.Sprintf("Eyewall takes over %s's %s, whose pods are replaced in turn; they then follow the cluster file, and no "+
			"ConfigMap of %[1]s's. If the change fails, the present pods come back", tool, now.Name)
	case was.Enable && !now.Enable && !now.Keep:
		return fmt.Sprintf("%s goes back to what %s had installed, in the version and with the settings of that time; if that was nothing, %s. "+
			"To remove it, disable it with --keep and delete it with kubectl", now.Name, tool, loss)
	}
	return ""
}

// describeLeftBehind warns of a kube-proxy that an upgrade does not move.
func describeLeftBehind(s state.State, live, next *config.Cluster) []string {
	proxy := next.Components.KubeProxy
	if s.GetAdoption() == nil || proxy.Enable || proxy.Keep || live.KubernetesVersion == next.KubernetesVersion {
		return nil
	}
	return []string{fmt.Sprintf("a kube-proxy that %s installed is not upgraded, and may be at most three minors older than Kubernetes; "+
		"`ctl component enable kube-proxy` has Eyewall upgrade it", s.GetAdoption().GetTool())}
}
