package upgradecheck

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func load(t *testing.T, version, more string) *config.Cluster {
	t.Helper()
	cluster, err := config.Load([]byte("name: test\nkubernetesVersion: "+version+"\n"+more), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func upgradeTo(t *testing.T, minor int, more string, hosts []Host, addons ...*pb.Addon) *Check {
	t.Helper()
	return Run(load(t, fmt.Sprintf("v1.%d.1", minor-1), ""), load(t, fmt.Sprintf("v1.%d.0", minor), more), hosts, addons, nil)
}

// brief gives each finding's ID, and its nodes or else the start of its message.
func brief(findings []*pb.UpgradeFinding) string {
	var parts []string
	for _, finding := range findings {
		place, _, _ := strings.Cut(finding.GetMessage(), ":")
		if len(finding.GetNodes()) > 0 {
			place = strings.Join(finding.GetNodes(), ",")
		}
		parts = append(parts, finding.GetId()+" "+place)
	}
	return strings.Join(parts, "; ")
}

func expect(t *testing.T, what string, findings []*pb.UpgradeFinding, want string) {
	t.Helper()
	if got := brief(findings); got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func TestFlagsAndGatesAreJudgedAsEachProgramGetsThem(t *testing.T) {
	const (
		gone    = "{featureGates: {ComponentSLIs: true}}"
		inPools = "\nnodePools: [{name: controller, kubelet: %[1]s}, {name: default, kubelet: %[1]s}]"
	)
	for _, c := range []struct {
		minor      int
		file, want string
	}{
		{35, "", ""},
		{34, "kubelet: {extraArgs: [--pod-infra-container-image=a]}", ""},
		{35, "kubelet: {extraArgs: [--pod_infra_container_image=a]}", "flag/pod-infra-container-image kubelet.extraArgs"},
		{36, "nodePools: [{name: a, kubelet: {extraArgs: [--register-schedulable]}}]", "flag/register-schedulable nodePools.a.kubelet.extraArgs"},
		{37, "controllerManager: {extraArgs: [--concurrent-service-syncs=2]}", "flag/concurrent-service-syncs controllerManager.extraArgs"},
		{37, "scheduler: {extraArgs: [--concurrent-service-syncs=2]}", ""},
		{37, "controllerManager: {extraArgs: [--concurrent-service-syncs=2]}\n" +
			"images: {overrides: {kube-controller-manager: 'r.example/c:v1.36.2'}}", ""},

		{35, "apiServer: {extraArgs: ['--feature-gates=WatchList=true, kube:PodIndexLabel=true']}", "gate/PodIndexLabel apiServer.extraArgs"},
		{35, "apiServer: {extraArgs: ['--feature-gates=other:PodIndexLabel=true']}", ""},
		{35, "scheduler: {extraArgs: [--feature-gates=JobManagedBy=0]}", "gate/JobManagedBy scheduler.extraArgs"},
		{35, "scheduler: {extraArgs: [--feature-gates=JobManagedBy=true]}", ""},
		{35, "scheduler: {extraArgs: [--feature-gates=JobManagedBy=false, --emulated-version=kube=1.34]}", ""},
		{36, "kubelet: {config: {featureGates: {GitRepoVolumeDriver: true}}}", "gate/GitRepoVolumeDriver kubelet.config.featureGates"},
		{35, "components: {kubeProxy: {config: " + gone + "}}", "gate/ComponentSLIs components.kubeProxy.config.featureGates"},
		{35, "components: {kubeProxy: {enable: false, config: " + gone + "}}", ""},

		{35, "kubelet: {config: " + gone + "}" + fmt.Sprintf(inPools, "{config: {maxPods: 9}}"),
			"gate/ComponentSLIs kubelet.config.featureGates"},
		{35, "kubelet: {config: {featureGates: {ImageMaximumGCAge: false}}}" +
			fmt.Sprintf(inPools, "{config: {featureGates: {ImageMaximumGCAge: true}}}"), ""},
		{35, "kubelet: {config: {featureGates: {ExecProbeTimeout: false}}, extraArgs: [--feature-gates=ExecProbeTimeout=true]}", ""},
		{35, "kubelet: {extraArgs: [--feature-gates=ComponentSLIs=true]}" + fmt.Sprintf(inPools, "{extraArgs: [--feature-gates=A=true]}"), ""},
	} {
		expect(t, fmt.Sprint(c.minor, " ", c.file), upgradeTo(t, c.minor, c.file, nil).Result.GetBlockers(), c.want)
	}
}

func TestEtcdIsCheckedOnItsOwnVersion(t *testing.T) {
	const file = "etcd: {extraArgs: [--experimental-memory-mlock=s3cret, --enable-v2]}\nimages: {overrides: {etcd: 'r.example/etcd:%s'}}"
	at := func(version string) *config.Cluster { return load(t, "v1.34.3", fmt.Sprintf(file, version)) }
	if check := Run(at("3.6.11"), at("3.6.17"), nil, nil, nil); check != nil {
		t.Errorf("a patch release of etcd gave %v", check.Result)
	}
	expect(t, "3.6", Run(at("3.5.32"), at("3.6.17"), nil, nil, nil).Result.GetBlockers(), "flag/enable-v2 etcd.extraArgs")
	result := Run(at("3.6.17"), at("v3.7.0"), nil, nil, []string{"flag/enable-v2"}).Result
	expect(t, "3.7", result.GetBlockers(), "flag/experimental-memory-mlock etcd.extraArgs")
	expect(t, "ignored", result.GetIgnored(), "flag/enable-v2 etcd.extraArgs")
	if strings.Contains(result.String(), "s3cret") {
		t.Errorf("a flag's value is in %v", result)
	}
	expect(t, "3.8", Run(at("3.7.4"), at("3.8.0"), nil, nil, nil).Result.GetUnchecked(),
		"removals what etcd removed after 3.7, the newest that this release of Eyewall knows")
}

func TestAnUpgradeOfKubernetesTellsOfAnEtcdThatStaysBehind(t *testing.T) {
	for version, want := range map[string]string{
		"3.5.24-0": "etcd-pin etcd stays at 3.5.24, by images.overrides.etcd, where Eyewall's default is 3.6.17", "3.6.5-0": "", "3.7.0-0": "",
	} {
		pinned := "images: {overrides: {etcd: 'r.example/etcd:" + version + "'}}"
		expect(t, version, Run(load(t, "v1.33.4", pinned), load(t, "v1.34.3", pinned), nil, nil, nil).Result.GetWarnings(), want)
	}
}

func TestEveryHostIsCheckedOrNamed(t *testing.T) {
	host := func(name, pool string, cgroups uint32, runtime string) Host {
		facts := &pb.UpgradeFacts{CgroupVersion: cgroups, Kubelets: []string{"v1.34.0", "v1.35.0", "v1.38.0"}}
		return Host{name, pool, true, &pb.HostFacts{Runtime: runtime, Upgrade: facts}}
	}
	hosts := []Host{
		host("c1", "controller", 1, "containerd v1.7.28"), host("w1", "default", 1, "containerd v2.1.0"),
		host("w2", "default", 2, "cri-o 1.34.0"),
		{"away", "default", false, host("", "", 1, "").Facts}, {"old", "default", true, &pb.HostFacts{}},
	}
	const allowed = "kubelet: {config: {failCgroupV1: false}}\n"
	for file, want := range map[string]string{
		"":      "cgroup-v1 c1,w1",
		allowed: "",
		"kubelet: {extraArgs: [--fail-cgroupv1=false]}":                                   "",
		"nodePools: [{name: default, kubelet: {config: {failCgroupV1: false}}}]":          "cgroup-v1 c1",
		allowed + "nodePools: [{name: default, kubelet: {config: {failCgroupV1: true}}}]": "cgroup-v1 w1",
		allowed + "nodePools: [{name: default, kubelet: {extraArgs: [--fail-cgroupv1]}}]": "cgroup-v1 w1",
	} {
		result := upgradeTo(t, 35, file, hosts).Result
		expect(t, file, result.GetBlockers(), want)
		expect(t, file, result.GetWarnings(), "")
		if expect(t, file, result.GetUnchecked(), "absent away; old-nodelet old"); result.GetHosts() != 3 {
			t.Errorf("%d hosts were checked", result.GetHosts())
		}
	}
	expect(t, "1.34", upgradeTo(t, 34, "", hosts).Result.GetBlockers(), "")
	beyond := upgradeTo(t, 38, allowed, hosts[:3]).Result
	expect(t, "1.38", beyond.GetWarnings(), "containerd-1 c1")
	expect(t, "1.38", beyond.GetUnchecked(), "removals what Kubernetes removed after 1.37, the newest that this release of Eyewall knows")

	patch := Run(load(t, "v1.35.0", ""), load(t, "v1.35.1", ""), hosts, nil, nil).Result
	expect(t, "a patch release", patch.GetBlockers(), "")
	expect(t, "a patch release", patch.GetWarnings(), "kubelet-download c1,w1,w2")
}

func TestRemovedAPIsBlockInAddonsAndWarnInCalls(t *testing.T) {
	addon := &pb.Addon{Name: "net"}
	for _, object := range []string{
		"networking.k8s.io/v1beta1 ServiceCIDR", "networking.k8s.io/v1beta1 ServiceCIDR", "networking.k8s.io/v1 ServiceCIDR",
		"gateway.networking.k8s.io/v1alpha2 TCPRoute", "scheduling.k8s.io/v1alpha1 Workload",
	} {
		version, kind, _ := strings.Cut(object, " ")
		addon.Objects = append(addon.Objects, fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q}`, version, kind))
	}
	expect(t, "1.36", upgradeTo(t, 36, "", nil, addon).Result.GetBlockers(), "")
	expect(t, "emulating 1.36", upgradeTo(t, 37, "apiServer: {extraArgs: [--emulated-version=1.36]}", nil, addon).Result.GetBlockers(), "")
	result := upgradeTo(t, 37, "", nil, addon).Result
	expect(t, "1.37", result.GetBlockers(),
		"api/networking.k8s.io/v1beta1 the addon net has a ServiceCIDR of networking.k8s.io/v1beta1, which is not served from 1.37")
	expect(t, "alpha", result.GetWarnings(),
		"api/scheduling.k8s.io/v1alpha1 the addon net has a Workload of scheduling.k8s.io/v1alpha1, and an alpha API can go without notice")

	call := func(group, removedIn string) Call {
		return Call{schema.GroupVersionResource{Group: group, Version: "v1beta1", Resource: "things"}, removedIn}
	}
	check := upgradeTo(t, 37, "", nil)
	check.AddCalls([]Calls{
		{"c1", []Call{call("now", "1.37"), call("later", "1.38"), call("never", "")}, nil},
		{"c2", nil, errors.New("down")},
		{"c3", []Call{call("now", "1.37")}, nil},
	})
	expect(t, "calls", check.Result.GetWarnings(), "api/now/v1beta1 c1,c3")
	expect(t, "calls", check.Result.GetUnchecked(), "calls c2")
}

func TestEveryRowOfTheTableCanBeFound(t *testing.T) {
	row := regexp.MustCompile(`^(1\.\d+) (api \S+/v\w+ \w+|flag kube\S+ [a-z0-9-]+|gate \w+|lock \w+ (true|false))\n$`)
	newest := 0
	for line := range strings.Lines(removals) {
		if parts := row.FindStringSubmatch(line); parts != nil && removedIn(newestKnown, parts[2]) == minorOf(parts[1]) {
			newest = max(newest, minorOf(parts[1]))
		} else if !strings.HasPrefix(line, "#") {
			t.Errorf("the row %q is malformed, or there twice", line)
		}
	}
	if newest != newestKnown {
		t.Errorf("the table ends at 1.%d", newest)
	}
	unknown := func(minor int) bool {
		return strings.Contains(fmt.Sprint(load(t, fmt.Sprintf("v1.%d.0", minor), "").Warnings()), "the newest that this release")
	}
	if unknown(newestKnown) || !unknown(newestKnown+1) {
		t.Errorf("the table ends at 1.%d, and the versions that the cluster file knows do not", newestKnown)
	}
}
