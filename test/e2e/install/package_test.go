//go:build lab

package install

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

const (
	installPackage = "dpkg -i eyewall.deb"
	metricsAddress = "127.0.0.1:7481"
)

// TestThePackage runs the cluster of docs/install.md from the .deb, under systemd.
func TestThePackage(t *testing.T) {
	c := cluster.New(t, cluster.Options{Name: "deb", Systemd: true})
	for i, name := range []string{"c1", "c2", "c3", "w1", "w2"} {
		n := c.AddHost(t, name, 11+i)
		providePackage(t, n)
		shell(t, n, installPackage)
		shell(t, n, "echo NODELET_FLAGS=--metrics-address="+metricsAddress+" >> /etc/default/eyewall")
	}
	c.Step(t, "contents", contents)
	if !c.Step(t, "the manual's commands", typeTheManual) {
		return
	}
	c.Step(t, "an upgrade", keepingKubelets(upgrade))
	c.Step(t, "a stop", keepingKubelets(stop))
	c.Step(t, "the kubelet is stopped too", keepingPods(stopKubelet))
	c.Step(t, "a crash", keepingKubelets(crash))
	c.Step(t, "a reboot", reboot)
	c.Step(t, "a controller is removed and joins again", rejoin)
	c.Step(t, "the package is removed", uninstall)
	c.Step(t, "a frozen apiserver", frozenAPIServer)
}

func contents(t *testing.T, c *cluster.Cluster) {
	n := c.Node(t, "c1")
	cluster.Check(t, cluster.Contains(shell(t, n, "eyewallctl --help"), "eyewallctl [command]"))
	shell(t, n, "bash -n /usr/share/bash-completion/completions/eyewallctl")
	shell(t, n, "grep Before= /usr/lib/systemd/system/{cri-containerd,crio}-.scope.d/eyewall.conf")
	complaints := shell(t, n, "systemd-analyze verify --man=no eyewall-controlplane.service eyewall-nodelet.service 2>&1")
	if complaints != "" {
		t.Errorf("systemd-analyze verify: %s", complaints)
	}
}

func typeTheManual(t *testing.T, c *cluster.Cluster) {
	_, script, _ := strings.Cut(expect.File(t, inCheckout(t, "docs/install.md")), "```sh\n# On the first controller")
	script, _, _ = strings.Cut(script, "```")
	hosts, first := c.Nodes(), c.Node(t, "c1")
	paragraphs := strings.Split(strings.ReplaceAll("#"+script, "192.0.2.11", first.IPv4.String()), "\n\n")
	where := [][]*cluster.Node{hosts[:1], hosts[1:3], hosts[3:], hosts[:1]}
	if len(paragraphs) != len(where) {
		t.Fatalf("the manual's script has %d paragraphs, want %d", len(paragraphs), len(where))
	}
	for i, paragraph := range paragraphs {
		for _, n := range where[i] {
			for line := range strings.Lines(paragraph) {
				if _, token, joins := strings.Cut(strings.TrimSpace(line), "--token-file "); joins {
					n.WriteFile(t, "/root/"+token, first.ReadFile(t, "/root/"+token))
				}
				if strings.HasPrefix(line, "controlplane-d init") {
					// Preflight has read the manual's file. Hosts that share a kernel need more settings.
					n.WriteFile(t, "/root/cluster.yaml", c.File)
				}
				if shell(t, n, line); strings.HasPrefix(line, "controlplane-d") {
					n.MarkController()
				}
			}
		}
	}
	c.UseKubeconfig(t, first.ReadFile(t, "/root/kubeconfig"))
	expectServes(t, c)
	shell(t, first, "ctl --config alice.yaml status")
	cluster.Check(t, cluster.Contains(first.ReadFile(t, "/etc/kubernetes/kubelet.yaml"), "cgroupDriver: systemd"))
}

// keepingPods fails a step after which any host runs other containers than before.
func keepingPods(step func(*testing.T, *cluster.Cluster)) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		before := map[string]string{}
		for _, n := range c.Nodes() {
			before[n.Name] = containers(t, n)
		}
		step(t, c)
		c.Wait(t, len(before))
		expectServes(t, c)
		for _, n := range c.Nodes() {
			if after := containers(t, n); after != before[n.Name] {
				t.Errorf("the containers on %s were\n%s\nand are\n%s", n.Name, before[n.Name], after)
			}
		}
	}
}

// keepingKubelets is keepingPods, and also fails a step after which any host runs another kubelet.
func keepingKubelets(step func(*testing.T, *cluster.Cluster)) func(*testing.T, *cluster.Cluster) {
	return func(t *testing.T, c *cluster.Cluster) {
		before := map[string]string{}
		for _, n := range c.Nodes() {
			before[n.Name] = kubelet(t, n)
		}
		keepingPods(step)(t, c)
		for _, n := range c.Nodes() {
			if after := kubelet(t, n); after != before[n.Name] {
				t.Errorf("the kubelet on %s was process %s and is %s", n.Name, before[n.Name], after)
			}
		}
	}
}

// kubelet waits until the host has one kubelet, and returns its process ID.
func kubelet(t *testing.T, n *cluster.Node) (pid string) {
	t.Helper()
	cluster.Eventually(t, "one kubelet on "+n.Name, func() error {
		if pid = shell(t, n, "pgrep -x kubelet || true"); len(strings.Fields(pid)) != 1 {
			return fmt.Errorf("it runs %q", pid)
		}
		return nil
	})
	return pid
}

