package rehearsal

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// firstToBeKilled makes a host that runs out of memory lose the rehearsal, and nothing else.
const firstToBeKilled = 1000

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func parse(static *pb.StaticPod) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	if yaml.Unmarshal(static.GetManifest(), pod) != nil || len(pod.Spec.Containers) == 0 {
		return nil, errors.New("its manifest is not that of a pod")
	}
	return pod, nil
}

// hosts returns the running pods that can take a guest, the one that matters least first. A guest counts against
// its host's limits, so a pod that has any is left out.
func hosts(running Bundle) (pods []*pb.StaticPod) {
	for _, name := range []string{bundle.Scheduler, bundle.ControllerManager, bundle.APIServer, bundle.Etcd} {
		pod, err := parse(running.pod(name))
		if err == nil && pod.Spec.HostNetwork && pod.Spec.Resources == nil &&
			slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Resources.Limits) == 0 }) {
			pods = append(pods, running.pod(name))
		}
	}
	return pods
}

// program returns the container that runs a pod's program. A patch may have put others before it.
func program(pod *corev1.Pod, name string) corev1.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	return pod.Spec.Containers[max(i, 0)]
}

// containerOf does what the kubelet would do with a pod's program, but for its mounts, or says why it cannot.
func containerOf(pod *corev1.Pod, name string) (*runtimeapi.ContainerConfig, error) {
	c := program(pod, name)
	switch {
	case len(c.Command) == 0 || path.Base(c.Command[0]) != name:
		return nil, errors.New("a patch has given it another program")
	case len(pod.Spec.InitContainers) > 0:
		return nil, errors.New("it has init containers")
	case pod.Spec.RuntimeClassName != nil:
		return nil, errors.New("it has a runtime class")
	case len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil }):
		return nil, errors.New("it has a variable that the kubelet fills in")
	}
	security, err := securityOf(pod.Spec.SecurityContext, c.SecurityContext)
	if err != nil {
		return nil, err
	}
	config := &runtimeapi.ContainerConfig{
		Metadata: &runtimeapi.ContainerMetadata{Name: name}, Image: &runtimeapi.ImageSpec{Image: c.Image}, WorkingDir: c.WorkingDir,
		Linux: &runtimeapi.LinuxContainerConfig{
			SecurityContext: security, Resources: &runtimeapi.LinuxContainerResources{OomScoreAdj: firstToBeKilled},
		},
	}
	vars := variables{values: map[string]string{}}
	for _, v := range c.Env {
		vars.values[v.Name] = vars.expand(v.Value)
		config.Envs = append(config.Envs, &runtimeapi.KeyValue{Key: v.Name, Value: []byte(vars.values[v.Name])})
	}
	for _, arg := range slices.Concat(c.Command, c.Args) {
		config.Command = append(config.Command, vars.expand(arg))
	}
	if vars.unknown {
		return nil, errors.New("it refers to a variable that only the kubelet may know")
	}
	return config, nil
}

// variables expands $(NAME) and $$ as the kubelet does.
type variables struct {
	values map[string]string
	// unknown is set once a name may have been one of those that the kubelet adds for Services.
	unknown bool
}

func (v *variables) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		name := found[2 : len(found)-1]
		if value, known := v.values[name]; known {
			return value
		}
		v.unknown = v.unknown || strings.HasSuffix(name, "_SERVICE_HOST") || strings.Contains(name, "_PORT")
		return found
	})
}

func securityOf(ofPod *corev1.PodSecurityContext, own *corev1.SecurityContext) (*runtimeapi.LinuxContainerSecurityContext, error) {
	pod, c := ptr.Deref(ofPod, corev1.PodSecurityContext{}), ptr.Deref(own, corev1.SecurityContext{})
	seccomp := cmp.Or(c.SeccompProfile, pod.SeccompProfile, &corev1.SeccompProfile{}).Type
	if ptr.Deref(c.Privileged, false) || seccomp == corev1.SeccompProfileTypeLocalhost ||
		cmp.Or(c.SELinuxOptions, pod.SELinuxOptions) != nil || cmp.Or(c.AppArmorProfile, pod.AppArmorProfile) != nil {
		return nil, errors.New("it is privileged, or has a security profile of its own")
	}
	security := &runtimeapi.LinuxContainerSecurityContext{
		NamespaceOptions: &runtimeapi.NamespaceOption{Network: runtimeapi.NamespaceMode_NODE, Pid: runtimeapi.NamespaceMode_CONTAINER},
		ReadonlyRootfs:   ptr.Deref(c.ReadOnlyRootFilesystem, false), NoNewPrivs: !ptr.Deref(c.AllowPrivilegeEscalation, true),
		Seccomp:      &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault},
		Capabilities: &runtimeapi.Capability{}, SupplementalGroups: slices.Clone(pod.SupplementalGroups),
	}
	if seccomp != corev1.SeccompProfileTypeRuntimeDefault {
		security.Seccomp.ProfileType = runtimeapi.SecurityProfile_Unconfined
	}
	if user := cmp.Or(c.RunAsUser, pod.RunAsUser); user != nil {
		security.RunAsUser = &runtimeapi.Int64Value{Value: *user}
	}
	if group := cmp.Or(c.RunAsGroup, pod.RunAsGroup); group != nil {
		security.RunAsGroup = &runtimeapi.Int64Value{Value: *group}
	}
	if pod.FSGroup != nil {
		security.SupplementalGroups = append(security.SupplementalGroups, *pod.FSGroup)
	}
	capabilities := ptr.Deref(c.Capabilities, corev1.Capabilities{})
	for _, name := range capabilities.Add {
		security.Capabilities.AddCapabilities = append(security.Capabilities.AddCapabilities, string(name))
	}
	for _, name := range capabilities.Drop {
		security.Capabilities.DropCapabilities = append(security.Capabilities.DropCapabilities, string(name))
	}
	return security, nil
}
