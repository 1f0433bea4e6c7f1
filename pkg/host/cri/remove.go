package cri

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// removeTimeout allows for killing one pod's containers and for its CNI plugin to undo its network, on a slow host.
const removeTimeout = 5 * time.Minute

// RemovePods stops and removes every pod, going on past those that fail. Call it after the kubelet
// has stopped, and while the CNI configuration is still there to undo the pods' networks.
func (r *Runtime) RemovePods(ctx context.Context) error {
	listCtx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	list, err := r.pods.ListPodSandbox(listCtx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return r.explain("list pods", err)
	}
	// Pods on the host's network go last: the others' CNI plugin may need its agent, or the apiserver.
	var first, last []*runtimeapi.PodSandbox
	for _, s := range list.GetItems() {
		if r.onHostNetwork(listCtx, s.GetId()) {
			last = append(last, s)
		} else {
			first = append(first, s)
		}
	}
	var failures []error
	for _, s := range append(first, last...) {
		if err := r.removePod(ctx, s.GetId()); err != nil && status.Code(err) != codes.NotFound {
			failures = append(failures, fmt.Errorf("remove pod %s/%s: %w", s.GetMetadata().GetNamespace(), s.GetMetadata().GetName(), err))
		}
	}
	return errors.Join(failures...)
}

func (r *Runtime) onHostNetwork(ctx context.Context, id string) bool {
	st, err := r.pods.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id})
	return err == nil && st.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE
}

func (r *Runtime) removePod(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	if _, err := r.pods.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id}); err != nil {
		return err
	}
	_, err := r.pods.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id})
	return err
}
