package render_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

// providers returns targets that between them run every pod that Eyewall has.
func providers(t *testing.T, lines ...string) []*render.Target {
	t.Helper()
	return []*render.Target{cluster(t, lines...), cluster(t, append(lines, "network: {provider: cilium}")...)}
}

func everyPod(t *testing.T, lines ...string) map[string]corev1.PodSpec {
	t.Helper()
	pods := map[string]corev1.PodSpec{}
	for _, target := range providers(t, lines...) {
		maps.Copy(pods, allPods(t, target))
	}
	return pods
}

func imagesOf(pods map[string]corev1.PodSpec) []string {
	var images []string
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			images = append(images, container.Image)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

func TestEachComponentHasItsOwnUpstreamImage(t *testing.T) {
	pods := everyPod(t)
	for _, name := range []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler, "kube-proxy"} {
		wantEqual(t, name, pods[name].Containers[0].Image, "registry.k8s.io/"+name+":v1.34.3")
	}
	wantEqual(t, "etcd", pods[bundle.Etcd].Containers[0].Image, "registry.k8s.io/etcd:3.6.17-0")
	wantEqual(t, "coredns", pods["coredns"].Containers[0].Image, "registry.k8s.io/coredns/coredns:v1.14.7")
}

func TestEveryImageCanBeOverridden(t *testing.T) {
	var overrides, want []string
	for _, name := range config.ImageNames() {
		overrides = append(overrides, name+": example.com/own/"+name+":1")
		want = append(want, "example.com/own/"+name+":1")
	}
	line := "images: {registry: mirror.example.com, overrides: {" + strings.Join(overrides, ", ") + "}}"
	slices.Sort(want)
	got := append(imagesOf(everyPod(t, line)), render.Images(cluster(t, line).Configs.Addons)...)
	slices.Sort(got)
	wantEqual(t, "images", slices.Compact(got), want)
}

func TestImagesListsWhatRunsAndTheSandbox(t *testing.T) {
	const mirror = "images: {registry: 'mirror.example.com:5000/k8s'}"
	bare := cluster(t, mirror, "components: {coredns: {enable: false}, kubeProxy: {enable: false}, cni: {enable: false}}")
	for _, target := range append(providers(t, mirror), bare) {
		want := append(imagesOf(allPods(t, target)), "mirror.example.com:5000/k8s/pause:3.10.1")
		slices.Sort(want)
		wantEqual(t, "images", slices.Sorted(slices.Values(render.Images(target.Configs.Addons))), want)
	}
}

func TestImagesListsWhatPatchesAdd(t *testing.T) {
	const first = "{spec: {containers: [{name: a, image: 'a.example/a:1'}], initContainers: [{name: b, image: 'a.example/b:1'}]}}"
	targets := []*render.Target{
		cluster(t, "etcd: {patches: ["+first+", {spec: {containers: [{name: a, image: 'a.example/a:2'}]}}, "+
			"{spec: {initContainers: [{name: b, tty: true}]}}]}", "scheduler: {patches: ["+first+"]}"),
		cluster(t, "etcd: {patches: ["+first+", {spec: {containers: [{name: a, image: 'a.example/a:2'}]}}]}"),
		cluster(t, "etcd: {patches: ["+first+", {spec: {initContainers: null}}]}"),
		cluster(t, "components: {coredns: {enable: false, patches: [{spec: {template: "+first+"}}]}}"),
		cluster(t, "components: {coredns: {patches: [{kind: Service, spec: {type: NodePort}}]}}"),
	}
	for _, u := range tunables() {
		targets = append(targets, cluster(t, u.patched("containers: [{name: added, image: 'a.example/added:1'}]")))
	}
	for _, target := range targets {
		want := append(imagesOf(allPods(t, target)), "registry.k8s.io/pause:3.10.1")
		slices.Sort(want)
		wantEqual(t, "images", slices.Sorted(slices.Values(render.Images(target.Configs.Addons))), want)
	}
}

func TestTheSandboxImageFollowsTheMinor(t *testing.T) {
	for version, tag := range map[string]string{"v1.33.4": "3.10", "v1.35.0": "3.10.1", "v1.37.2": "3.10.2", "v1.39.0": "3.10.2"} {
		if images := render.Images(clusterAt(t, version).Configs.Addons); !slices.Contains(images, "registry.k8s.io/pause:"+tag) {
			t.Errorf("%s: no pause:%s in %q", version, tag, images)
		}
	}
}

func TestBothSystemTrustDirectoriesAreMountedReadOnly(t *testing.T) {
	pods := everyPod(t)
	for _, name := range []string{bundle.APIServer, bundle.ControllerManager, bundle.Scheduler, "kube-proxy"} {
		pod := pods[name]
		for _, path := range []string{"/etc/ssl/certs", "/etc/pki"} {
			mounts := pod.Containers[0].VolumeMounts
			i := slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == path })
			if i < 0 || !mounts[i].ReadOnly {
				t.Fatalf("%s does not mount %s read-only", name, path)
			}
			volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mounts[i].Name })]
			wantEqual(t, name, *volume.HostPath, corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectoryOrCreate)})
		}
	}
}

func TestEveryPodHasABuiltInPriorityClass(t *testing.T) {
	const cluster, node = "system-cluster-critical", "system-node-critical"
	classes, priorities := map[string]string{}, map[string]int32{}
	for name, pod := range everyPod(t) {
		classes[name] = pod.PriorityClassName
		if pod.Priority != nil {
			priorities[name] = *pod.Priority
		}
	}
	wantEqual(t, "classes", classes, map[string]string{
		bundle.Etcd: node, bundle.APIServer: node, bundle.ControllerManager: node, bundle.Scheduler: node,
		"coredns": cluster, "cilium-operator": cluster, "kube-proxy": node, "flannel": node, "cilium": node,
	})
	wantEqual(t, "numeric priorities", priorities, map[string]int32{
		bundle.Etcd: 2e9 + 1000, bundle.APIServer: 2e9 + 1000, bundle.ControllerManager: 2e9 + 1000, bundle.Scheduler: 2e9 + 1000,
	})
}

func TestEveryPodHasTheRuntimesSeccompProfile(t *testing.T) {
	for name, pod := range everyPod(t) {
		wantEqual(t, name, pod.SecurityContext.SeccompProfile.Type, corev1.SeccompProfileTypeRuntimeDefault)
	}
}

func TestNoProbeHoldsReadinessBack(t *testing.T) {
	for name, pod := range everyPod(t) {
		for _, probe := range []*corev1.Probe{pod.Containers[0].StartupProbe, pod.Containers[0].ReadinessProbe} {
			if probe != nil && (probe.InitialDelaySeconds > 0 || probe.PeriodSeconds != 1) {
				t.Errorf("%s waits %d s and then asks every %d s", name, probe.InitialDelaySeconds, probe.PeriodSeconds)
			}
		}
	}
}

func TestEveryProbeWaitsForASlowHost(t *testing.T) {
	for name, pod := range everyPod(t) {
		for _, probe := range []*corev1.Probe{pod.Containers[0].LivenessProbe, pod.Containers[0].ReadinessProbe} {
			if probe != nil && probe.TimeoutSeconds < 10 {
				t.Errorf("%s has a probe that waits %d s", name, probe.TimeoutSeconds)
			}
		}
	}
}
