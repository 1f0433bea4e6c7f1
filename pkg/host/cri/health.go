package cri

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// The labels that the kubelet gives to sandboxes.
const (
	podUIDLabel       = "io.kubernetes.pod.uid"
	podNameLabel      = "io.kubernetes.pod.name"
	podNamespaceLabel = "io.kubernetes.pod.namespace"
)

// Health is the state of one static pod.
type Health struct {
	Healthy bool
	// Message says why it is not healthy.
	Message string
	// Exited is true if the wanted version has a container that has exited.
	Exited bool
	// OutdatedUID is set if only another version of the pod runs: it is the UID of that one.
	OutdatedUID string
	// Restarts counts the restarts of the wanted version's containers.
	Restarts int
	// Log holds the last lines of the container that failed.
	Log []string
	// Container is the ID of the first container of a healthy pod.
	Container string
	// Starting is true while the runtime has yet to start the wanted version. Image is set if it lacks that image.
	Starting bool
	Image    string
}

// manifest is the part of a pod that health depends on.
type manifest struct {
	text []byte
	Spec struct{ InitContainers, Containers []containerSpec }
}

// parse is called at each check, and would be most of its cost if it did not remember.
func (r *Runtime) parse(pod *pb.StaticPod) *manifest {
	if known, ok := r.manifests.Load(pod.GetName()); ok && bytes.Equal(known.(*manifest).text, pod.GetManifest()) {
		return known.(*manifest)
	}
	parsed := &manifest{text: pod.GetManifest()}
	if yaml.Unmarshal(pod.GetManifest(), parsed) != nil {
		parsed.Spec.Containers = nil
	}
	r.manifests.Store(pod.GetName(), parsed)
	return parsed
}

// containerSpec is the part of a manifest's container that health depends on.
type containerSpec struct{ Name, Image string }

// PodHealth reports on each pod, by its Name. A pod is healthy only if a ready sandbox carries its
// hash and all its regular containers run there. An error means that the runtime could not be asked.
func (r *Runtime) PodHealth(ctx context.Context, nodeName string, pods []*pb.StaticPod) (map[string]Health, error) {
	health := make(map[string]Health, len(pods))
	for _, pod := range pods {
		err := r.limit.Do(ctx, healthTimeout, func(ctx context.Context) (err error) {
			health[pod.GetName()], err = r.podHealth(ctx, nodeName, pod)
			return err
		})
		if err != nil {
			return nil, r.explain("inspect "+pod.GetName(), err)
		}
	}
	return health, nil
}

func (r *Runtime) podHealth(ctx context.Context, nodeName string, pod *pb.StaticPod) (Health, error) {
	manifest := r.parse(pod)
	if len(manifest.Spec.Containers) == 0 {
		return Health{Message: "its manifest lists no containers"}, nil
	}
	sandbox, why, err := r.sandboxOf(ctx, nodeName, pod)
	if sandbox == nil {
		return why, err
	}
	latest, err := r.latestContainers(ctx, sandbox.GetId())
	if err != nil {
		return Health{}, err
	}
	restarts := 0
	for _, c := range latest {
		restarts += int(c.GetMetadata().GetAttempt())
	}
	stopped := slices.IndexFunc(manifest.Spec.Containers, func(spec containerSpec) bool {
		return latest[spec.Name].GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING
	})
	if stopped < 0 {
		return Health{Healthy: true, Restarts: restarts, Container: latest[manifest.Spec.Containers[0].Name].GetId()}, nil
	}

	// A container that was never made may be waiting for an init container, which is then the cause.
	culprit := manifest.Spec.Containers[stopped]
	if latest[culprit.Name] == nil {
		for _, spec := range manifest.Spec.InitContainers {
			done, err := r.pastInit(ctx, latest[spec.Name])
			if err != nil {
				return Health{}, err
			}
			if !done {
				culprit = spec
				break
			}
		}
	}
	h, err := r.diagnose(ctx, culprit, latest[culprit.Name])
	h.Restarts = restarts
	return h, err
}

