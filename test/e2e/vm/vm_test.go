//go:build lab

package vm

import (
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/vm"
)

func TestDefaultCluster(t *testing.T) {
	s := newSite(t)
	if *attach == "" {
		s.bringUp(t)
	}
	// A step that only looks does not keep the next from running.
	look := func(name string, step func(*testing.T, *site)) bool {
		return t.Run(name, func(t *testing.T) { step(t, s) })
	}
	look("our programs cost little CPU", costsLittle)
	look("the kubelet downloads quietly", downloadsQuietly)
	look("the hosts are set up", hostsAreSetUp)
	_ = look("Services work with nftables", servesByDefault) &&
		look("a change to IPVS rolls out", changesToIPVS) &&
		look("a bad change is reverted", badChangeIsReverted) &&
		look("the controller reboots", controllerReboots) &&
		look("the worker leaves at power-off", workerLeaves)
}

func hostsAreSetUp(t *testing.T, s *site) {
	t.Log(s.kubectl(t, []string{"get", "nodes", "-o", "wide"}))
	for _, g := range s.guests() {
		if kind := on(t, g, "stat --file-system --format %T /sys/fs/cgroup"); kind != "cgroup2fs" {
			t.Errorf("%s has %s, not cgroup v2", g.Name, kind)
		}
		locks := on(t, g, "systemd-inhibit --list --no-legend --mode=delay")
		// On the worker, the drain of --leave-on-shutdown takes the place of the kubelet's graceful shutdown.
		if held := strings.Contains("\n"+locks, "\nkubelet "); held != (g == s.c1) {
			t.Errorf("the controller's kubelet alone should delay a shutdown, but the locks on %s are:\n%s", g.Name, locks)
		}
		// 60 is curl's status for a certificate from an unknown CA.
		if status := on(t, g, "curl -so /dev/null https://"+vm.RegistryHost+"/v2/; echo $?"); status != "60" {
			t.Errorf("%s itself should not trust the registry, but curl ended with %s", g.Name, status)
		}
	}
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if score := on(t, s.c1, "cat /proc/$(pidof "+program+")/oom_score_adj"); score != "-997" {
			t.Errorf("%s has an oom_score_adj of %s, not -997", program, score)
		}
	}
}

func changesToIPVS(t *testing.T, s *site) {
	t.Log(s.ctl(t, "config", "set", "components.kubeProxy.mode=ipvs", "--yes", "--timeout", patience.String()))
	s.expectIPVS(t, "ipvs")
}

func badChangeIsReverted(t *testing.T, s *site) {
	state := func() string {
		return s.ctl(t, "config", "get") + on(t, s.c1, "cat "+bundle.ManifestPath(bundle.Scheduler))
	}
	before := state()
	// A rehearsal of the scheduler reads no file, so this reaches the gate.
	_, err := s.tryCtl(t.Context(), "config", "set", "scheduler.extraArgs=--config=/no-such-file", "--yes", "--timeout", patience.String())
	if err == nil {
		t.Fatal("the change succeeded")
	}
	_, said, _ := strings.Cut(err.Error(), "error: ")
	t.Log(said)
	cluster.Check(t, cluster.Contains(said, "rolled back", "on c1", "open /no-such-file"))
	s.awaitReady(t)
	if state() != before {
		t.Error("the config or the scheduler's manifest kept the change")
	}
}
