//go:build lab

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// containers lists the ID and process of each running container and sandbox.
func containers(t *testing.T, n *cluster.Node) []string {
	t.Helper()
	var running []string
	for line := range strings.Lines(n.Must(t, "ctr", "-n", "k8s.io", "tasks", "list")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "RUNNING" {
			running = append(running, fields[0]+" "+fields[1])
		}
	}
	return running
}

// hostFiles lists the content, inode and time of each file that nodelet keeps for others to read.
func hostFiles(t *testing.T, n *cluster.Node) []string {
	t.Helper()
	var found []string
	for _, dir := range []string{bundle.KubernetesDir, bundle.CNIConfigDir} {
		cluster.Check(t, filepath.Walk(n.Path(dir), func(path string, info fs.FileInfo, err error) error {
			if err != nil || !info.Mode().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			found = append(found, fmt.Sprintf("%s %x %d %s", path, sha256.Sum256(content), info.Sys().(*syscall.Stat_t).Ino, info.ModTime()))
			return err
		}))
	}
	return found
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func quietRestarts(t *testing.T, c *cluster.Cluster) {
	c.ExpectService(t, "web", "w2", "w1")
	c.Wait(t, 3)
	running, written := map[string][]string{}, map[string][]string{}
	for _, n := range c.Nodes() {
		running[n.Name], written[n.Name] = containers(t, n), hostFiles(t, n)
		if len(running[n.Name]) == 0 || len(written[n.Name]) == 0 {
			t.Fatalf("found no containers or no files on %s", n.Name)
		}
	}

	c.Node(t, "c1").Restart(t, cluster.ControlPlane)
	c.Wait(t, 3)
	for _, n := range c.Nodes() {
		n.Restart(t, cluster.Nodelet)
	}
	c.Wait(t, 3)

	for _, n := range c.Nodes() {
		// A kubelet that has started a new pod has also looked at the old ones.
		c.RunPod(t, "after-restart-"+n.Name, n.Name)
		if stopped := without(running[n.Name], containers(t, n)); len(stopped) > 0 {
			t.Errorf("containers of %s stopped: %v", n.Name, stopped)
		}
		if before, after := written[n.Name], hostFiles(t, n); !slices.Equal(before, after) {
			t.Errorf("files of %s changed from %v to %v", n.Name, without(before, after), without(after, before))
		}
	}
}

// kubeletPID returns the ID of the host's one kubelet.
func kubeletPID(t *testing.T, n *cluster.Node) string {
	t.Helper()
	return strings.Fields(procFile(t, n, "kubelet", "stat"))[0]
}

// serveProbed puts a pod behind a Service. A kubelet that restarted would call it not ready for several seconds.
func serveProbed(t *testing.T, c *cluster.Cluster, name, node string) {
	pod := cluster.WebPod(name, node)
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 2, TimeoutSeconds: 5, SuccessThreshold: 3,
		ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(cluster.WebPort)}},
	}
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
	cluster.Check(t, err)
	c.Expose(t, name)
}

func oneReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return len(slice.Endpoints) == 1 && slice.Endpoints[0].Conditions.Ready != nil && *slice.Endpoints[0].Conditions.Ready
}

// watchEndpoint waits until a Service's one pod is ready. The function that it returns fails the test
// if any version of the EndpointSlice since then has said otherwise.
func watchEndpoint(t *testing.T, c *cluster.Cluster, service string) (expectAlwaysReady func()) {
	api := c.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	options, name := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service}, ""
	cluster.Eventually(t, "a ready endpoint of "+service, func() error {
		list, err := api.List(t.Context(), options)
		if err != nil || len(list.Items) != 1 || !oneReadyEndpoint(&list.Items[0]) {
			return errors.Join(err, fmt.Errorf("it has %v", list))
		}
		options.ResourceVersion, name = list.ResourceVersion, list.Items[0].Name
		return nil
	})
	return func() {
		t.Helper()
		// The watch has shown every earlier version once it shows this one.
		mark := []byte(`{"metadata": {"annotations": {"seen": "all"}}}`)
		last, err := api.Patch(t.Context(), name, types.MergePatchType, mark, metav1.PatchOptions{})
		cluster.Check(t, err)
		// It begins only now, from the version that was listed, since the client ends any request after some seconds.
		watcher, err := api.Watch(t.Context(), options)
		cluster.Check(t, err)
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			if !ok {
				t.Fatalf("the watch failed: %v", event.Object)
			}
			if !oneReadyEndpoint(slice) {
				t.Errorf("the pod was out of its Service: %v", slice)
			}
			if slice.ResourceVersion == last.ResourceVersion {
				return
			}
		}
		t.Fatal("the watch ended early")
	}
}

func kubeletOutlivesNodelet(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	serveProbed(t, c, "probed", w1.Name)
	expectAlwaysReady, pid := watchEndpoint(t, c, "probed"), kubeletPID(t, w1)
	// A label changes the kubelet's arguments, but is no reason to restart it.
	c.Change(t, "config", "set", "nodePools.default.labels.kubelet=kept")

	for signal, end := range map[string]func(testing.TB, cluster.Daemon){"sigterm": w1.Stop, "sigkill": w1.Kill} {
		end(t, cluster.Nodelet)
		w1.Must(t, "nodelet", "preflight")
		w1.Start(t, cluster.Nodelet)
		c.Wait(t, 3)
		// A kubelet that has started a new pod has also reported on the old ones.
		c.RunPod(t, "after-"+signal, w1.Name)
		if now := kubeletPID(t, w1); now != pid {
			t.Errorf("after %s, the kubelet is process %s, and was %s", signal, now, pid)
		}
	}
	expectAlwaysReady()
	// The kubelet named the first pod to an earlier nodelet. Its output reaches the log once a second.
	time.Sleep(2 * time.Second)
	expectText(t, c.Ctl(t, "logs", w1.Name, "kubelet", "--tail", "5000"), "default/probed", "default/after-sigterm", "default/after-sigkill")

	_, err := w1.Try(t.Context(), "nodelet", "stop-kubelet")
	cluster.Check(t, refused(err, "`nodelet run` is running"))
	w1.Must(t, "sh", "-c", "kill -KILL "+kubeletPID(t, w1))
	c.RunPod(t, "after-crash", w1.Name)
}

func rebootAlone(t *testing.T, c *cluster.Cluster) {
	if c1 := c.Node(t, "c1"); c1.Process(cluster.ControlPlane) != nil {
		c1.Stop(t, cluster.ControlPlane)
	}
	for _, n := range c.Nodes() {
		n.PowerOff(t)
	}
	// Workers first: they must come up with no apiserver to ask.
	for _, n := range slices.Backward(c.Nodes()) {
		n.PowerOn(t)
	}
	c.ExpectService(t, "after-reboot", "w1", "w2")
}
