package cri

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// staged is a CRI server that holds a pod still in a state that a real runtime passes through quickly.
type staged struct {
	api.UnimplementedRuntimeServiceServer
	api.UnimplementedImageServiceServer
	sandboxes  []*api.PodSandbox
	containers []*api.ContainerStatus
	noImage    bool
	removed    chan string
	config     string
}

func (*staged) Version(context.Context, *api.VersionRequest) (*api.VersionResponse, error) {
	return &api.VersionResponse{RuntimeName: "staged", RuntimeVersion: "v1"}, nil
}

func (s *staged) Status(context.Context, *api.StatusRequest) (*api.StatusResponse, error) {
	return &api.StatusResponse{Info: map[string]string{"config": s.config}}, nil
}

func (s *staged) ListPodSandbox(_ context.Context, r *api.ListPodSandboxRequest) (*api.ListPodSandboxResponse, error) {
	labels := r.GetFilter().GetLabelSelector()
	if labels != nil && labels[podNamespaceLabel]+"/"+labels[podNameLabel] != "kube-system/web-c1" {
		return &api.ListPodSandboxResponse{}, nil
	}
	return &api.ListPodSandboxResponse{Items: s.sandboxes}, nil
}

func (s *staged) ListContainers(_ context.Context, r *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	list := &api.ListContainersResponse{}
	for _, c := range s.containers {
		if r.GetFilter().GetPodSandboxId() == "new" {
			list.Containers = append(list.Containers, &api.Container{Id: c.GetId(), Metadata: c.GetMetadata(), State: c.GetState()})
		}
	}
	return list, nil
}

func (s *staged) ContainerStatus(_ context.Context, r *api.ContainerStatusRequest) (*api.ContainerStatusResponse, error) {
	i := slices.IndexFunc(s.containers, func(c *api.ContainerStatus) bool { return c.GetId() == r.GetContainerId() })
	if s.containers[i].GetReason() == "collected" {
		return nil, status.Error(codes.NotFound, "gone")
	}
	return &api.ContainerStatusResponse{Status: s.containers[i]}, nil
}

func (s *staged) ImageStatus(context.Context, *api.ImageStatusRequest) (*api.ImageStatusResponse, error) {
	if s.noImage {
		return &api.ImageStatusResponse{}, nil
	}
	return &api.ImageStatusResponse{Image: &api.Image{}}, nil
}

func (*staged) PodSandboxStatus(_ context.Context, r *api.PodSandboxStatusRequest) (*api.PodSandboxStatusResponse, error) {
	options := &api.NamespaceOption{}
	if r.GetPodSandboxId() == "agent" {
		options.Network = api.NamespaceMode_NODE
	}
	return &api.PodSandboxStatusResponse{
		Status: &api.PodSandboxStatus{Linux: &api.LinuxPodSandboxStatus{Namespaces: &api.Namespace{Options: options}}},
	}, nil
}

func (*staged) StopPodSandbox(_ context.Context, r *api.StopPodSandboxRequest) (*api.StopPodSandboxResponse, error) {
	if r.GetPodSandboxId() == "stuck" {
		return nil, status.Error(codes.Unknown, "device busy")
	}
	return &api.StopPodSandboxResponse{}, nil
}

func (s *staged) RemovePodSandbox(_ context.Context, r *api.RemovePodSandboxRequest) (*api.RemovePodSandboxResponse, error) {
	s.removed <- r.GetPodSandboxId()
	return &api.RemovePodSandboxResponse{}, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortRoot keeps a socket's path within the kernel's 108 bytes, which a test's name could exceed.
func shortRoot(t *testing.T) string {
	root, err := os.MkdirTemp("", "cri")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	return root
}

// serve listens at path. With no s it speaks gRPC but not CRI, as Docker's containerd does.
func serve(t *testing.T, path string, s *staged) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	must(t, err)
	server := grpc.NewServer()
	if s != nil {
		api.RegisterRuntimeServiceServer(server, s)
		api.RegisterImageServiceServer(server, s)
	}
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() { server.Stop(); wg.Wait() })
}

