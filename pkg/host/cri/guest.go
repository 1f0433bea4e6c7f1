package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/logdigest"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	guestLabel         = "eyewall.io/rehearsal"
	containerNameLabel = "io.kubernetes.container.name"
	// guestPoll is short beside the start of any program.
	guestPoll = 50 * time.Millisecond
)

// Guest is a container that runs once in the sandbox of a static pod. The kubelet kills a pod that it does not know
// within two seconds, but leaves alone a container that it does not know in a pod that it does.
type Guest struct {
	// Hosts are pods that run on the node NodeName. The first with a ready sandbox takes the guest.
	NodeName string
	Hosts    []*pb.StaticPod
	// Config needs no labels and no log path.
	Config *runtimeapi.ContainerConfig
	// LogDir is the host directory for its log.
	LogDir string
	// Hide takes the secrets out of a line of that log.
	Hide func(line string) string
}

// GuestExit is how a guest ended.
type GuestExit struct {
	Code int
	// Cause is the line of its log that best says why, and Log the last lines.
	Cause string
	Log   []string
}

// RunGuest starts a guest and waits until it exits or ctx ends. Either way the container stays until RemoveGuests.
func (r *Runtime) RunGuest(ctx context.Context, guest Guest) (GuestExit, error) {
	id, err := r.createGuest(ctx, guest)
	if err != nil {
		return GuestExit{}, err
	}
	if _, err := r.pods.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: id}); err != nil {
		return GuestExit{}, fmt.Errorf("start a container: %w", err)
	}
	for watch.Sleep(ctx, guestPoll) {
		response, err := r.pods.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
		if err != nil {
			return GuestExit{}, fmt.Errorf("inspect a container: %w", err)
		}
		if st := response.GetStatus(); st.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED {
			lines, err := logs.Container(filepath.Join(r.root, st.GetLogPath()), logWindow)
			digest := &logdigest.Digest{}
			for _, line := range lines {
				digest.Add(guest.Hide(line))
			}
			return GuestExit{Code: int(st.GetExitCode()), Cause: digest.Cause(), Log: digest.Last()}, err
		}
	}
	return GuestExit{}, ctx.Err()
}

func (r *Runtime) createGuest(ctx context.Context, guest Guest) (id string, err error) {
	var sandbox *runtimeapi.PodSandbox
	for i := 0; sandbox == nil; i++ {
		if i == len(guest.Hosts) {
			return "", errors.New("no pod that could hold the container is running")
		}
		if sandbox, _, err = r.sandboxOf(ctx, guest.NodeName, guest.Hosts[i]); err != nil {
			return "", fmt.Errorf("list pods: %w", err)
		}
	}
	st, err := r.pods.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.GetId(), Verbose: true})
	if err != nil {
		return "", fmt.Errorf("inspect a pod: %w", err)
	}
	// containerd must be told the pod's cgroup again, and gives it here. CRI-O does neither.
	var info struct {
		Config struct {
			Linux struct {
				CgroupParent string `json:"cgroup_parent"`
			}
		}
	}
	_ = json.Unmarshal([]byte(st.GetInfo()["info"]), &info)
	image, err := r.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: guest.Config.GetImage()})
	if err != nil || image.GetImage() == nil {
		return "", errors.Join(fmt.Errorf("the runtime does not have the image %s", guest.Config.GetImage().GetImage()), err)
	}

	config, pod := proto.CloneOf(guest.Config), sandbox.GetMetadata()
	name := config.GetMetadata().GetName()
	config.Image = &runtimeapi.ImageSpec{Image: image.GetImage().GetId(), UserSpecifiedImage: config.GetImage().GetImage()}
	// The runtime wants the two to agree on the user namespace.
	namespaces := st.GetStatus().GetLinux().GetNamespaces().GetOptions()
	if own := config.GetLinux().GetSecurityContext().GetNamespaceOptions(); own != nil {
		own.UsernsOptions = namespaces.GetUsernsOptions()
	}
	config.LogPath = name + ".log"
	config.Labels = map[string]string{
		guestLabel: "true", containerNameLabel: name,
		podUIDLabel: pod.GetUid(), podNameLabel: pod.GetName(), podNamespaceLabel: pod.GetNamespace(),
	}
	created, err := r.pods.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{
		PodSandboxId: sandbox.GetId(), Config: config,
		SandboxConfig: &runtimeapi.PodSandboxConfig{
			Metadata: pod, LogDirectory: guest.LogDir,
			Linux: &runtimeapi.LinuxPodSandboxConfig{
				CgroupParent:    info.Config.Linux.CgroupParent,
				SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: namespaces},
			},
		},
	})
	if err != nil {
		return "", fmt.Errorf("create a container: %w", err)
	}
	return created.GetContainerId(), nil
}

// RemoveGuests kills and removes every guest, those of an earlier process too.
func (r *Runtime) RemoveGuests(ctx context.Context) error {
	list, err := r.pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{LabelSelector: map[string]string{guestLabel: "true"}},
	})
	for _, c := range list.GetContainers() {
		_, failure := r.pods.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: c.GetId()})
		if status.Code(failure) != codes.NotFound {
			err = errors.Join(err, failure)
		}
	}
	return err
}
