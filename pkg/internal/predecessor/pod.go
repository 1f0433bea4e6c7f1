package predecessor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

func mainContainer(pod *corev1.PodSpec) corev1.Container {
	if len(pod.Containers) == 0 {
		return corev1.Container{}
	}
	return pod.Containers[max(0, slices.IndexFunc(pod.Containers, func(c corev1.Container) bool {
		return c.Name == "coredns" || c.Name == "kube-proxy"
	}))]
}

// Source is where a pod's configuration file comes from: a key of a ConfigMap, or an annotation of the pod.
type Source struct{ ConfigMap, Key, Annotation string }

// SourceOf finds the file that CoreDNS's -conf or kube-proxy's --config names. It returns zero if no such volume has it.
func SourceOf(pod *corev1.PodSpec) Source {
	given := flagsOf(pod)
	dir, file := path.Split(given["conf"] + given["config"])
	for _, mount := range mainContainer(pod).VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if i < 0 || path.Clean(mount.MountPath) != path.Clean(dir) {
			continue
		}
		if source := pod.Volumes[i].ConfigMap; source != nil {
			if at := slices.IndexFunc(source.Items, func(item corev1.KeyToPath) bool { return item.Path == file }); at >= 0 {
				file = source.Items[at].Key
			}
			return Source{ConfigMap: source.Name, Key: file}
		}
		if source := pod.Volumes[i].DownwardAPI; source != nil && len(source.Items) == 1 && source.Items[0].FieldRef != nil {
			return Source{Annotation: strings.TrimSuffix(strings.TrimPrefix(source.Items[0].FieldRef.FieldPath, "metadata.annotations['"), "']")}
		}
	}
	return Source{}
}

// PodChanges names what is otherwise in the next pod, apart from its configuration, probes and privileges.
func PodChanges(old, next *corev1.PodSpec) (lines []string) {
	was, now := mainContainer(old), mainContainer(next)
	if was.Image != now.Image {
		lines = append(lines, fmt.Sprintf("the image goes from %s to %s", was.Image, now.Image))
	}
	for _, list := range []struct {
		name     string
		was, now corev1.ResourceList
	}{{"request", was.Resources.Requests, now.Resources.Requests}, {"limit", was.Resources.Limits, now.Resources.Limits}} {
		for _, name := range slices.Sorted(maps.Keys(list.was)) {
			before := list.was[name]
			if after, set := list.now[name]; !set {
				lines = append(lines, fmt.Sprintf("the %s %s of %s goes", name, list.name, &before))
			} else if !after.Equal(before) {
				lines = append(lines, fmt.Sprintf("the %s %s goes from %s to %s", name, list.name, &before, &after))
			}
		}
	}
	return append(lines, podLosses(old, next)...)
}

// podLosses names what neither kubeadm nor Typhoon gives a pod, and the next one lacks.
func podLosses(old, next *corev1.PodSpec) (lines []string) {
	lose := func(what string, was, kept []string) {
		for _, name := range was {
			if !slices.Contains(kept, name) {
				lines = append(lines, fmt.Sprintf("the pod's %s %s goes; a patch can keep it", what, name))
			}
		}
	}
	lose("container", containers(old), append(containers(next), mainContainer(old).Name))
	lose("volume", volumes(old), append(volumes(next),
		"config", "config-volume", "kube-proxy", "kubeconfig", "lib-modules", "xtables-lock", "ssl-certs-host"))
	lose("variable", variables(old), append(variables(next), "NODE_NAME", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"))
	lose("node selector", slices.Sorted(maps.Keys(old.NodeSelector)),
		append(slices.Collect(maps.Keys(next.NodeSelector)), corev1.LabelOSStable))
	if !old.HostNetwork {
		// kube-proxy's matter only on the Nodes that have such taints, and those are checked.
		lose("toleration of", tolerated(old), append(tolerated(next),
			"CriticalAddonsOnly", "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/controller"))
	}
	for _, field := range []struct {
		name     string
		set      bool
		was, now any
	}{
		{"imagePullSecrets", len(old.ImagePullSecrets) > 0, old.ImagePullSecrets, next.ImagePullSecrets},
		{"dnsConfig", old.DNSConfig != nil, old.DNSConfig, next.DNSConfig},
		{"hostAliases", len(old.HostAliases) > 0, old.HostAliases, next.HostAliases},
		{"topologySpreadConstraints", len(old.TopologySpreadConstraints) > 0, old.TopologySpreadConstraints, next.TopologySpreadConstraints},
		{"required node affinity", requiredNodes(old) != nil, requiredNodes(old), requiredNodes(next)},
	} {
		if field.set && !equality.Semantic.DeepEqual(field.was, field.now) {
			lose("setting", []string{field.name}, nil)
		}
	}
	return lines
}

func names[T any](items []T, name func(T) string) (list []string) {
	for _, item := range items {
		list = append(list, name(item))
	}
	return list
}

func containers(pod *corev1.PodSpec) []string {
	return names(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) string { return c.Name })
}

func volumes(pod *corev1.PodSpec) []string {
	return names(pod.Volumes, func(v corev1.Volume) string { return v.Name })
}

func variables(pod *corev1.PodSpec) []string {
	return names(mainContainer(pod).Env, func(v corev1.EnvVar) string { return v.Name })
}

func tolerated(pod *corev1.PodSpec) []string {
	return names(pod.Tolerations, func(t corev1.Toleration) string {
		if t.Key == "" {
			return "every taint"
		}
		return t.Key
	})
}

func requiredNodes(pod *corev1.PodSpec) *corev1.NodeSelector {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return nil
	}
	return pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
