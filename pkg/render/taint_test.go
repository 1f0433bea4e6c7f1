package render_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

const kubeadmTaint = "node-role.kubernetes.io/control-plane"

func TestControllersWithoutTheDefaultTaintHaveOnlyTheirPools(t *testing.T) {
	for pool, want := range map[string]string{
		"defaultTaint: true":  config.ControllerTaint,
		"defaultTaint: false": "",
		"defaultTaint: false, taints: ['" + kubeadmTaint + ":NoSchedule']": kubeadmTaint,
		"taints: ['" + kubeadmTaint + ":NoSchedule']":                      kubeadmTaint + " " + config.ControllerTaint,
	} {
		target := cluster(t, "nodePools: [{name: controller, "+pool+"}]")
		var got []string
		for _, taint := range render.ApplierNode(target, controller(1)).GetApplier().GetNodes()[0].GetTaints() {
			got = append(got, taint.GetKey())
		}
		wantEqual(t, pool, strings.Join(got, " "), want)
		kubelet := hostSpec(t, target, controller(1)).GetKubelet().String()
		wantEqual(t, pool+": the kubelet registers with our taint",
			strings.Contains(kubelet, config.ControllerTaint), strings.Contains(want, config.ControllerTaint))
	}
}

func TestComponentsRunOnControllersThatHaveAnotherToolsTaint(t *testing.T) {
	for _, key := range []string{kubeadmTaint, "node-role.kubernetes.io/master"} {
		for _, provider := range []string{"flannel", "cilium"} {
			target := cluster(t, "network: {provider: "+provider+"}",
				"nodePools: [{name: controller, defaultTaint: false, taints: ['"+key+":NoSchedule']}]")
			pods := map[string]corev1.PodSpec{}
			for name, d := range objects[appsv1.DaemonSet](t, target) {
				pods[name] = d.Spec.Template.Spec
			}
			for name, d := range objects[appsv1.Deployment](t, target) {
				pods[name] = d.Spec.Template.Spec
			}
			wantEqual(t, "workloads", len(pods), 3)
			for name, pod := range pods {
				wantEqual(t, name+" tolerates "+key, slices.ContainsFunc(pod.Tolerations, func(x corev1.Toleration) bool { return x.Key == key }), true)
			}
			c := target.Configs.Addons
			wantEqual(t, "warnings", strings.Join(c.Warnings(), "\n"), "")
			wantEqual(t, "CoreDNS has one node", render.SingleNode(c, slices.Values([]string{"controller", "default"})), false)
		}
	}
	c := cluster(t, "nodePools: [{name: controller, defaultTaint: false, taints: ['etcd:NoSchedule']}]").Configs.Addons
	wantEqual(t, "another taint is warned of", strings.Contains(strings.Join(c.Warnings(), "\n"), "add etcd to daemonSetTolerations"), true)
	wantEqual(t, "CoreDNS has one node", render.SingleNode(c, slices.Values([]string{"controller", "default"})), true)
}

func TestDefaultTaintIsStoredOnlyWhenOff(t *testing.T) {
	on := cluster(t, "nodePools: [{name: controller, defaultTaint: true}]").Configs.Addons
	wantEqual(t, "stating the default", string(on.JSON()), string(cluster(t).Configs.Addons.JSON()))
	off := cluster(t, "nodePools: [{name: controller, defaultTaint: false}]").Configs.Addons
	wantEqual(t, "format 7 refuses it", format.CheckConfig(off, 7) != nil, true)
	wantEqual(t, "format 8 takes it", format.CheckConfig(off, 8) == nil, true)
	_, err := config.Load([]byte(strings.Replace(string(off.YAML()), "name: controller", "name: gpu", 1)), config.Options{})
	if err == nil || !strings.Contains(err.Error(), "applies only to the pool controller") {
		t.Errorf("on another pool: got %v", err)
	}
}
