package cri

import (
	"context"
	"fmt"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// EnsureImage pulls an image unless the host has it. The runtime's own registry settings apply.
func (r *Runtime) EnsureImage(ctx context.Context, reference string) error {
	image := &runtimeapi.ImageSpec{Image: reference}
	query, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if present, err := r.images.ImageStatus(query, &runtimeapi.ImageStatusRequest{Image: image}); err != nil {
		return r.explain("look for the image "+reference, err)
	} else if present.GetImage() != nil {
		return nil
	}
	if _, err := r.images.PullImage(ctx, &runtimeapi.PullImageRequest{Image: image}); err != nil {
		return fmt.Errorf("cannot pull the image %s; check its name and that this host reaches its registry: %s",
			reference, status.Convert(err).Message())
	}
	return nil
}
