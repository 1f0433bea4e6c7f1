package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Each control plane pod is a user of its own, so that none can read another's keys. The IDs lie
// above those of people and of systemd's dynamic users, and below the subordinate ranges.
const (
	etcdUser uint32 = 74430 + iota
	apiServerUser
	controllerManagerUser
	schedulerUser
)

// extraDir is where a pod sees its extraFiles. On the host it holds a directory for each pod.
const extraDir = bundle.KubernetesDir + "/extra"

// component collects the files, certificates and mounts of one control plane pod.
type component struct {
	name    string
	user    uint32
	cluster *config.Cluster
	extras  config.Extras

	spec   *pb.Spec
	mounts []mount
	// readOnce holds the path and contents of each file that the process does not reload.
	readOnce [][]byte
}

func newComponent(n Node, name string, user uint32, c *config.Cluster, extras config.Extras) *component {
	p := &component{name: name, user: user, cluster: c, extras: extras, spec: &pb.Spec{}}
	if count := n.Restarts[name]; count > 0 {
		p.readOnce = append(p.readOnce, fmt.Append(nil, "restart ", count))
	}
	// The mount is a directory: one of a single file would go on showing the old file after a rename.
	p.mounts = append(p.mounts, p.directory("credentials", p.credentialsDir()).readOnly())
	return p
}

func (p *component) credentialsDir() string { return bundle.PKIDir + "/" + p.name }

// directory gives the pod's user a private host directory.
func (p *component) directory(volume, path string) mount {
	p.spec.Directories = append(p.spec.Directories, &pb.Directory{Path: path, Mode: 0o700, Owner: p.user, Mounted: true})
	return hostMount(volume, path, corev1.HostPathDirectory)
}

// reloadedFile adds a credential that the process watches, and returns its path.
func (p *component) reloadedFile(name string, content []byte) string {
	path := p.credentialsDir() + "/" + name
	p.spec.Files = append(p.spec.Files, &pb.File{Path: path, Content: content, Mode: 0o600, Owner: p.user})
	return path
}

// file adds a credential whose change restarts the pod, and returns its path.
func (p *component) file(name string, content []byte) string {
	path := p.reloadedFile(name, content)
	p.readOnce = append(p.readOnce, []byte(path), content)
	return path
}

// certificate adds a leaf and returns its path. Every pod of the control plane reloads every leaf.
func (p *component) certificate(name string, ca authority, leaf *pb.Certificate) string {
	leaf.Path = p.credentialsDir() + "/" + name
	leaf.Owner, leaf.Component = p.user, p.name
	p.spec.Certificates = append(p.spec.Certificates, ca.sign(p.cluster, leaf))
	return leaf.GetPath()
}

// restartWithKubelet makes a new minor version of the kubelet a change of the pod. That kubelet may
// give a static pod another UID and replace it anyway, with no grace and no gate.
func (p *component) restartWithKubelet(t *Target) {
	p.readOnce = append(p.readOnce, []byte(strconv.Itoa(t.Configs.Kubelet.Minor())))
}

// addExtraFiles counts each of the user's files as read once, since only the user knows better.
func (p *component) addExtraFiles() {
	if len(p.extras.ExtraFiles) == 0 {
		return
	}
	dir := extraDir + "/" + p.name
	p.mounts = append(p.mounts, p.directory("extra-files", dir).at(extraDir).readOnly())
	for _, file := range p.extras.ExtraFiles {
		path, content := dir+"/"+file.Name, []byte(file.Content)
		p.spec.Files = append(p.spec.Files, &pb.File{Path: path, Content: content, Mode: 0o600, Owner: p.user})
		p.readOnce = append(p.readOnce, []byte(path), content)
	}
}

// addExtraVolumes lets a user's volume take the place of one of ours at the same path. A read-only
// volume belongs to someone else, so its owner, mode and label are left alone.
func (p *component) addExtraVolumes() {
	for i, volume := range p.extras.ExtraVolumes {
		extra := hostMount("extra-"+strconv.Itoa(i), volume.HostPath, corev1.HostPathUnset).at(volume.MountPath)
		extra.ReadOnly = volume.ReadOnly
		p.mounts = append(slices.DeleteFunc(p.mounts, func(m mount) bool { return m.MountPath == extra.MountPath }), extra)
		if !volume.ReadOnly {
			p.spec.Directories = append(p.spec.Directories,
				&pb.Directory{Path: volume.HostPath, Mode: 0o700, Owner: p.user, Mounted: true, Foreign: true})
		}
	}
}

// process is what sets one control plane pod apart from the others.
type process struct {
	// flags are the defaults, which the user's extraArgs may replace.
	flags        flags
	capabilities []corev1.Capability
	resources    corev1.ResourceRequirements
	// alive is the kubelet's check. It must not depend on other processes, or one failure would restart them all.
	alive corev1.ProbeHandler
	// healthy is nodelet's check, which gates changes.
	healthy      *pb.Endpoint
	requiresData string
	lifecycle    *corev1.Lifecycle
}

// run completes the component with its static pod.
func (p *component) run(proc process) (*pb.Spec, error) {
	p.addExtraFiles()
	p.addExtraVolumes()
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(p.extras.ExtraEnv)) {
		env = append(env, corev1.EnvVar{Name: name, Value: p.extras.ExtraEnv[name]})
	}
	class, priority := nodeCritical, nodeCriticalPriority
	if lacks(p.cluster, nodeCriticalControlPlane) {
		class, priority = clusterCritical, clusterCriticalPriority
	}
	manifest := &corev1.Pod{
		TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Pod"),
		ObjectMeta: metav1.ObjectMeta{
			Name:      p.name,
			Namespace: metav1.NamespaceSystem,
			// Monitoring charts select the control plane by component and tier.
			Labels: map[string]string{appLabel: p.name, "component": p.name, "tier": "control-plane"},
		},
		Spec: corev1.PodSpec{
			HostNetwork:       true,
			PriorityClassName: class,
			Priority:          &priority,
			SecurityContext:   runAs(p.user),
			Volumes:           volumes(p.mounts...),
			Containers: []corev1.Container{{
				Name:                     p.name,
				Image:                    image(p.cluster, p.name),
				Command:                  append([]string{p.name}, proc.flags.overriddenBy(p.extras.ExtraArgs)...),
				Env:                      env,
				Resources:                proc.resources,
				SecurityContext:          confined(proc.capabilities...),
				StartupProbe:             startupProbe(proc.alive),
				LivenessProbe:            livenessProbe(proc.alive),
				Lifecycle:                proc.lifecycle,
				VolumeMounts:             volumeMounts(p.mounts...),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
	if err := tune(p.extras.Tuning, manifest); err != nil {
		return nil, err
	}
	pod, err := staticPod(p.name, manifest, p.readOnce...)
	if err != nil {
		return nil, err
	}
	pod.Probe, pod.RequiresData = proc.healthy, proc.requiresData
	p.spec.StaticPods = []*pb.StaticPod{pod}
	return p.spec, nil
}
