package lab

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestPlanV1(t *testing.T) {
	const membership = "5:net_cls:/\n4:cpu,cpuacct:/user.slice\n3:memory:/docker/abc/job\n1:name=systemd:/\n0::/job\n"
	const mountinfo = `30 25 0:26 / /sys/fs/cgroup/unified rw shared:9 - cgroup2 cgroup2 rw
31 25 0:27 / /sys/fs/cgroup/systemd rw shared:10 - cgroup cgroup rw,xattr,name=systemd
32 25 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
33 25 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
34 25 0:30 /other /mnt/memory rw - cgroup cgroup rw,memory
35 25 0:30 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
`
	got, err := planV1(membership, mountinfo, "h")
	want := []cgroup{
		{"/sys/fs/cgroup/cpu,cpuacct/user.slice/h", "cpu,cpuacct"},
		{"/sys/fs/cgroup/memory/job/h", "memory"},
		{"/sys/fs/cgroup/systemd/h", "name=systemd"},
		{"/sys/fs/cgroup/unified/job/h", hybrid},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := planV1(membership, "", "h"); err == nil {
		t.Error("no error with nothing mounted")
	}
}

func TestV2KeepsProcessesOutOfTheHostsRoot(t *testing.T) {
	groups, err := planCgroups(labRecord{Machine: machine{CgroupV2: true}}, "h")
	if err != nil || len(groups) != 1 || groups[0].Dir != "/sys/fs/cgroup/h" || groups[0].leaf() != "/sys/fs/cgroup/h/init.scope" {
		t.Errorf("got %v, %v; want /sys/fs/cgroup/h with the leaf init.scope", groups, err)
	}
}

func TestDelegation(t *testing.T) {
	if got, err := delegation("cpuset cpu io memory pids rdma misc\n"); got != "+cpu +cpuset +memory +pids +io" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := delegation("cpuset memory pids\n"); err == nil || !strings.Contains(err.Error(), "the cpu cgroup") {
		t.Errorf("got %v, want an error that names cpu", err)
	}
}

func TestSettingsFollowTheMachine(t *testing.T) {
	for _, m := range []machine{{}, {CgroupV2: true}, {CgroupV2: true, NegativeOOMScores: true}} {
		l := &Lab{record: labRecord{Machine: m}}
		kubelet, proxy := l.KubeletConfig(), l.KubeProxyConfig()
		if strings.Contains(kubelet, `"failCgroupV1":false`) == m.CgroupV2 ||
			strings.Contains(kubelet, `"oomScoreAdj":0`) == m.NegativeOOMScores ||
			strings.Contains(proxy, `"oomScoreAdj":0`) == m.NegativeOOMScores ||
			!strings.Contains(proxy, `"maxPerCore":0`) {
			t.Errorf("%+v gives %s and %s", m, kubelet, proxy)
		}
	}
}

func TestClusterFileMergesExtras(t *testing.T) {
	file, err := ClusterFile("test", "v1.34.3", "network: {domain: lab.test}", "components: {kubeProxy: {mode: iptables}}")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"provider: routed", "domain: lab.test", "mode: iptables", "maxPerCore: 0"} {
		if !strings.Contains(string(file), want) {
			t.Errorf("no %q in:\n%s", want, file)
		}
	}
}

func TestImagesThatCannotBeBuilt(t *testing.T) {
	for reference, want := range map[string]string{
		"lab.test:5000/cni/flannel:v1":                    `no recipe for "flannel"`,
		"lab.test/etcd@sha256:" + strings.Repeat("0", 64): "not by digest",
	} {
		if _, err := recipe(t.Context(), reference, "", system{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", reference, err, want)
		}
	}
}

func TestReusedPIDIsNotOurs(t *testing.T) {
	self, err := identify(os.Getpid())
	if err != nil || !self.alive() {
		t.Fatalf("this process is not alive: %v", err)
	}
	earlier := processID{PID: self.PID, Birth: "another boot/1"}
	if earlier.alive() || (processID{}).alive() {
		t.Error("a process that is gone is alive")
	}
	// If this killed by PID, the test would end here.
	if err := earlier.kill(); err != nil {
		t.Error(err)
	}
}