func containers(t *testing.T, n *cluster.Node) string {
	return shell(t, n, "ctr --namespace k8s.io tasks list | grep RUNNING | sort | tr -s ' '")
}

func mainPID(t *testing.T, n *cluster.Node, unit string) string {
	return shell(t, n, "systemctl show --value --property MainPID "+unit)
}

func expectKubelets(t *testing.T, n *cluster.Node, want string) {
	t.Helper()
	if got := shell(t, n, "pgrep -x kubelet | wc -l"); got != want {
		t.Errorf("%s runs %s kubelets, want %s", n.Name, got, want)
	}
}

func upgrade(t *testing.T, c *cluster.Cluster) {
	for _, n := range c.Nodes() {
		for _, unit := range []string{"eyewall-controlplane", "eyewall-nodelet"} {
			before := mainPID(t, n, unit)
			defer func() {
				if after := mainPID(t, n, unit); (before == "0") != (after == "0") || before != "0" && after == before {
					t.Errorf("%s on %s had the process %s and has %s; want a restart of what ran, and only of that", unit, n.Name, before, after)
				}
			}()
		}
		shell(t, n, installPackage)
		c.Wait(t, len(c.Nodes()))
	}
}

func stop(t *testing.T, c *cluster.Cluster) {
	n := c.Node(t, "w1")
	shell(t, n, "systemctl stop eyewall-nodelet")
	expectKubelets(t, n, "1")
	expectServes(t, c)
	shell(t, n, "systemctl start eyewall-nodelet")
}

func stopKubelet(t *testing.T, c *cluster.Cluster) {
	n := c.Node(t, "w1")
	shell(t, n, "systemctl stop eyewall-nodelet; nodelet stop-kubelet")
	expectKubelets(t, n, "0")
	expectServes(t, c)
	shell(t, n, "systemctl start eyewall-nodelet")
}

func crash(t *testing.T, c *cluster.Cluster) {
	n := c.Node(t, "c1")
	for _, unit := range []string{"eyewall-controlplane", "eyewall-nodelet"} {
		shell(t, n, "kill -KILL "+mainPID(t, n, unit))
		cluster.Eventually(t, "systemd to restart "+unit, func() error {
			return cluster.Contains(shell(t, n, "systemctl show --property NRestarts,SubState "+unit), "NRestarts=1", "SubState=running")
		})
	}
	c.Wait(t, len(c.Nodes()))
	expectKubelets(t, n, "1")
}

func reboot(t *testing.T, c *cluster.Cluster) {
	c.Ctl(t, "node", "ok-to-stop", "c2")
	n := c.Node(t, "c2")
	rebootHost(t, n)
	c.Wait(t, len(c.Nodes()))
	expectKubelets(t, n, "1")
}

// rejoin follows docs/recovery.md.
func rejoin(t *testing.T, c *cluster.Cluster) {
	const units = " eyewall-controlplane eyewall-nodelet"
	n := c.Node(t, "c3")
	c.Change(t, "node", "remove", n.Name)
	expectIdle := func(when string) {
		t.Helper()
		cluster.Eventually(t, "both units to be inactive "+when, func() error {
			return cluster.Contains(shell(t, n, "systemctl show --value --property ActiveState,NRestarts"+units+" | xargs"), "0 inactive 0 inactive")
		})
	}
	expectIdle("after the removal")
	expectKubelets(t, n, "0")
	rebootHost(t, n)
	expectIdle("after a reboot")

	n.WriteFile(t, "/root/controller.token", c.Ctl(t, "join-token", "create", "--role", "controller"))
	shell(t, n, "nodelet reset --yes; rm -r /var/lib/eyewall/controlplane")
	shell(t, n, "controlplane-d join --server "+c.Node(t, "c1").IPv4.String()+":7443 --token-file controller.token")
	shell(t, n, "systemctl enable --now"+units)
	c.Wait(t, len(c.Nodes()))
}

func uninstall(t *testing.T, c *cluster.Cluster) {
	n := c.Node(t, "w2")
	before := containers(t, n)
	shell(t, n, "dpkg --remove eyewall")
	expectKubelets(t, n, "0")
	if pid, after := mainPID(t, n, "eyewall-nodelet"), containers(t, n); pid != "0" || after != before {
		t.Errorf("nodelet has the process %s, and the containers were\n%s\nand are\n%s", pid, before, after)
	}
}

func frozenAPIServer(t *testing.T, c *cluster.Cluster) {
	for _, n := range c.Controllers() {
		n.Must(t, "pkill", "-STOP", "-x", bundle.APIServer)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: c.Node(t, "c1").DialContext}}
	cluster.Eventually(t, "nodelet's metrics to show the apiserver as unhealthy", func() error {
		response, err := client.Get("http://" + metricsAddress + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return cluster.Contains(string(text),
			`eyewall_component_healthy{component="kube-apiserver"} 0`, `eyewall_component_healthy{component="etcd"} 1`)
	})
	phrases := map[string]string{bundle.APIServer: "Serving securely", bundle.Kubelet: "kubelet", "kube-proxy": "Proxier"}
	for component, phrase := range phrases {
		cluster.Check(t, cluster.Contains(c.Ctl(t, "logs", "c1", component, "--tail", "5000"), phrase))
	}
}
