//go:build lab

package day

import (
	"flag"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

var admissionBin = flag.String("admission-bin", "", "take the three programs from this folder")

const baselineByDefault = `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": [
  {"name": "PodSecurity", "configuration": {"apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration", "defaults": {"enforce": "baseline"}}}]}`

func TestAdmissionAndOurOwnPods(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Name: "admission", BinDir: *admissionBin}, 1, 0)
	c.Step(t, "a worker gets kube-proxy when PodSecurity's default is baseline", joinUnderBaseline)
	c.Step(t, "what keeps kube-proxy off a worker is quoted", joinUnderAPolicy)
}

func joinUnderBaseline(t *testing.T, c *cluster.Cluster) {
	c.Change(t, "config", "set", "apiServer.extraFiles.admission.content="+baselineByDefault,
		"apiServer.extraArgs=--admission-control-config-file=/etc/kubernetes/extra/admission")
	pod := cluster.WebPod("on-the-host", "c1")
	pod.Spec.HostNetwork = true
	_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
	if err == nil {
		t.Fatal("the default is not in force")
	}
	cluster.Check(t, cluster.Contains(err.Error(), "baseline"))

	c.AddWorker(t, "w1", 21, "")
	c.Wait(t, 2)
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).
		List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy", FieldSelector: "spec.nodeName=w1"})
	cluster.Check(t, err)
	if len(pods.Items) != 1 || !cluster.PodReady(&pods.Items[0]) {
		t.Errorf("ctl wait has returned, and w1 has %d pods of kube-proxy, none of them ready", len(pods.Items))
	}
}

func joinUnderAPolicy(t *testing.T, c *cluster.Cluster) {
	const refusal = "this cluster has enough proxies"
	meta, api := metav1.ObjectMeta{Name: "no-proxy"}, c.Kube.AdmissionregistrationV1()
	_, err := api.ValidatingAdmissionPolicies().Create(t.Context(), &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
				},
			}}},
			Validations: []admissionv1.Validation{{Expression: "object.spec.containers[0].name != 'kube-proxy'", Message: refusal}},
		},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	_, err = api.ValidatingAdmissionPolicyBindings().Create(t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}, metav1.CreateOptions{})
	cluster.Check(t, err)
	cluster.Eventually(t, "the policy to be in force", func() error {
		pod := cluster.WebPod("trial", "c1")
		pod.Spec.Containers[0].Name = "kube-proxy"
		_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).
			Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return cluster.Contains(fmt.Sprint(err), refusal)
	})

	c.AddWorker(t, "w2", 22, "")
	_, err = c.TryCtl(t.Context(), "wait", "--nodes", "3", "--timeout", "45s")
	if err == nil {
		t.Error("ctl wait found the cluster ready")
	} else {
		cluster.Check(t, cluster.Contains(err.Error(), refusal))
	}
	cluster.Check(t, cluster.Contains(c.Ctl(t, "status"), "kube-proxy", "FailedCreate", refusal))
}
