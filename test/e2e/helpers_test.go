//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
)

const system = metav1.NamespaceSystem

func expectText(t *testing.T, text string, wants ...string) {
	t.Helper()
	cluster.Check(t, cluster.Contains(text, wants...))
}

// refused returns an error unless err is a failure that says all of wants.
func refused(err error, wants ...string) error {
	if err == nil {
		return errors.New("it succeeded")
	}
	return cluster.Contains(err.Error(), wants...)
}

func noFile(n *cluster.Node, path string) error {
	if _, err := os.Lstat(n.Path(path)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s has %s", n.Name, path), err)
	}
	return nil
}

func getNode(t *testing.T, c *cluster.Cluster, name string) (*corev1.Node, error) {
	return c.Kube.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
}

// podsOf returns the pods of kube-system whose names start with app.
func podsOf(t *testing.T, c *cluster.Cluster, app string) ([]corev1.Pod, error) {
	pods, err := c.Kube.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !strings.HasPrefix(pod.Name, app+"-") }), nil
}

// expectPodsOn waits until app has one ready pod on each of nodes, which are sorted, and no other pod.
func expectPodsOn(t *testing.T, c *cluster.Cluster, app string, nodes ...string) (pods []corev1.Pod) {
	t.Helper()
	cluster.Eventually(t, fmt.Sprintf("%s on %v", app, nodes), func() (err error) {
		if pods, err = podsOf(t, c, app); err != nil {
			return err
		}
		var found []string
		for _, pod := range pods {
			if !cluster.PodReady(&pod) {
				return fmt.Errorf("%s on %q is not ready", pod.Name, pod.Spec.NodeName)
			}
			found = append(found, pod.Spec.NodeName)
		}
		if slices.Sort(found); !slices.Equal(found, nodes) {
			return fmt.Errorf("it is on %v", found)
		}
		return nil
	})
	return pods
}

// processesOf returns the directories in /proc of the host's processes that run program.
func processesOf(n *cluster.Node, program string) (dirs []string) {
	entries, _ := os.ReadDir(n.Path("/proc"))
	for _, entry := range entries {
		dir := "/proc/" + entry.Name() + "/"
		command, _ := os.ReadFile(n.Path(dir + "cmdline"))
		if name, _, _ := strings.Cut(string(command), "\x00"); strings.HasSuffix(name, program) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// procFile returns a file in /proc of the host's one process that runs program.
func procFile(t *testing.T, n *cluster.Node, program, file string) string {
	t.Helper()
	var found []string
	// Between fork and exec, a child looks like a second process of its parent's program.
	cluster.Eventually(t, "one "+program+" on "+n.Name, func() error {
		if found = processesOf(n, program); len(found) != 1 {
			return fmt.Errorf("it runs in %v", found)
		}
		return nil
	})
	return n.ReadFile(t, found[0]+file)
}

func expectInStatus(t *testing.T, c *cluster.Cluster, wants ...string) {
	t.Helper()
	cluster.Eventually(t, "ctl status to show it", func() error {
		status, err := c.TryCtl(t.Context(), "status")
		return errors.Join(err, cluster.Contains(status, wants...))
	})
}

// forgotten returns an error while Eyewall or Kubernetes knows the named node.
func forgotten(t *testing.T, c *cluster.Cluster, name string) error {
	list, err := c.TryCtl(t.Context(), "node", "list")
	if err == nil && slices.Contains(strings.Fields(list), name) {
		err = fmt.Errorf("%s is enrolled:\n%s", name, list)
	}
	return errors.Join(err, expect.Gone(getNode(t, c, name)))
}

// taintsOf returns a Node's taints as "key=value:Effect".
func taintsOf(node *corev1.Node) []string {
	var taints []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	return taints
}
