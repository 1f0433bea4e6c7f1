package takeover

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

const (
	// perHostFlags differ between controllers by their nature.
	perHostFlags = "advertise-address etcd-servers name initial-* listen-* advertise-client-urls"
	// foundingSettings are those that the controllers must agree on before one of them can speak for all.
	foundingSettings = "--service-cluster-ip-range --cluster-cidr --node-cidr-mask-size* --encryption-provider-config " +
		"--service-account-issuer --service-account-key-file --service-account-signing-* --client-ca-file --etcd-cafile " +
		"--requestheader-client-ca-file --cluster-signing-cert-file"
)

// compareControllers names all in which a controller's pods differ from this host's manifests, from which the file is made.
func (t *translator) compareControllers() {
	for _, program := range programs() {
		manifest := t.f.Programs[program]
		if manifest == nil {
			continue
		}
		own := settingsOf(t.self, program, manifest)
		for _, h := range where(t.controllers, func(h *Host) bool { return h.StaticPods[program] != nil }) {
			names := differing(own, settingsOf(h, program, h.StaticPods[program]))
			switch list := strings.Join(names, ", "); {
			case len(names) == 0:
			case h == t.self:
				t.obstaclef("%s does not run as %s says, in %s; wait until the kubelet has restarted it, or restart the kubelet",
					program, bundle.ManifestPath(program), list)
			case slices.ContainsFunc(names, func(name string) bool { return among(foundingSettings, name) }):
				t.obstaclef("%s on %s differs from that on %s in %s, and controllers must agree on keys and ranges; make them alike first",
					program, h.name(), t.self.name(), list)
			default:
				t.differf("%s on %s: %s will be as on %s", program, h.name(), list, t.self.name())
			}
			if h != t.self {
				t.checkProgram(" on "+h.name(), program, h.StaticPods[program])
			}
		}
	}
	if len(t.controllers) > 1 {
		unread := "the contents of other controllers' files cannot be read from here; `ctl adopt --plan` names those that differ"
		if t.tool.etcdIsUnit {
			unread += ". Every member of etcd gets this host's settings"
		}
		t.differf("%s", unread)
	}
}

// settingsOf spells out a pod, by the names that a plan may show. A manifest and its mirror pod give the same.
func settingsOf(h *Host, program string, pod *corev1.Pod) map[string]string {
	c, settings := mainContainer(pod, program), map[string]string{}
	for _, arg := range h.flagsOf(c) {
		if arg.name == "bind-address" && h.has(arg.value) {
			arg.value = "its own"
		}
		if !among(perHostFlags, arg.name) {
			settings["--"+arg.name] += arg.value + "\n"
		}
	}
	for _, env := range c.Env {
		settings["the variable "+env.Name] = "=" + env.Value
	}
	for _, m := range mountsOf(pod, c) {
		// kubeadm mounts those of these that a host has.
		if !among(trustDirs, m.MountPath) {
			settings["the volume "+m.MountPath] = string(toJSON([]any{m.hostPath, m.ReadOnly}))
		}
	}
	for _, other := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if other.Name != c.Name {
			settings["the container "+other.Name] = string(toJSON([]any{other.Image, other.Command, other.Args}))
		}
	}
	for _, own := range []map[string]string{pod.Labels, pod.Annotations} {
		for key, value := range own {
			if !among("kubeadm.kubernetes.io/* kubernetes.io/config.* seccomp.security.alpha.kubernetes.io/* topology.kubernetes.io/*", key) {
				settings["the label or annotation "+key] += "=" + value
			}
		}
	}
	// The API takes a limit for a request that is missing.
	requests := corev1.ResourceList{}
	maps.Copy(requests, c.Resources.Limits)
	maps.Copy(requests, c.Resources.Requests)
	settings["resources"] = string(toJSON(corev1.ResourceRequirements{Requests: requests, Limits: c.Resources.Limits}))
	settings["probes"] = string(toJSON([]members{tunedTimes(c.LivenessProbe), tunedTimes(c.StartupProbe)}))
	settings["hostAliases"] = string(toJSON(pod.Spec.HostAliases))
	settings["the image"] = c.Image
	return settings
}

// differing returns the keys whose values differ, in order.
func differing(a, b map[string]string) []string {
	names := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(names, func(name string) bool { return a[name] == b[name] }))))
}
