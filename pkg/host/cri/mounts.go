package cri

import (
	"context"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// HostMounts returns the host paths that running containers mount, but for those of the pods that skip picks.
func (r *Runtime) HostMounts(ctx context.Context, skip func(namespace, pod string) bool) (paths []string, err error) {
	running, err := r.Running(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for _, c := range running {
		if skip(c.Namespace, c.Pod) {
			continue
		}
		st, err := r.statusOf(ctx, &runtimeapi.Container{Id: c.ID})
		if err != nil {
			return nil, r.explain("inspect a container", err)
		}
		for _, mount := range st.GetMounts() {
			paths = append(paths, mount.GetHostPath())
		}
	}
	return paths, nil
}
