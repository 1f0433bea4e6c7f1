package render_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

func TestExtraSANsChangeOnlyTheCertificate(t *testing.T) {
	before := hostSpec(t, cluster(t), controller(1))
	after := hostSpec(t, cluster(t, "apiServer: {extraSANs: [vpn.example.com, 198.51.100.1, localhost]}"), controller(1))
	const path = bundle.PKIDir + "/kube-apiserver/server.pem"
	was, now := certificateAt(before, path), certificateAt(after, path)
	wantEqual(t, "names", now.GetDnsNames(), append(was.GetDnsNames(), "vpn.example.com"))
	wantEqual(t, "addresses", now.GetIpAddresses(), append(was.GetIpAddresses(), "198.51.100.1"))
	now.DnsNames, now.IpAddresses = was.GetDnsNames(), was.GetIpAddresses()
	wantEqual(t, "all else", dump(t, after), dump(t, before))
}

func TestEtcdServesMetricsWhereItIsToldAndLocally(t *testing.T) {
	for address, want := range map[string]string{
		"node":         "http://127.0.0.1:2381,http://192.0.2.11:2381",
		"0.0.0.0":      "http://0.0.0.0:2381",
		"::":           "http://[::]:2381",
		"0.0.0.0:9379": "http://127.0.0.1:2381,http://0.0.0.0:9379",
	} {
		wantFlag(t, command(t, cluster(t, `etcd: {metricsAddress: "`+address+`"}`), bundle.Etcd), "listen-metrics-urls", want)
	}
}

func TestEachPodNetworkGetsTheMaskAndTheMTU(t *testing.T) {
	flannel := cluster(t, "network: {nodeMaskSize: 23, mtu: 1400}")
	wantFlag(t, command(t, flannel, bundle.ControllerManager), "node-cidr-mask-size-ipv4", "23")
	got := objects[corev1.ConfigMap](t, flannel)["flannel"].Data["net-conf.json"]
	if !strings.Contains(got, `"vxlan",`+"\n"+`    "MTU": 1400`) {
		t.Errorf("flannel has %s", got)
	}
	cilium := cluster(t, `network: {provider: cilium, nodeMaskSize: 80, mtu: 9000, podCIDR: "fd00::/64", serviceCIDR: "fd01::/112"}`)
	wantFlag(t, command(t, cilium, bundle.ControllerManager), "node-cidr-mask-size-ipv6", "80")
	wantEqual(t, "Cilium's MTU", objects[corev1.ConfigMap](t, cilium)["cilium-config"].Data["mtu"], "9000")
	routed := hostSpec(t, cluster(t, "network: {provider: routed, nodeMaskSize: 23, mtu: 1400}"), worker(config.DefaultPool)).GetNetwork()
	wantEqual(t, "the routed network", fmt.Sprint(routed.GetSubnets(), routed.GetMtu()), "[10.20.14.0/23] 1400")
}

func TestACorefileOfTheUsersNeverReachesOldPods(t *testing.T) {
	target := cluster(t, `components:
  coredns:
    forward: [192.0.2.53, "[2001:db8::53]:5353"]
    zones: [{name: corp.example, forward: [192.0.2.1]}]
    extraConfig: |
      consul:53 {
          forward . 192.0.2.2
      }
      cache 5
      forward other.example 192.0.2.3`)
	wantEqual(t, "the shared Corefile", objects[corev1.ConfigMap](t, target)["coredns"].Data["Corefile"],
		objects[corev1.ConfigMap](t, cluster(t))["coredns"].Data["Corefile"])
	template := objects[appsv1.Deployment](t, target)["coredns"].Spec.Template
	if volumes := template.Spec.Volumes; len(volumes) != 1 || volumes[0].DownwardAPI == nil {
		t.Errorf("the pods have the volumes %v", volumes)
	}
	wantEqual(t, "the pods' Corefile", strings.Join(strings.Fields(template.Annotations["eyewall.io/corefile"]), " "),
		".:53 { cache 5 forward other.example 192.0.2.3 errors log . { class error } health { lameduck 5s } ready "+
			"kubernetes cluster.local in-addr.arpa ip6.arpa { pods insecure fallthrough in-addr.arpa ip6.arpa } prometheus :9153 "+
			"forward . 192.0.2.53 [2001:db8::53]:5353 loop reload loadbalance } "+
			"corp.example:53 { errors prometheus :9153 forward . 192.0.2.1 cache 30 loop loadbalance } consul:53 { forward . 192.0.2.2 }")
}

func TestOneNodeCanHoldAllTheReplicasThatARolloutNeeds(t *testing.T) {
	for replicas := 1; replicas <= 5; replicas++ {
		for _, single := range []bool{false, true} {
			target := cluster(t, fmt.Sprintf("components: {coredns: {replicas: %d}}", replicas))
			target.SingleNode = single
			spec := objects[appsv1.Deployment](t, target)["coredns"].Spec
			fit, want := int(*spec.Replicas), replicas
			for _, constraint := range spec.Template.Spec.TopologySpreadConstraints {
				fit = int(constraint.MaxSkew)
			}
			if !single && replicas > 1 {
				want--
			}
			if int(*spec.Replicas) != replicas || fit != want {
				t.Errorf("of %d replicas, with SingleNode %v, %d of %d fit one node", replicas, single, fit, *spec.Replicas)
			}
		}
	}
}

