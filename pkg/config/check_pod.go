package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// checkPod holds the kubelet's rules that people run into. The whole set lives in k8s.io/kubernetes,
// which is not meant to be imported.
func (r *report) checkPod(pod *corev1.Pod) {
	r.checkPodMetadata(pod)
	spec := &pod.Spec
	r.refuseReference("spec.serviceAccountName", spec.ServiceAccountName != "")
	r.refuseReference("spec.serviceAccount", spec.DeprecatedServiceAccount != "")
	r.refuseReference("spec.imagePullSecrets", len(spec.ImagePullSecrets) > 0)
	r.refuseReference("spec.resourceClaims", len(spec.ResourceClaims) > 0)
	if len(spec.EphemeralContainers) > 0 {
		r.errorf("spec.ephemeralContainers", "cannot be set when a pod is created; remove it")
	}
	r.checkOptional("spec.restartPolicy", string(spec.RestartPolicy), "Always", "OnFailure", "Never")
	r.checkOptional("spec.dnsPolicy", string(spec.DNSPolicy), "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None")
	if spec.DNSPolicy == corev1.DNSNone && (spec.DNSConfig == nil || len(spec.DNSConfig.Nameservers) == 0) {
		r.errorf("spec.dnsPolicy", "None needs a name server; add dnsConfig.nameservers")
	}
	if len(spec.Containers) == 0 {
		r.errorf("spec.containers", "is required; give at least one container")
	}
	scope := podScope{
		hostNetwork: spec.HostNetwork, volumes: map[string]string{}, containers: map[string]string{}, hostPorts: map[string]string{},
	}
	for i := range spec.Volumes {
		path := document.Item("spec.volumes", i)
		r.checkName(path+".name", spec.Volumes[i].Name, scope.volumes)
		r.checkPodVolume(path, &spec.Volumes[i].VolumeSource)
	}
	for i := range spec.Containers {
		r.checkContainer(document.Item("spec.containers", i), &spec.Containers[i], scope)
	}
	for i := range spec.InitContainers {
		c, path := &spec.InitContainers[i], document.Item("spec.initContainers", i)
		scope.hostPorts = map[string]string{} // Init containers run one at a time.
		r.checkContainer(path, c, scope)
		if c.RestartPolicy == nil && (c.Lifecycle != nil || cmp.Or(c.LivenessProbe, c.ReadinessProbe, c.StartupProbe) != nil) {
			r.errorf(path, "an init container cannot have probes or lifecycle hooks; remove them, or set restartPolicy: Always")
		}
	}
}

// podScope is what the containers of one pod share. Each map leads from a name to the path that took it.
type podScope struct {
	hostNetwork                    bool
	volumes, containers, hostPorts map[string]string
}

func (r *report) checkPodMetadata(pod *corev1.Pod) {
	switch {
	case pod.Name == "":
		r.errorf("metadata.name", "is required; give the pod a name")
	case len(validation.IsDNS1123Subdomain(pod.Name)) > 0:
		r.errorf("metadata.name", `%s is not a valid name; use lower-case letters, digits, "-" and "."`, shown(pod.Name))
	case isControlPlanePod(pod.Name):
		r.errorf("metadata.name", "%s is the name of a control plane pod; choose another", shown(pod.Name))
	}
	if pod.Namespace != "" {
		r.checkName("metadata.namespace", pod.Namespace, map[string]string{})
	}
	if pod.UID != "" {
		r.errorf("metadata.uid", "would hide every later change from the kubelet; remove it")
	}
	for key, value := range pod.Labels {
		r.checkLabelKey(document.Child("metadata.labels", key), key)
		r.checkLabelValue(document.Child("metadata.labels", key), value)
	}
	for key := range pod.Annotations {
		r.checkLabelKey(document.Child("metadata.annotations", key), strings.ToLower(key))
	}
}

func (r *report) refuseReference(path string, present bool) {
	if present {
		r.errorf(path,
			"refers to an API object, which a static pod cannot; use a hostPath volume or a literal value, or make the pod a DaemonSet in addons")
	}
}

func (r *report) checkOptional(path, value string, choices ...string) {
	if value != "" {
		r.checkChoice(path, value, choices...)
	}
}

