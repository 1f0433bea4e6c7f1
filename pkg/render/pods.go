package render

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// The built-in priority classes.
const (
	clusterCritical = "system-cluster-critical"
	nodeCritical    = "system-node-critical"
	// The kubelet ignores the class of a static pod, so such a pod also carries the class's value.
	clusterCriticalPriority int32 = 2_000_000_000
	nodeCriticalPriority    int32 = 2_000_001_000
)

// netBindService must stay in the bounding set of a program that carries it as a file capability, as
// upstream's kube-apiserver and CoreDNS do. Without it the kernel refuses to run them.
const netBindService corev1.Capability = "NET_BIND_SERVICE"

// defaultSeccomp is the least that every pod sets.
func defaultSeccomp() *corev1.PodSecurityContext {
	return &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
}

// runAs is defaultSeccomp for a pod that is not root.
func runAs(user uint32) *corev1.PodSecurityContext {
	context := defaultSeccomp()
	context.RunAsNonRoot = new(true)
	context.RunAsUser = new(int64(user))
	context.RunAsGroup = new(int64(user))
	return context
}

// confined gives a container a read-only root, the listed capabilities and no way to gain more.
func confined(capabilities ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
	}
}

// requests reserves resources. Nothing gets a limit, since use grows with the cluster.
func requests(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(cpu),
		corev1.ResourceMemory: resource.MustParse(memory),
	}}
}

func tcpPort(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}
}

func fieldEnv(name, fieldPath string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: fieldPath}}}
}

// httpGet checks a path. An empty host is the pod's own address.
func httpGet(scheme corev1.URIScheme, host string, port int32, path string) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: scheme, Host: host, Port: intstr.FromInt32(port), Path: path}}
}

// startupProbe asks every second, so that a container counts as started as soon as it has, and
// allows ten minutes, which is enough to load a large database from a slow disk.
func startupProbe(check corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: check, PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 600}
}

// livenessProbe waits out more than a minute of failures, since a restart only adds to an overload.
func livenessProbe(check corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: check, PeriodSeconds: 10, TimeoutSeconds: 10, FailureThreshold: 8}
}

// readinessProbe turns ready within a second, and does not turn back for one slow answer.
func readinessProbe(c *config.Cluster, check corev1.ProbeHandler) *corev1.Probe {
	probe := &corev1.Probe{ProbeHandler: check, PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 5}
	if lacks(c, patientReadiness) {
		probe.TimeoutSeconds = 3
	}
	return probe
}

// mount is a volume and its place in a container.
type mount struct {
	volume corev1.Volume
	corev1.VolumeMount
}

func newMount(name, path string, source corev1.VolumeSource) mount {
	return mount{corev1.Volume{Name: name, VolumeSource: source}, corev1.VolumeMount{Name: name, MountPath: path}}
}

// hostMount shows a host path, writable, at the same path.
func hostMount(name, path string, kind corev1.HostPathType) mount {
	source := &corev1.HostPathVolumeSource{Path: path}
	if kind != corev1.HostPathUnset {
		source.Type = &kind
	}
	return newMount(name, path, corev1.VolumeSource{HostPath: source})
}

func configMapMount(configMap, path string) mount {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	return newMount("config", path, corev1.VolumeSource{ConfigMap: source}).readOnly()
}

// annotationMount shows one of the pod's own annotations as a file in a directory.
func annotationMount(annotation, dir, file string) mount {
	source := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: file, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + annotation + "']"}},
	}}
	return newMount("annotation", dir, corev1.VolumeSource{DownwardAPI: source}).readOnly()
}

func (m mount) readOnly() mount {
	m.ReadOnly = true
	return m
}

func (m mount) at(path string) mount {
	m.MountPath = path
	return m
}

// systemTrust shows the host's CA certificates. Distributions use either directory, and link one into the other.
func systemTrust() []mount {
	return []mount{
		hostMount("ssl-certs", "/etc/ssl/certs", corev1.HostPathDirectoryOrCreate).readOnly(),
		hostMount("system-pki", "/etc/pki", corev1.HostPathDirectoryOrCreate).readOnly(),
	}
}

// xtablesLock makes a pod's iptables take turns with the host's.
func xtablesLock() mount {
	return hostMount("xtables-lock", "/run/xtables.lock", corev1.HostPathFileOrCreate)
}

func kernelModules() mount {
	return hostMount("kernel-modules", "/lib/modules", corev1.HostPathUnset).readOnly()
}

func volumes(mounts ...mount) []corev1.Volume {
	list := make([]corev1.Volume, len(mounts))
	for i, m := range mounts {
		list[i] = m.volume
	}
	return list
}

func volumeMounts(mounts ...mount) []corev1.VolumeMount {
	list := make([]corev1.VolumeMount, len(mounts))
	for i, m := range mounts {
		list[i] = m.VolumeMount
	}
	return list
}
