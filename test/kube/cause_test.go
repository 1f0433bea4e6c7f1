package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatStopsAWorkloadIsQuotedFromItsEvents(t *testing.T) {
	server := withControllers(t)
	for _, kind := range []string{"DaemonSet", "Deployment", "StatefulSet"} {
		t.Run("a "+kind+" whose pods are refused", func(t *testing.T) {
			p := newPool(t, server, 1)
			p.patch(namespace("$NS"), `{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}`)
			a := p.newApplier()
			a.set(p.addon("app", app(kind, "app:1", "", "hostNetwork: true,")))
			a.awaitAddon("app", applied, `violates PodSecurity "baseline:latest"`)
		})
	}

	t.Run("a pod that does not start", func(t *testing.T) {
		p := newPool(t, server, 1)
		a := p.newApplier()
		a.set(p.addon("app", app("Deployment", brokenImage, "", "")))
		var pods *corev1.PodList
		p.eventually("it has a pod", func() bool {
			pods = must(p.core.Pods(p.ns).List(p.Context(), metav1.ListOptions{}))
			return len(pods.Items) == 1
		})
		pod := pods.Items[0]
		for name, about := range map[string]corev1.ObjectReference{
			"ours":    {Kind: "Pod", Namespace: p.ns, Name: pod.Name, UID: pod.UID},
			"another": {Kind: "Pod", Namespace: p.ns, Name: "other", UID: "other"},
		} {
			must(p.core.Events(p.ns).Create(p.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: about, LastTimestamp: metav1.Now(),
				Type: corev1.EventTypeWarning, Reason: "Failed", Message: "cannot pull " + name,
			}, metav1.CreateOptions{}))
		}
		a.awaitAddon("app", applied, "0 of 1 available; Pod "+pod.Name+" has the event Failed: cannot pull ours")
	})
}
