//go:build lab

package dashboard

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

const (
	listen  = "127.0.0.1:8440"
	hostile = `<img class=planted src=x onerror=window.planted=1>`
)

// window is a browser on the dashboard of a cluster.
type window struct {
	*browser.Page
	home string
}

func TestTheDashboardOfARealCluster(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "prod", Config: []string{
		"kubelet: {identity: host}", "rollout: {maxUnavailable: 2}", "nodePools: [{name: gpu, labels: {accelerator: large}}]",
		"maintenance: {rebootCommand: " + cluster.RebootCommand + "}",
	}}, 3, 5)
	c.AddWorker(t, "gpu1", 31, "gpu")
	c.AddWorker(t, "gpu2", 32, "gpu")
	c.Wait(t, 10)
	w := open(t, c.Node(t, "c1"))
	for _, step := range []struct {
		name string
		run  func(*testing.T, *cluster.Cluster)
	}{
		{"all is well", w.overview},
		{"a wave crosses the hosts", w.rollout},
		{"a bad flag is undone", w.badFlag},
		{"an addon fails, and another is repaired", w.addons},
		{"a hostile label stays text", w.label},
		{"a host is drained", w.drain},
		{"a host is rebooted", w.reboot},
	} {
		if !c.Step(t, step.name, step.run) {
			return
		}
	}
}

// open runs ctl on a host, and reaches it from this machine's loopback as `ssh -L` would.
func open(t *testing.T, n *cluster.Node) *window {
	ctl := n.Command(t.Context(), "ctl", "dashboard", "--no-open", "--listen", listen)
	out, err := ctl.StdoutPipe()
	cluster.Check(t, err)
	cluster.Check(t, ctl.Start())
	t.Cleanup(func() { _ = ctl.Wait() })
	url, err := bufio.NewReader(out).ReadString('\n')
	cluster.Check(t, err)

	forwarder, err := net.Listen("tcp", "127.0.0.1:0")
	cluster.Check(t, err)
	t.Cleanup(func() { forwarder.Close() })
	go func() {
		for {
			near, err := forwarder.Accept()
			if err != nil {
				return
			}
			far, err := n.DialContext(t.Context(), "tcp", listen)
			if err != nil {
				near.Close()
				continue
			}
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() { _, _ = io.Copy(near, far); near.Close() }()
		}
	}()
	page := browser.Start(t).Open(t, strings.Replace(strings.TrimSpace(url), listen, forwarder.Addr().String(), 1))
	return &window{page, page.URL(t)}
}

func tile(name, state string) string { return fmt.Sprintf(`.tiles a[title="%s: %s"]`, name, state) }

// follow starts a change, and clicks its card.
func (w *window) follow(t *testing.T, c *cluster.Cluster, assignment string) {
	w.Go(t, w.home)
	c.Change(t, "config", "set", assignment, "--no-wait")
	accepted := time.Now()
	w.Expect(t, "a.running")
	t.Logf("the change was on the page %s after it was accepted", time.Since(accepted).Round(time.Millisecond))
	w.Click(t, "a.running")
}

func (w *window) overview(t *testing.T, c *cluster.Cluster) {
	w.Expect(t, "#verdict", "Ready")
	w.Expect(t, "#problems", "No problems")
	w.Await(t, browser.Select(".tiles .good")+".length === 10")
	w.Review(t, "lab-overview")
	w.Click(t, tile("c2", "Ready"))
	w.Expect(t, "#components li", "kube-apiserver", "Healthy")
	w.Expect(t, "#versions", "containerd", "Memory")
	w.Expect(t, "#certificates tr", "kubelet-client-current.pem", "by the kubelet")
	w.Click(t, `#logs a[href^="?log=etcd"]`)
	w.Expect(t, "#lines", `"level":`)
	w.Review(t, "lab-node")
	w.Go(t, w.home+"/secrets")
	w.Expect(t, "#certificates tr", "kube-apiserver/server.pem", "c3", "Served")
	c.Change(t, "bootstrap-token", "rotate")
	w.Expect(t, "#keys tr", "bootstrap token", "generation 2", "In use")
	w.Expect(t, "#keys tr", "bootstrap token", "generation 1", "Accepted", "replaced")
	w.Review(t, "lab-secrets")
	w.Go(t, browser.Base(w.home))
	w.Expect(t, "#cluster-prod", "Ready", "10 of 10 ready")
	w.Review(t, "lab-clusters")
}

func (w *window) rollout(t *testing.T, c *cluster.Cluster) {
	w.follow(t, c, "kubelet.config.maxPods=200")
	w.Resize(t, 1320, 600, 1.25)
	w.Expect(t, tile("c1", "Changing"))
	w.Await(t, browser.Shows("#progress", "6 of 10 done, 2 changing")+" && "+browser.Select("#awaited li")+".length === 2")
	// This is the README's picture.
	w.Shoot(t, "rollout")
	w.Expect(t, "#state", "Succeeded")
	w.Review(t, "lab-succeeded")
}

