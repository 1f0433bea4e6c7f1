package cri

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// graceAnnotation is where the kubelet records a pod's terminationGracePeriodSeconds.
	graceAnnotation = "io.kubernetes.pod.terminationGracePeriod"
	// stopSlack is the runtime's time to list containers, or to kill one. A shutdown must not wait for a runtime that hangs.
	stopSlack = 15 * time.Second
	// strandedGrace is the most that a pod gets once its address leads nowhere. The host has no kubelet meanwhile.
	strandedGrace = 30 * time.Second
)

// Container is a running container of a pod.
type Container struct {
	ID, Namespace, Pod string
	// Grace is how long it may take to stop.
	Grace time.Duration
}

// Running lists the containers that run, each with the grace that its pod asks for.
func (r *Runtime) Running(ctx context.Context) ([]Container, error) { return r.running(ctx, nil) }

func (r *Runtime) running(ctx context.Context, labels map[string]string) ([]Container, error) {
	ctx, cancel := context.WithTimeout(ctx, stopSlack)
	defer cancel()
	list, err := r.pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{
			LabelSelector: labels, State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		},
	})
	if err != nil {
		return nil, fmt.Errorf("list the containers of the runtime at %s: %w", r.endpoint, err)
	}
	var running []Container
	for _, c := range list.GetContainers() {
		seconds, err := strconv.ParseUint(c.GetAnnotations()[graceAnnotation], 10, 32)
		if err != nil {
			seconds = 30 // The default of Kubernetes.
		}
		running = append(running, Container{
			ID: c.GetId(), Namespace: c.GetLabels()[podNamespaceLabel], Pod: c.GetLabels()[podNameLabel],
			Grace: time.Duration(seconds) * time.Second,
		})
	}
	return running, nil
}

// Stop signals the containers all at once, and kills each that outlasts its grace. A kubelet would start them again.
func (r *Runtime) Stop(ctx context.Context, containers []Container) error {
	failures := make([]error, len(containers))
	var wg sync.WaitGroup
	for i, c := range containers {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, c.Grace+stopSlack)
			defer cancel()
			_, err := r.pods.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: c.ID, Timeout: int64(c.Grace / time.Second)})
			if err != nil && status.Code(err) != codes.NotFound {
				failures[i] = fmt.Errorf("stop a container of pod %s/%s: %w", c.Namespace, c.Pod, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

// StopPod gives a pod's containers their grace, and then stops its sandboxes. A kubelet that wants the pod would start it again.
func (r *Runtime) StopPod(ctx context.Context, uid string) error {
	return r.stopPod(ctx, uid, math.MaxInt64)
}

func (r *Runtime) stopPod(ctx context.Context, uid string, maxGrace time.Duration) error {
	containers, err := r.running(ctx, map[string]string{podUIDLabel: uid})
	for i := range containers {
		containers[i].Grace = min(containers[i].Grace, maxGrace)
	}
	if err = errors.Join(err, r.Stop(ctx, containers)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	list, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{
		Filter: &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{podUIDLabel: uid}},
	})
	for _, sandbox := range list.GetItems() {
		_, stopErr := r.pods.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandbox.GetId()})
		err = errors.Join(err, stopErr)
	}
	return err
}

// StopPodNetwork stops every pod that has an address of its own, and then the network's agent, which their CNI
// plugin may need. No kubelet may be running. The next one starts them all again, in new sandboxes.
func (r *Runtime) StopPodNetwork(ctx context.Context, isAgent func(namespace, pod string) bool) error {
	listCtx, cancel := context.WithTimeout(ctx, stopSlack)
	defer cancel()
	list, err := r.pods.ListPodSandbox(listCtx, &runtimeapi.ListPodSandboxRequest{
		Filter: &runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}},
	})
	if err != nil {
		return r.explain("list pods", err)
	}
	var pods, agents []string
	for _, s := range list.GetItems() {
		// Unlike in a reset, a pod that cannot be looked at must not be taken for one to stop: it may be etcd.
		st, err := r.pods.PodSandboxStatus(listCtx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: s.GetId()})
		switch pod := s.GetMetadata(); {
		case err != nil:
			return r.explain("inspect a pod", err)
		case st.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() != runtimeapi.NamespaceMode_NODE:
			pods = append(pods, pod.GetUid())
		case isAgent(pod.GetNamespace(), pod.GetName()):
			agents = append(agents, pod.GetUid())
		}
	}
	if err := r.stopPods(ctx, pods); err != nil {
		return err
	}
	return r.stopPods(ctx, agents)
}

func (r *Runtime) stopPods(ctx context.Context, uids []string) error {
	failures := make([]error, len(uids))
	var wg sync.WaitGroup
	for i, uid := range uids {
		wg.Go(func() { failures[i] = r.stopPod(ctx, uid, strandedGrace) })
	}
	wg.Wait()
	return errors.Join(failures...)
}
