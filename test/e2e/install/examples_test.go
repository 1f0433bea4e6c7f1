//go:build lab

package install

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

func TestTheButaneExamples(t *testing.T) { bootExamples(t, "butane", asIgnition) }

func TestTheCloudInitExamples(t *testing.T) { bootExamples(t, "cloud-init", asCloudInit) }

func bootExamples(t *testing.T, name string, provision provisioner) {
	c := cluster.New(t, cluster.Options{Name: name, Systemd: true, Config: []string{"nodePools: [{name: spot, ephemeral: true}]"}})
	c1, w1 := c.AddHost(t, "c1", 11), c.AddHost(t, "w1", 21)
	data := userData{server: c1.IPv4.String(), clusterFile: c.File}
	c1.WriteFile(t, "/root/release.tar.gz", released(t, "*_linux_"+runtime.GOARCH+".tar.gz"))
	shell(t, c1, "tar -xzf release.tar.gz --strip-components=1; ./ctl secrets generate --out secrets --server "+data.server)
	data.secrets = c1.ReadFile(t, "/root/secrets/secrets.yaml")

	provision(t, c1, "controller.yaml", data)
	awaitSetup(t, c1, "/etc/eyewall/secrets.yaml")
	c1.MarkController()
	c.Connect(t)
	data.token = c.WorkerToken(t, "spot")

	// The worker boots, and boots again, while no controller answers.
	c1.Must(t, "systemctl", "stop", "eyewall-controlplane")
	provision(t, w1, "preemptible-worker.yaml", data)
	cluster.Eventually(t, "the worker to wait", func() error {
		log, _ := os.ReadFile(w1.Path("/var/log/eyewall-setup.log"))
		return cluster.Contains(string(log), "still trying: no controller answers")
	})
	rebootHost(t, w1)
	c1.Must(t, "systemctl", "start", "eyewall-controlplane")
	awaitSetup(t, w1, "/etc/eyewall/worker.token")
	shell(t, c1, "ctl --config secrets/admin.yaml wait --nodes 2 --timeout "+cluster.Patience.String())
	expectServes(t, c)

	c.Step(t, "a reboot keeps the node", rebootKeeps)
	c.Step(t, "the controller reboots in seconds", controllerReboots)
	c.Step(t, "etcd outlasts the apiserver", kubeletStopsBothAtOnce)
	c.Step(t, "a power-off drains it", powerOffDrains)
}

// awaitSetup waits for an example's last step, which removes its secret.
func awaitSetup(t *testing.T, n *cluster.Node, secret string) {
	t.Helper()
	cluster.Eventually(t, n.Name+" to remove "+secret, func() error {
		_, err := n.Try(t.Context(), "test", "!", "-e", secret)
		return err
	})
}

func rebootKeeps(t *testing.T, c *cluster.Cluster) {
	uid := c.ExpectReady(t, "w1").UID
	rebootHost(t, c.Node(t, "w1"))
	c.Wait(t, 2)
	if node := c.ExpectReady(t, "w1"); node.UID != uid || node.Spec.Unschedulable {
		t.Errorf("the Node was replaced or cordoned: %v", node)
	}
}

func powerOffDrains(t *testing.T, c *cluster.Cluster) {
	const preStop = 8 * time.Second
	pods, w1 := c.Kube.CoreV1().Pods(metav1.NamespaceDefault), c.Node(t, "w1")
	pod := cluster.WebPod("lingering", "w1")
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{
		PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: int64(preStop.Seconds())}},
	}
	_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	cluster.Check(t, err)
	url := fmt.Sprintf("http://%s:%d", c.RunPod(t, pod.Name, "w1").Status.PodIP, cluster.WebPort)

	began := time.Now()
	w1.Must(t, "systemctl", "poweroff")
	for time.Since(began) < preStop/2 {
		if _, err := c.Node(t, "c1").Try(t.Context(), "probe", "get", url); err != nil {
			t.Fatalf("the pod was stopped %s into its preStop hook: %v", time.Since(began), err)
		}
	}
	awaitShutdown(t, w1, "poweroff.target")
	t.Logf("the host was down after %s", time.Since(began).Round(time.Second))
	if log := expect.File(t, w1.Path("/var/log/eyewall-nodelet.log")); strings.Contains(log, "leaving anyway") {
		t.Error("the drain did not finish")
	}
	cluster.Eventually(t, "w1's Node to go", func() error {
		return expect.Gone(c.Kube.CoreV1().Nodes().Get(t.Context(), "w1", metav1.GetOptions{}))
	})
	if left := c.Ctl(t, "node", "list") + c.Kubectl(t, "get", "pods", "-o", "wide"); strings.Contains(left, "w1") {
		t.Errorf("w1 has not left:\n%s", left)
	}
}