// setFields returns the JSON names of the pointers that are set in a struct of alternatives.
func setFields(alternatives any) []string {
	var names []string
	for f, value := range reflect.ValueOf(alternatives).Elem().Fields() {
		if value.Kind() == reflect.Pointer && !value.IsNil() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

func (r *report) checkPodVolume(path string, v *corev1.VolumeSource) {
	kinds := setFields(v)
	if len(kinds) > 1 {
		r.errorf(path, "has several sources (%s); keep one", strings.Join(kinds, ", "))
	}
	for _, kind := range kinds {
		fromAPI := []string{"configMap", "secret", "persistentVolumeClaim", "ephemeral", "csi", "azureFile", "glusterfs"}
		r.refuseReference(path+"."+kind, slices.Contains(fromAPI, kind))
	}
	r.refuseReference(path+".iscsi.secretRef", v.ISCSI != nil && v.ISCSI.SecretRef != nil)
	r.refuseReference(path+".flexVolume.secretRef", v.FlexVolume != nil && v.FlexVolume.SecretRef != nil)
	if v.Projected != nil {
		for i := range v.Projected.Sources {
			for _, kind := range setFields(&v.Projected.Sources[i]) {
				r.refuseReference(document.Item(path+".projected.sources", i)+"."+kind, kind != "downwardAPI")
			}
		}
	}
	if host := v.HostPath; host != nil {
		if !strings.HasPrefix(host.Path, "/") || slices.Contains(strings.Split(host.Path, "/"), "..") {
			r.errorf(path+".hostPath.path", `must be an absolute path; start it with "/", and leave out ".."`)
		}
		if host.Type != nil {
			r.checkOptional(path+".hostPath.type", string(*host.Type),
				"DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
		}
	}
}

func (r *report) checkContainer(path string, c *corev1.Container, scope podScope) {
	r.checkName(path+".name", c.Name, scope.containers)
	if c.Image == "" {
		r.errorf(path+".image", "is required; name the container's image")
	} else {
		r.checkImage(path+".image", c.Image)
	}
	r.checkOptional(path+".imagePullPolicy", string(c.ImagePullPolicy), "Always", "IfNotPresent", "Never")
	r.checkOptional(path+".terminationMessagePolicy", string(c.TerminationMessagePolicy), "File", "FallbackToLogsOnError")
	r.checkContainerPorts(path+".ports", c.Ports, scope)
	r.checkMounts(path+".volumeMounts", c.VolumeMounts, scope)
	r.checkEnv(path, c)
	r.checkProbe(path+".livenessProbe", c.LivenessProbe)
	r.checkProbe(path+".readinessProbe", c.ReadinessProbe)
	r.checkProbe(path+".startupProbe", c.StartupProbe)
	for name, request := range c.Resources.Requests {
		at := document.Child(path+".resources.requests", string(name))
		if request.Sign() < 0 {
			r.errorf(at, "is negative; use zero or more")
		}
		if limit, ok := c.Resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			r.errorf(at, "%s is above its limit of %s; lower it, or raise the limit", &request, &limit)
		}
	}
	s := c.SecurityContext
	if s != nil && s.Privileged != nil && *s.Privileged && s.AllowPrivilegeEscalation != nil && !*s.AllowPrivilegeEscalation {
		r.errorf(path+".securityContext.allowPrivilegeEscalation", "cannot be false in a privileged container; remove one of the two")
	}
}

func (r *report) checkContainerPorts(list string, ports []corev1.ContainerPort, scope podScope) {
	names := map[string]string{}
	for i, port := range ports {
		path := document.Item(list, i)
		r.checkPort(path+".containerPort", int(port.ContainerPort))
		r.checkOptional(path+".protocol", string(port.Protocol), "TCP", "UDP", "SCTP")
		if port.Name != "" {
			r.checkPortName(path+".name", port.Name)
			r.checkUnique(path+".name", port.Name, names)
		}
		hostPort := port.HostPort
		if hostPort != 0 {
			r.checkPort(path+".hostPort", int(hostPort))
		}
		if scope.hostNetwork {
			if hostPort = cmp.Or(hostPort, port.ContainerPort); hostPort != port.ContainerPort {
				r.errorf(path+".hostPort", "must equal containerPort on the host's network; remove it")
			}
		}
		if hostPort != 0 {
			r.checkUnique(path+".hostPort",
				fmt.Sprintf("%s:%d/%s", port.HostIP, hostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP)), scope.hostPorts)
		}
	}
}

func (r *report) checkPortName(path, name string) {
	if len(validation.IsValidPortName(name)) > 0 {
		r.errorf(path,
			`%s is not a port's name; use up to 15 lower-case letters, digits and "-", or a number without quotes where one is allowed`, shown(name))
	}
}

func (r *report) checkMounts(list string, mounts []corev1.VolumeMount, scope podScope) {
	taken := map[string]string{}
	for i, mount := range mounts {
		path := document.Item(list, i)
		if _, ok := scope.volumes[mount.Name]; !ok && r.readable("spec.volumes") {
			r.errorf(path+".name", "%s is not in spec.volumes; add the volume, or correct the name", shown(mount.Name))
		}
		if mount.MountPath == "" {
			r.errorf(path+".mountPath", "is required; say where the volume appears in the container")
		} else {
			r.checkUnique(path+".mountPath", mount.MountPath, taken)
		}
		if strings.HasPrefix(mount.SubPath, "/") || slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			r.errorf(path+".subPath", `must stay inside the volume; write a relative path without ".."`)
		}
	}
}

func (r *report) checkEnv(container string, c *corev1.Container) {
	r.refuseReference(container+".envFrom", len(c.EnvFrom) > 0)
	for i, env := range c.Env {
		path := document.Item(container+".env", i)
		if len(validation.IsRelaxedEnvVarName(env.Name)) > 0 {
			r.errorf(path+".name", `is not a variable's name; use printable ASCII without "="`)
		}
		from := env.ValueFrom
		if from == nil {
			continue
		}
		r.refuseReference(path+".valueFrom", from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil)
		if env.Value != "" || len(setFields(from)) != 1 {
			r.errorf(path, "needs exactly one source; give value, or one field of valueFrom")
		}
	}
}

func (r *report) checkProbe(path string, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	if len(setFields(&probe.ProbeHandler)) != 1 {
		r.errorf(path, "needs exactly one handler; give one of exec, httpGet, tcpSocket and grpc")
	}
	check := func(at string, port intstr.IntOrString) {
		if port.Type == intstr.String {
			r.checkPortName(at, port.StrVal)
		} else {
			r.checkPort(at, port.IntValue())
		}
	}
	if probe.HTTPGet != nil {
		check(path+".httpGet.port", probe.HTTPGet.Port)
		r.checkOptional(path+".httpGet.scheme", string(probe.HTTPGet.Scheme), "HTTP", "HTTPS")
	}
	if probe.TCPSocket != nil {
		check(path+".tcpSocket.port", probe.TCPSocket.Port)
	}
}