func (w *window) badFlag(t *testing.T, c *cluster.Cluster) {
	w.follow(t, c, "scheduler.extraArgs=--config=/no-such-file")
	w.Expect(t, "#state", "Reverting")
	w.Expect(t, "#failure .log", "/no-such-file")
	w.Expect(t, tile("c1", "Going back"))
	w.Review(t, "lab-reverting")
	w.Expect(t, "#state", "Reverted")
	w.Go(t, w.home+"/history")
	w.Expect(t, "#revision-3", "Reverted", "kube-scheduler on c1")
	w.Review(t, "lab-history")
}

func (w *window) addons(t *testing.T, c *cluster.Cluster) {
	var manifest strings.Builder
	for _, name := range []string{"cart", "checkout"} {
		fmt.Fprintf(&manifest, `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: default}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {nodeSelector: {disk: none}, containers: [{name: web, image: %[2]s,
    args: [serve, ":8080", %[1]s]}]}}}}
`, name, lab.ProbeImage)
	}
	addons, err := json.Marshal([]struct {
		Name     string `json:"name"`
		Manifest string `json:"manifest"`
	}{{"shop", manifest.String()}})
	cluster.Check(t, err)
	w.Go(t, w.home+"/addons")
	w.Expect(t, "#addon-coredns", "Available")
	c.Change(t, "config", "set", "addons="+string(addons), "--no-wait")
	w.Expect(t, "#addon-shop", "not available", "Deployment default/cart", "Deployment default/checkout")
	c.Kubectl(t, "-n", metav1.NamespaceSystem, "delete", "configmap", "coredns")
	w.Expect(t, "#addon-coredns .repairs", "ConfigMap kube-system/coredns", "applied again")
	w.Review(t, "lab-addons")
	w.Go(t, w.home)
	w.Expect(t, "#problems li", "shop", "ctl component list")
	w.Review(t, "lab-problem")
	c.Kubectl(t, "label", "node", "w1", "disk=none")
	w.Expect(t, "#problems", "No problems")
	w.Expect(t, "#verdict", "Ready")
}

// Kubernetes refuses such a label itself, but a Node's conditions hold any text, and the node writes them.
func (w *window) label(t *testing.T, c *cluster.Cluster) {
	if _, err := c.TryKubectl(t.Context(), "label", "node", "gpu2", "note="+hostile); err == nil {
		t.Fatal("Kubernetes took the label")
	}
	w.Go(t, w.home+"/nodes/gpu2")
	pressure := func(status string) {
		patch := fmt.Sprintf(`{"status": {"conditions": [{"type": "NetworkUnavailable", "status": %q, "reason": %q, "message": %[2]q}]}}`,
			status, hostile)
		nodes := c.Kube.CoreV1().Nodes()
		_, err := nodes.Patch(t.Context(), "gpu2", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		cluster.Check(t, err)
	}
	pressure("True")
	w.Expect(t, "#trouble", hostile)
	if browser.Eval[bool](t, w.Page, `Boolean(window.planted || document.querySelector(".planted"))`) {
		t.Error("the text became markup")
	}
	pressure("False")
	w.Expect(t, "#state", "Ready")
}

func (w *window) drain(t *testing.T, c *cluster.Cluster) {
	c.RunPod(t, "lonely", "w2")
	w.Go(t, w.home+"/nodes/w2")
	w.Click(t, "#drain")
	w.Expect(t, "#plan", "Pods that no controller will recreate", "default/lonely on w2")
	w.Review(t, "lab-drain")
	w.Click(t, "#confirm")
	w.Expect(t, "#heading", "Drain w2", "Succeeded")
	node, err := c.Kube.CoreV1().Nodes().Get(t.Context(), "w2", metav1.GetOptions{})
	if cluster.Check(t, err); !node.Spec.Unschedulable {
		t.Error("w2 is not cordoned")
	}
}

func (w *window) reboot(t *testing.T, c *cluster.Cluster) {
	w.Go(t, w.home+"/nodes/w3")
	w.Click(t, "#reboot")
	w.Expect(t, "#plan", cluster.RebootCommand)
	w.Click(t, "#confirm")
	w.Expect(t, "#awaited", "w3", "told to reboot")
	cluster.Eventually(t, "w3 to run its reboot command", func() error {
		if !c.Node(t, "w3").WantsReboot() {
			return errors.New("it has not")
		}
		return nil
	})
	c.Node(t, "w3").Reboot(t)
	w.Expect(t, "#heading", "Reboot w3", "Succeeded")
}
