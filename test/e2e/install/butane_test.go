//go:build lab

package install

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

// butane is the part of Butane's format that the examples use.
type butane struct {
	Variant, Version string
	Storage          struct {
		Files []struct {
			Path     string
			Mode     int
			Contents struct{ Source, Local, Inline string }
		}
	}
	Systemd struct {
		Units []struct {
			Name, Contents string
			Enabled        bool
		}
	}
}

// provision does Ignition's part for an example, and boots the host. files has each source and local file.
func provision(t *testing.T, n *cluster.Node, example string, capitals *strings.Replacer, files map[string]string) {
	var config butane
	cluster.Check(t, yaml.UnmarshalStrict([]byte(expect.File(t, inCheckout(t, "deploy/butane/"+example))), &config))
	for _, file := range config.Storage.Files {
		n.WriteFile(t, file.Path, file.Contents.Inline+files[file.Contents.Source+file.Contents.Local])
	}
	for _, unit := range config.Systemd.Units {
		n.WriteFile(t, "/etc/systemd/system/"+unit.Name, capitals.Replace(unit.Contents))
		if unit.Enabled {
			n.Must(t, "systemctl", "enable", unit.Name)
		}
	}
	// For the test's own commands.
	shell(t, n, "ln -s /opt/eyewall/bin/ctl /usr/local/bin")
	n.PowerCycle(t)
}

func TestTheButaneExamples(t *testing.T) {
	c := cluster.New(t, cluster.Options{Name: "butane", Systemd: true, Config: []string{"nodePools: [{name: spot, ephemeral: true}]"}})
	c1, w1 := c.AddHost(t, "c1", 11), c.AddHost(t, "w1", 21)
	archive := released(t, "*_linux_"+runtime.GOARCH+".tar.gz")
	c1.WriteFile(t, "/tmp/release.tar.gz", archive)
	shell(t, c1, "tar -C /opt/cni/bin -czf plugins.tar.gz .; tar -xzf /tmp/release.tar.gz --strip-components=1; ./ctl secrets generate --out secrets --server "+c1.IPv4.String())
	files := map[string]string{
		"https://ARCHIVE_HOST/ARCHIVE_PATH":         archive,
		"https://CNI_PLUGINS_HOST/CNI_PLUGINS_PATH": c1.ReadFile(t, "/root/plugins.tar.gz"),
		"cluster.yaml":         c.File,
		"secrets/secrets.yaml": c1.ReadFile(t, "/root/secrets/secrets.yaml"),
	}
	capitals := strings.NewReplacer("ARCHIVE_SHA256", fmt.Sprintf("%x", sha256.Sum256([]byte(archive))), "OTHER_SERVERS", "10.99.0.12", "SERVERS", c1.IPv4.String())

	provision(t, c1, "controller.yaml", capitals, files)
	c1.MarkController()
	c.Connect(t)
	files["worker.token"] = c.WorkerToken(t, "spot")
	provision(t, w1, "preemptible-worker.yaml", capitals, files)
	shell(t, c1, "ctl --config secrets/admin.yaml wait --nodes 2 --timeout "+cluster.Patience.String())
	expectServes(t, c)
	expect.Absent(t, c1.Path("/etc/eyewall/secrets.yaml"))
	expect.Absent(t, w1.Path("/etc/eyewall/worker.token"))

	c.Step(t, "a reboot keeps the node", rebootKeeps)
	c.Step(t, "a power-off drains it", powerOffDrains)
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
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: int64(preStop.Seconds())}}}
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
