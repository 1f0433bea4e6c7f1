package render_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// renderAll renders c with everything switched on, and a host in every pool.
func renderAll(c *config.Cluster) error {
	c.Components.KubeProxy.Enable = true
	for i := range c.Addons {
		c.Addons[i].Enable = true
	}
	target := targetOf(c)
	_, addonsErr := render.Addons(target)
	_, hostErr := render.Host(target, controller(1))
	errs := []error{addonsErr, hostErr}
	for _, pool := range c.NodePools {
		spec, err := render.Pool(target, pool.Name)
		errs = append(errs, err)
		for _, pod := range spec.GetStaticPods() {
			errs = append(errs, yaml.Unmarshal(pod.GetManifest(), &corev1.Pod{}))
		}
	}
	return errors.Join(errs...)
}

func inPod(spec string) string {
	return "nodePools: [{name: empty}]\nstaticPods:\n- name: a\n  pools: [empty]\n  manifest: |\n    " +
		"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {" + spec + "}}"
}

func inDaemonSet(rest string) string {
	return "addons:\n- name: a\n  enable: false\n  systemTolerations: true\n  manifest: |\n    " +
		"{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, " + rest + "}"
}

// freeFields are the places that take any text, each with a %s for a value.
var freeFields = []string{
	inPod("containers: [{name: a, image: a, args: [%s]}]"),
	inPod("containers: [{name: a, image: a}], nodeSelector: {%s: a}"),
	inDaemonSet("spec: %s"),
	inDaemonSet("spec: {template: {spec: {tolerations: %s}}}"),
	inDaemonSet("spec: {template: {metadata: {annotations: {%s: a}}}}"),
	"apiServer: {serviceAccountIssuer: %s}",
	"scheduler: {extraEnv: {A: %s}}",
	"scheduler: {extraArgs: [--config=/etc/kubernetes/extra/a], extraFiles: [{name: a, content: %s}]}",
	"etcd: {extraArgs: [%s]}",
	"etcd: {patches: [{metadata: {annotations: {a: %s}}}]}",
	"components: {coredns: {patches: [{metadata: {annotations: {a: %s}}}]}}",
	"controllerManager: {extraVolumes: [{hostPath: %s, mountPath: /a, readOnly: true}]}",
	"nodePools: [{name: empty, kubelet: {config: {featureGates: {%s: true}}}}]",
	"components: {kubeProxy: {enable: false, config: {ipvs: {scheduler: %s}}}}",
}

func FuzzWhatLoadsRenders(f *testing.F) {
	for _, text := range []string{"a", "\u009b", "\uffff", "\u0085", "\u0085--- a", strings.Repeat("<", 200)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		loaded := 0
		for _, field := range freeFields {
			for _, value := range []string{fmt.Sprintf("%+q", "--a="+text), fmt.Sprintf("%+q", "/"+text), "null", "[]"} {
				if text != "a" && !strings.HasPrefix(value, `"`) {
					continue
				}
				file := "name: a\nkubernetesVersion: v1.34.3\n" + fmt.Sprintf(field, value)
				if c, err := config.Load([]byte(file), config.Options{}); err == nil {
					loaded++
					if err := renderAll(c); err != nil {
						t.Errorf("%v\nin:\n%s", err, file)
					}
				}
			}
		}
		if text == "a" && loaded < len(freeFields) {
			t.Errorf("only %d files with harmless values load", loaded)
		}
	})
}

func TestAStoredPodThatTodaysRulesRefuseRenders(t *testing.T) {
	c := cluster(t, inPod("containers: [{name: a, image: a, args: [here]}]")).Configs.Kubelet
	c.StaticPods[0].Manifest = strings.Replace(c.StaticPods[0].Manifest, "here", `"\x9b\x7f\uffff"`, 1)
	spec, err := render.Pool(targetOf(c), "empty")
	if err != nil {
		t.Fatal(err)
	}
	// A kubelet reads it as JSON, and nodelet as YAML.
	var asJSON, asYAML corev1.Pod
	manifest := spec.GetStaticPods()[0].GetManifest()
	if err := errors.Join(json.Unmarshal(manifest, &asJSON), yaml.Unmarshal(manifest, &asYAML)); err != nil {
		t.Fatal(err)
	}
	for _, pod := range []corev1.Pod{asJSON, asYAML} {
		if got := pod.Spec.Containers[0].Args[0]; got != "\u009b\x7f\uffff" {
			t.Errorf("got %q", got)
		}
	}
}
