package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

const (
	cniPath   = "/etc/cni/net.d/10-site.conflist"
	cniConfig = `{"name": "site", "cniVersion": "1.0.0", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}
`
	routesUnit = `[Unit]
Before=containerd.service

[Install]
WantedBy=multi-user.target

[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
`
)

// ConnectPods gives every host a pod network that neither kubeadm nor Eyewall knows of: its Node's range, and routes to the
// others' that come back at boot. Call it again when a host has joined.
func (s *Site) ConnectPods(t testing.TB) {
	t.Helper()
	ranges := map[string]string{}
	for _, n := range s.Nodes() {
		cluster.Eventually(t, "the pod range of "+n.Name, func() error {
			node, err := s.Kube.CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if ranges[n.Name] = node.Spec.PodCIDR; node.Spec.PodCIDR == "" {
				return errors.New("it has none")
			}
			return nil
		})
	}
	for _, n := range s.Nodes() {
		unit := routesUnit
		for _, other := range s.Nodes() {
			if other != n {
				unit += fmt.Sprintf("ExecStart=/usr/bin/env ip route replace %s via %s\n", ranges[other.Name], other.IPv4)
			}
		}
		n.WriteUnit(t, "pod-routes.service", unit)
		n.Must(t, "systemctl", "enable", "--now", "pod-routes")
		n.WriteFile(t, cniPath+".new", fmt.Sprintf(cniConfig, ranges[n.Name]))
		cluster.Check(t, os.Rename(n.Path(cniPath+".new"), n.Path(cniPath)))
	}
}
