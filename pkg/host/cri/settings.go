package cri

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
)

// settingsTimeout lets a slow board start a second containerd, to print its config.
const settingsTimeout = 2 * time.Minute

// Socket returns the path of the runtime's socket.
func (r *Runtime) Socket() string { return strings.TrimPrefix(r.endpoint, "unix://") }

// Settings returns how the runtime is set up. It fails only if the runtime does not answer.
func (r *Runtime) Settings(ctx context.Context) (runtimeconf.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, settingsTimeout)
	defer cancel()
	version, err := r.Version(ctx)
	if err != nil {
		return runtimeconf.Settings{}, err
	}
	name, release, _ := strings.Cut(version, " ")
	var config json.RawMessage
	r.info(ctx, "config", &config)
	return runtimeconf.Read(ctx, r.Socket(), name, release, config), nil
}

// HasImage reports whether the host has an image.
func (r *Runtime) HasImage(ctx context.Context, reference string) (bool, error) {
	present, err := r.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: reference}})
	if err != nil {
		return false, r.explain("look for the image "+reference, err)
	}
	return present.GetImage() != nil, nil
}

// Pull pulls an image even if the host has it. auth may be nil. The error is in the runtime's own words.
func (r *Runtime) Pull(ctx context.Context, reference string, auth *runtimeapi.AuthConfig) error {
	request := &runtimeapi.PullImageRequest{Image: &runtimeapi.ImageSpec{Image: reference}, Auth: auth}
	if _, err := r.images.PullImage(ctx, request); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}
