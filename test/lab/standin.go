package lab

import (
	"context"
	"fmt"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// StandIn builds the image that a lab would load under a reference, for a test that serves it from a registry. The machine's
// programs at the paths in extra are added in /usr/sbin. The tag of a Kubernetes image is its version.
func StandIn(ctx context.Context, reference string, extra ...string) (v1.Image, error) {
	system, err := ensureSystem(ctx)
	if err != nil {
		return nil, err
	}
	image, err := recipe(ctx, reference, "", system)
	if err != nil {
		return nil, fmt.Errorf("plan image %s: %w", reference, err)
	}
	for _, path := range extra {
		image.files["/usr/sbin/"+filepath.Base(path)] = path
	}
	return image.build(ctx)
}