// sandboxOf returns the ready sandbox of the pod's wanted version, or says why there is none.
func (r *Runtime) sandboxOf(ctx context.Context, nodeName string, pod *pb.StaticPod) (*runtimeapi.PodSandbox, Health, error) {
	namespace := pod.GetNamespace()
	if namespace == "" {
		namespace = "default"
	}
	list, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{
		LabelSelector: map[string]string{
			podNamespaceLabel: namespace,
			podNameLabel:      pod.GetPodName() + "-" + strings.ToLower(nodeName),
		},
	}})
	if err != nil {
		return nil, Health{}, err
	}
	var newest, old *runtimeapi.PodSandbox
	var stopped bool
	for _, s := range list.GetItems() {
		wanted := s.GetAnnotations()[bundle.SpecHashAnnotation] == pod.GetHash()
		ready := s.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY
		if stopped = stopped || wanted && !ready; ready && !wanted {
			old = s
		}
		if wanted && ready && s.GetCreatedAt() >= newest.GetCreatedAt() {
			newest = s
		}
	}
	switch {
	case newest != nil:
		return newest, Health{}, nil
	case old != nil:
		return nil, Health{Message: "the old version is still running", OutdatedUID: old.GetMetadata().GetUid()}, nil
	case stopped:
		return nil, Health{Message: "its sandbox has stopped, and the kubelet has not made another yet"}, nil
	default:
		return nil, Health{
			Starting: true,
			Message:  "it has no sandbox yet; if that lasts, the kubelet's log says why",
		}, nil
	}
}

func (r *Runtime) latestContainers(ctx context.Context, sandboxID string) (map[string]*runtimeapi.Container, error) {
	list, err := r.pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{PodSandboxId: sandboxID}})
	latest := map[string]*runtimeapi.Container{}
	for _, c := range list.GetContainers() {
		// Attempts keep their order when the clock is set back.
		if name := c.GetMetadata().GetName(); c.GetMetadata().GetAttempt() >= latest[name].GetMetadata().GetAttempt() {
			latest[name] = c
		}
	}
	return latest, err
}

// pastInit reports whether an init container has succeeded, or runs and so may be a sidecar.
func (r *Runtime) pastInit(ctx context.Context, c *runtimeapi.Container) (bool, error) {
	if c.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
		return c.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING, nil
	}
	st, err := r.statusOf(ctx, c)
	return st.GetExitCode() == 0, err
}

// statusOf returns nil for a container that the kubelet has just removed.
func (r *Runtime) statusOf(ctx context.Context, c *runtimeapi.Container) (*runtimeapi.ContainerStatus, error) {
	response, err := r.pods.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: c.GetId()})
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	return response.GetStatus(), err
}

// diagnose says why a container does not run. c is nil if it was never made.
func (r *Runtime) diagnose(ctx context.Context, spec containerSpec, c *runtimeapi.Container) (Health, error) {
	waiting := Health{Message: fmt.Sprintf("container %s has not started yet", spec.Name), Starting: true}
	if c == nil {
		image, err := r.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: spec.Image}})
		if err == nil && image.GetImage() == nil {
			waiting.Image = spec.Image
			waiting.Message = fmt.Sprintf("waiting for the image %s; if that lasts, check its name and that this host can pull it", spec.Image)
		}
		return waiting, nil
	}
	st, err := r.statusOf(ctx, c)
	if st.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
		return waiting, err
	}
	message := fmt.Sprintf("container %s exited with code %d", spec.Name, st.GetExitCode())
	if reason := st.GetReason(); reason != "" && reason != "Error" && reason != "Completed" {
		message += " (" + reason + ")"
	}
	digest := r.readLog(st.GetLogPath())
	// When a container cannot start, the runtime's message is all there is.
	digest.Add(st.GetMessage())
	if cause := digest.Cause(); cause != "" {
		message += ": " + cause
	}
	return Health{Message: message, Exited: true, Log: digest.Last()}, nil
}
