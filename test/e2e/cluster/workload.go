package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/test/lab"
)

// WebPort is where the pods of WebPod listen.
const WebPort = 8080

// WebPod returns a pod for the default namespace that answers HTTP with its name and the client's
// address. It has the label app=NAME. The scheduler places it on node, whatever that node's taints.
func WebPod(name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{corev1.LabelHostname: node},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers:   []corev1.Container{{Name: "web", Image: lab.ProbeImage, Args: []string{"serve", fmt.Sprint(":", WebPort), name}}},
		},
	}
}

// RunPod creates a WebPod unless it exists, and returns it once it is ready.
func (c *Cluster) RunPod(t testing.TB, name, node string) (pod *corev1.Pod) {
	t.Helper()
	pods := c.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	Eventually(t, "the pod "+name, func() (err error) {
		// Pods are refused until the controller manager has made their service account.
		if pod, err = pods.Get(t.Context(), name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			pod, err = pods.Create(t.Context(), WebPod(name, node), metav1.CreateOptions{})
		}
		if err == nil && !PodReady(pod) {
			err = fmt.Errorf("it is not ready: %s %v", pod.Status.Phase, pod.Status.Conditions)
		}
		return err
	})
	return pod
}

// Expose gives the WebPod of that name a Service of the same name on port 80, in every family that
// the cluster has, unless it has one.
func (c *Cluster) Expose(t testing.TB, name string) (service *corev1.Service) {
	t.Helper()
	services := c.Kube.CoreV1().Services(metav1.NamespaceDefault)
	Eventually(t, "the Service "+name, func() (err error) {
		if service, err = services.Get(t.Context(), name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			service, err = services.Create(t.Context(), &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Spec: corev1.ServiceSpec{
					Selector:       map[string]string{"app": name},
					IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
					Ports:          []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(WebPort)}},
				},
			}, metav1.CreateOptions{})
		}
		return err
	})
	return service
}

// TryProbe runs test/cmd/probe in a pod of the default namespace, by kubectl exec.
func (c *Cluster) TryProbe(ctx context.Context, pod string, args ...string) (string, error) {
	return c.TryKubectl(ctx, append([]string{"exec", pod, "--", "probe"}, args...)...)
}

// ExpectProbe waits until TryProbe prints want, and returns all that it printed.
func (c *Cluster) ExpectProbe(t testing.TB, want, pod string, args ...string) (output string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("probe %s in %s", strings.Join(args, " "), pod), func() (err error) {
		if output, err = c.TryProbe(t.Context(), pod, args...); err != nil {
			return err
		}
		return Contains(output, want)
	})
	return output
}

// ExpectService proves the data path: a pod on the node from calls, by name, a Service whose pod is
// on the node to. The pods are NAME-client and NAME, and stay.
func (c *Cluster) ExpectService(t testing.TB, name, from, to string) {
	t.Helper()
	c.Expose(t, name)
	c.RunPod(t, name, to)
	c.RunPod(t, name+"-client", from)
	c.ExpectProbe(t, name+" ", name+"-client", "get", "http://"+name)
}

// PodReady reports whether a pod is ready and not being deleted.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ExpectReady waits until the named Node is Ready, and returns it.
func (c *Cluster) ExpectReady(t testing.TB, name string) (node *corev1.Node) {
	t.Helper()
	Eventually(t, "the Node "+name, func() (err error) {
		if node, err = c.Kube.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return fmt.Errorf("it is not Ready: %v", node.Status.Conditions)
		}
		return nil
	})
	return node
}
