package cluster

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Deploy runs replicas of a WebPod on the workers, and waits until all are available. Each goes on
// serving for a moment after it is told to stop, as a pod behind a Service must.
func (c *Cluster) Deploy(t testing.TB, name string, replicas int32) {
	t.Helper()
	pod := WebPod(name, "")
	pod.Spec.NodeSelector, pod.Spec.Tolerations = nil, nil
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{
		TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(WebPort)},
	}}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}
	Eventually(t, "the Deployment "+name, func() error {
		_, err := c.Kube.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), deployment, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	c.ExpectReplicas(t, metav1.NamespaceDefault, name, replicas)
}

// ExpectReplicas waits until a Deployment wants this many replicas, and has them available.
func (c *Cluster) ExpectReplicas(t testing.TB, namespace, name string, replicas int32) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d replicas of %s", replicas, name), func() error {
		d, err := c.Kube.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (*d.Spec.Replicas != replicas || d.Status.AvailableReplicas != replicas) {
			err = fmt.Errorf("it wants %d and has %d", *d.Spec.Replicas, d.Status.AvailableReplicas)
		}
		return err
	})
}