func dial(t *testing.T, s *staged) *Runtime {
	root := shortRoot(t)
	serve(t, root+"/cri.sock", s)
	r, err := Dial(t.Context(), root, "unix:///cri.sock")
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func TestDialFindsARuntimeOrNamesTheFix(t *testing.T) {
	root := shortRoot(t)
	fails := func(socket, want string) {
		t.Helper()
		if _, err := Dial(t.Context(), root, socket); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	fails("", "install and start containerd or CRI-O")
	fails("cri.sock", "absolute path")
	must(t, os.WriteFile(root+"/dead.sock", nil, 0o600))
	fails("/dead.sock", "check that it is running")
	serve(t, root+"/run/containerd/containerd.sock", nil)
	fails("", "disabled_plugins")

	serve(t, root+"/run/crio/crio.sock", &staged{})
	r, err := Dial(t.Context(), root, "")
	must(t, err)
	defer r.Close()
	if r.Endpoint() != "unix://"+root+"/run/crio/crio.sock" {
		t.Errorf("chose %s", r.Endpoint())
	}
	if driver := r.CgroupDriver(t.Context()); driver != "" {
		t.Errorf("a runtime that does not say gave the driver %q", driver)
	}
}

func TestContainerd1TellsItsCgroupDriverInItsConfig(t *testing.T) {
	const config = `{"containerd": {"defaultRuntimeName": "runc", "runtimes": {"other": {}, "runc": {"options": %s}}}}`
	drivers := map[string]string{
		fmt.Sprintf(config, "null"):                    "cgroupfs",
		fmt.Sprintf(config, `{"SystemdCgroup": true}`): "systemd", "{}": "",
	}
	for text, want := range drivers {
		if got := dial(t, &staged{config: text}).CgroupDriver(t.Context()); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestPodHealth(t *testing.T) {
	sandbox := func(hash string, state api.PodSandboxState) *api.PodSandbox {
		return &api.PodSandbox{Id: hash, State: state, Annotations: map[string]string{bundle.SpecHashAnnotation: hash}}
	}
	running := func(name string, attempt uint32) *api.ContainerStatus {
		return &api.ContainerStatus{
			Id: name + "-running", Metadata: &api.ContainerMetadata{Name: name, Attempt: attempt}, State: api.ContainerState_CONTAINER_RUNNING,
		}
	}
	exited := func(name string, code int32, reason, log string) *api.ContainerStatus {
		return &api.ContainerStatus{
			Id: name, Metadata: &api.ContainerMetadata{Name: name}, State: api.ContainerState_CONTAINER_EXITED,
			ExitCode: code, Reason: reason, LogPath: log,
		}
	}
	type containers = []*api.ContainerStatus
	ready := []*api.PodSandbox{sandbox("old", api.PodSandboxState_SANDBOX_NOTREADY), sandbox("new", api.PodSandboxState_SANDBOX_READY)}
	log := "T stderr P Error: unknown \nT stdout F hello\n" +
		"T stderr F flag: --nope\n" + strings.Repeat("T stderr F       --flag   does a thing\n", 2000)

	for name, tc := range map[string]struct {
		runtime  *staged
		message  string
		restarts int
	}{
		"running again": {&staged{sandboxes: ready, containers: containers{running("a", 2), exited("a", 1, "", ""), running("b", 0)}}, "", 2},
		"nothing":       {&staged{}, "no sandbox", 0},
		"old version": {&staged{sandboxes: []*api.PodSandbox{sandbox("old", api.PodSandboxState_SANDBOX_READY)}},
			"old version is still running", 0},
		"after a boot": {&staged{sandboxes: []*api.PodSandbox{sandbox("new", api.PodSandboxState_SANDBOX_NOTREADY)}}, "sandbox has stopped", 0},
		"no image": {&staged{sandboxes: ready, noImage: true, containers: containers{exited("init", 0, "", ""), running("a", 0)}},
			"waiting for the image b:1", 0},
		"starting": {&staged{sandboxes: ready, containers: containers{exited("init", 0, "", "")}}, "container a has not started", 0},
		"init fails": {&staged{sandboxes: ready, containers: containers{exited("init", 2, "Error", "")}},
			"container init exited with code 2", 0},
		"out of memory": {&staged{sandboxes: ready, containers: containers{running("a", 0), exited("b", 137, "OOMKilled", "/gone")}},
			"code 137 (OOMKilled)", 0},
		"just removed": {&staged{sandboxes: ready, containers: containers{exited("a", 1, "collected", "")}}, "container a has not started", 0},
		"bad flag": {&staged{sandboxes: ready, containers: containers{exited("a", 1, "Error", "/log")}},
			"exited with code 1: Error: unknown flag: --nope", 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := dial(t, tc.runtime)
			must(t, os.WriteFile(r.root+"/log", []byte(log), 0o600))
			health, err := r.PodHealth(t.Context(), "C1", []*pb.StaticPod{{
				Name: "file", Namespace: "kube-system", PodName: "web", Hash: "new",
				Manifest: []byte("spec: {initContainers: [{name: init}], containers: [{name: a}, {name: b, image: 'b:1'}]}"),
			}})
			must(t, err)
			h := health["file"]
			if h.Healthy != (tc.message == "") || !strings.Contains(h.Message, tc.message) || h.Restarts != tc.restarts {
				t.Errorf("got %+v", h)
			}
			if name == "bad flag" && (len(h.Log) != 10 || !strings.Contains(h.Log[0], "--nope")) {
				t.Errorf("log %q", h.Log)
			}
		})
	}
}

func TestRemovePodsGoesOnAndLeavesTheNetworkAgentForLast(t *testing.T) {
	s := &staged{removed: make(chan string, 3)}
	for _, id := range []string{"agent", "stuck", "web"} {
		s.sandboxes = append(s.sandboxes, &api.PodSandbox{Id: id, Metadata: &api.PodSandboxMetadata{Namespace: "ns", Name: id}})
	}
	if err := dial(t, s).RemovePods(t.Context()); err == nil || !strings.Contains(err.Error(), "ns/stuck") {
		t.Errorf("got %v", err)
	}
	if len(s.removed) != 2 || <-s.removed != "web" || <-s.removed != "agent" {
		t.Error("want web removed, then agent")
	}
}