// tunable is a pod that a section of the cluster file has resources and patches for.
type tunable struct{ section, provider, kind string }

func tunables() map[string]tunable {
	return map[string]tunable{
		bundle.Etcd: {"etcd", "flannel", "Pod"}, bundle.APIServer: {"apiServer", "flannel", "Pod"},
		bundle.ControllerManager: {"controllerManager", "flannel", "Pod"}, bundle.Scheduler: {"scheduler", "flannel", "Pod"},
		"coredns": {"coredns", "flannel", "Deployment"}, "kube-proxy": {"kubeProxy", "flannel", "DaemonSet"},
		"flannel": {"cni", "flannel", "DaemonSet"}, "cilium": {"cni", "cilium", "DaemonSet"}, "cilium-operator": {"cni", "cilium", "Deployment"},
	}
}

func (u tunable) with(fields string) string {
	text := u.section + ": {" + fields + "}"
	if u.kind != "Pod" {
		text = "components: {" + text + "}"
	}
	return "network: {provider: " + u.provider + "}\n" + text
}

func (u tunable) patched(podSpec string) string {
	if u.kind != "Pod" {
		podSpec = "template: {spec: {" + podSpec + "}}"
	}
	return u.with("patches: [{kind: " + u.kind + ", spec: {" + podSpec + "}}]")
}

func TestResourcesAndPatchesChangeTheirOwnPodAndNoMore(t *testing.T) {
	for name, u := range tunables() {
		want := allPods(t, cluster(t, u.with("")))
		pod := want[name]
		main := &pod.Containers[0]
		if name != "cilium-operator" {
			got := allPods(t, cluster(t, u.with("resources: {requests: {cpu: 2}, limits: {memory: 20Mi}}")))[name].Containers[0].Resources
			wantEqual(t, name+"'s resources", fmt.Sprint(got.Requests.Cpu(), got.Requests.Memory(), got.Limits.Memory(), len(got.Limits)),
				"2 20Mi 20Mi 1")
		}
		got := allPods(t, cluster(t, u.patched("containers: [{name: added, image: a.example/b:1}, {name: "+main.Name+
			", livenessProbe: {periodSeconds: 3, timeoutSeconds: null}}]")))
		main.LivenessProbe.PeriodSeconds, main.LivenessProbe.TimeoutSeconds = 3, 0
		pod.Containers = append(pod.Containers, corev1.Container{Name: "added", Image: "a.example/b:1"})
		want[name] = pod
		for _, each := range slices.Sorted(maps.Keys(want)) {
			wantEqual(t, "with a patch of "+name+", "+each, got[each], want[each])
		}
	}
}

// pkg/config cannot see what is rendered, so it has a table of its own.
func TestNoPatchReachesWhatIsRendered(t *testing.T) {
	for name, u := range tunables() {
		pod := allPods(t, cluster(t, u.with("")))[name]
		var patches []string
		for _, volume := range pod.Volumes {
			patches = append(patches, "volumes: [{name: "+volume.Name+", emptyDir: {}}]")
		}
		for list, containers := range map[string][]corev1.Container{"containers": pod.Containers, "initContainers": pod.InitContainers} {
			for _, c := range containers {
				fields := []string{"image: a.example/b:1", "command: [a]"}
				for _, mount := range c.VolumeMounts {
					fields = append(fields, "volumeMounts: [{mountPath: "+mount.MountPath+", subPath: a}]")
				}
				for _, env := range c.Env {
					fields = append(fields, "env: [{name: "+env.Name+", value: a}]")
				}
				for _, field := range fields {
					patches = append(patches, list+": [{name: "+c.Name+", "+field+"}]")
				}
			}
		}
		for _, patch := range patches {
			_, err := config.Load([]byte("name: a\nkubernetesVersion: v1.34.3\n"+u.patched(patch)), config.Options{})
			if err == nil || !strings.Contains(err.Error(), "belongs to Eyewall") {
				t.Errorf("%s, %s: got %v", name, patch, err)
			}
		}
	}
}

func TestAPatchOfCiliumsSettingsRollsItsPods(t *testing.T) {
	u := tunables()["cilium"]
	before, after := cluster(t, u.with("")), cluster(t, u.with("patches: [{kind: ConfigMap, data: {enable-hubble: true}}]"))
	wantEqual(t, "the key", objects[corev1.ConfigMap](t, after)["cilium-config"].Data["enable-hubble"], "true")
	if maps.Equal(objects[appsv1.DaemonSet](t, before)["cilium"].Spec.Template.Annotations,
		objects[appsv1.DaemonSet](t, after)["cilium"].Spec.Template.Annotations) {
		t.Error("the agents would go on with the old settings")
	}
}
