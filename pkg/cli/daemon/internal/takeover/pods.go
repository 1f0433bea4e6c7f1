package takeover

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// members are the fields of an object that are set.
type members map[string]json.RawMessage

func membersOf(object any, without string) members {
	var set members
	_ = json.Unmarshal(toJSON(object), &set) // It is a struct.
	maps.DeleteFunc(set, func(name string, value json.RawMessage) bool {
		return among(without, name) || among("null {}", string(value))
	})
	return set
}

// takePod carries all of a pod that is no flag, variable, resource or path of the host's. What the file has no field for goes into a patch.
func (t *translator) takePod(program string, pod *corev1.Pod, mounts []corev1.VolumeMount) {
	extras, _ := t.extras(program)
	pod = pod.DeepCopy()
	c := mainContainer(pod, program)

	// The line about all of the control plane covers what is left out here.
	main := membersOf(c, "name image command args env resources volumeMounts ports securityContext readinessProbe livenessProbe startupProbe")
	spec := membersOf(pod.Spec, "containers initContainers volumes hostNetwork priority priorityClassName securityContext restartPolicy")
	if c.ImagePullPolicy == corev1.PullIfNotPresent {
		delete(main, "imagePullPolicy")
	}
	for _, set := range []members{main, spec} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			if among("lifecycle envFrom restartPolicy hostUsers activeDeadlineSeconds terminationGracePeriodSeconds nodeName nodeSelector "+
				"affinity resources", name) {
				delete(set, name)
				t.changef("%s: its pod's %s goes, since Eyewall decides that", program, name)
			}
		}
	}
	for name, probe := range map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "startupProbe": c.StartupProbe} {
		if times := tunedTimes(probe); len(times) > 0 {
			main[name] = toJSON(times)
		}
	}

	helpers := slices.DeleteFunc(slices.Clone(pod.Spec.Containers), func(other corev1.Container) bool { return other.Name == c.Name })
	if volumes := t.takeHelpers(program, pod, mounts, helpers, pod.Spec.InitContainers); len(volumes) > 0 {
		spec["volumes"] = toJSON(volumes)
	}
	if len(mounts) > 0 {
		main["volumeMounts"] = toJSON(mounts)
	}
	containers := eachMembers(helpers)
	if len(main) > 0 {
		main["name"] = toJSON(program)
		containers = slices.Insert(containers, 0, main)
	}
	for name, list := range map[string][]members{"containers": containers, "initContainers": eachMembers(pod.Spec.InitContainers)} {
		if len(list) > 0 {
			spec[name] = toJSON(list)
		}
	}
	if patch := membersOf(members{"metadata": toJSON(t.takeMetadata(program, pod)), "spec": toJSON(spec)}, ""); len(patch) > 0 {
		extras.Patches = []json.RawMessage{toJSON(patch)}
	}
}

func eachMembers(containers []corev1.Container) (list []members) {
	for _, c := range containers {
		list = append(list, membersOf(c, ""))
	}
	return list
}

// takeResources asks for no more than today, since a kubelet evicts workloads to make room for a static pod.
func (t *translator) takeResources(old corev1.ResourceRequirements, ours corev1.ResourceList) config.Resources {
	requests := corev1.ResourceList{}
	for name := range ours {
		requests[name] = resource.Quantity{}
	}
	// A limit stands for a request that is missing.
	maps.Copy(requests, old.Limits)
	maps.Copy(requests, old.Requests)
	maps.DeleteFunc(requests, func(name corev1.ResourceName, amount resource.Quantity) bool { return amount.Equal(ours[name]) })
	if len(requests) > 0 {
		t.keptf("the control plane's requests stay, so that no workload is evicted to make room")
	}
	return config.Resources{Requests: requests, Limits: old.Limits}
}

// tunedTimes returns a probe's times and thresholds, unless they are as kubeadm writes them.
func tunedTimes(p *corev1.Probe) members {
	if p == nil || p.InitialDelaySeconds == 10 && p.TimeoutSeconds == 15 && p.PeriodSeconds == 10 &&
		(p.FailureThreshold == 8 || p.FailureThreshold == 24) {
		return nil
	}
	return membersOf(corev1.Probe{
		InitialDelaySeconds: p.InitialDelaySeconds, TimeoutSeconds: cmp.Or(p.TimeoutSeconds, 1), PeriodSeconds: cmp.Or(p.PeriodSeconds, 10),
		FailureThreshold: cmp.Or(p.FailureThreshold, 3),
	}, "")
}

func (t *translator) takeMetadata(program string, pod *corev1.Pod) members {
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool { return among("component tier k8s-app", key) })
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if among("kubeadm.kubernetes.io/* kubernetes.io/config.* seccomp.security.alpha.kubernetes.io/*", key) {
			delete(pod.Annotations, key)
			t.wiref("%s: its pod loses the annotation %s", program, key)
		}
	}
	return membersOf(map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations}, "")
}

// takeHelpers prepares the pod's other containers for a patch. It returns the volumes that they and mounts need,
// which it renames where ours could have the same name.
func (t *translator) takeHelpers(
	program string, pod *corev1.Pod, mounts []corev1.VolumeMount, lists ...[]corev1.Container,
) []corev1.Volume {
	needed := map[string]string{}
	need := func(mounts []corev1.VolumeMount) {
		for i, m := range mounts {
			if among("credentials data ssl-certs system-pki usr-share ca-certificates extra-*", m.Name) {
				mounts[i].Name = "own-" + m.Name
			}
			needed[m.Name] = mounts[i].Name
		}
	}
	need(mounts)
	for _, list := range lists {
		for i := range list {
			t.takeHelper(program, pod, &list[i])
			need(list[i].VolumeMounts)
		}
	}
	var volumes []corev1.Volume
	for _, volume := range pod.Spec.Volumes {
		if volume.Name = needed[volume.Name]; volume.Name != "" {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

func (t *translator) takeHelper(program string, pod *corev1.Pod, c *corev1.Container) {
	for _, m := range mountsOf(pod, c) {
		if within(m.hostPath, bundle.PKIDir) || within(m.hostPath, bundle.KubernetesDir) && strings.HasSuffix(m.hostPath, ".conf") {
			t.obstaclef("%s: its container %s mounts %s, which is set aside; give that container credentials of its own, "+
				"outside %s, or remove it first", program, c.Name, m.hostPath, bundle.KubernetesDir)
		}
	}
	// Otherwise it would run as the program's user, who can read the program's keys and none of its own files.
	outer := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	s := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	if s.RunAsUser == nil && outer.RunAsUser == nil {
		t.changef("%s: its container %s runs as root, whatever user its image names; runAsUser in the patch changes that", program, c.Name)
	}
	s.RunAsUser, s.RunAsGroup = cmp.Or(s.RunAsUser, outer.RunAsUser, new(int64)), cmp.Or(s.RunAsGroup, outer.RunAsGroup, new(int64))
	s.RunAsNonRoot, c.SecurityContext = new(*s.RunAsUser != 0), s
}
