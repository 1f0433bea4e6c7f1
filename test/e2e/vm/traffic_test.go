//go:build lab

package vm

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/vm"
)

func podOn(g *vm.Guest) string { return "web-" + g.Name }

func (s *site) apply(t *testing.T, object any) {
	t.Helper()
	data, err := json.Marshal(object)
	cluster.Check(t, err)
	cluster.Check(t, os.WriteFile(s.path("object.json"), data, 0o600))
	s.kubectl(t, []string{"apply", "--server-side", "--validate=false", "-f", "object.json"})
}

// expectTraffic has a pod on each guest look up and call a Service whose pod is on the other. The Services are new, so that rules
// left by an earlier kube-proxy cannot serve them. It returns their addresses.
func (s *site) expectTraffic(t *testing.T, prefix string) (addresses []netip.Addr) {
	t.Helper()
	for _, g := range s.guests() {
		pod := cluster.WebPod(podOn(g), g.Name)
		pod.TypeMeta, pod.Spec.Containers[0].Image = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, workloadImage
		s.apply(t, pod)
		s.apply(t, &corev1.Service{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: metav1.ObjectMeta{Name: prefix + "-" + g.Name},
			Spec: corev1.ServiceSpec{Selector: pod.Labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(cluster.WebPort)}}},
		})
	}
	for from, to := range map[*vm.Guest]*vm.Guest{s.c1: s.w1, s.w1: s.c1} {
		service := prefix + "-" + to.Name
		address, err := netip.ParseAddr(s.kubectl(t, []string{"get", "service", service, "-o", "jsonpath={.spec.clusterIP}"}))
		cluster.Check(t, err)
		addresses = append(addresses, address)
		probe := func(args ...string) []string { return append([]string{"exec", podOn(from), "--", "probe"}, args...) }
		s.kubectl(t, probe("lookup", service), address.String()+"\n")
		client := s.kubectl(t, []string{"get", "pod", podOn(from), "-o", "jsonpath={.status.podIP}"})
		s.kubectl(t, probe("get", "http://"+service), podOn(to)+" "+client+"\n")
		// CoreDNS must forward to the host's real resolver, not to systemd's stub on loopback.
		s.kubectl(t, probe("lookup", "outside."+vm.ServerDomain+"."), vm.Gateway+"\n")
	}
	return addresses
}

func servesByDefault(t *testing.T, s *site) {
	addresses := s.expectTraffic(t, "nftables")
	for _, g := range s.guests() {
		rules := on(t, g, "nft list map ip kube-proxy service-ips")
		for _, address := range addresses {
			cluster.Check(t, cluster.Contains(rules, address.String()+" . tcp . 80 "))
		}
	}
}

func (s *site) expectIPVS(t *testing.T, prefix string) {
	t.Helper()
	addresses := s.expectTraffic(t, prefix)
	for _, g := range s.guests() {
		for _, address := range addresses {
			// A guest need not have called the Service whose pod it runs, so it may be a moment behind.
			eventually(t, "IPVS on "+g.Name, func() error {
				return cluster.Contains(on(t, g, "cat /proc/net/ip_vs"), fmt.Sprintf("TCP  %X:0050 ", address.AsSlice()))
			})
		}
		if tables := on(t, g, "nft list tables"); strings.Contains(tables, "kube-proxy") {
			t.Errorf("%s still has the rules of nftables mode:\n%s", g.Name, tables)
		}
	}
}
