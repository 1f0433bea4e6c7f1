package kube

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// RewriteObjects has the apiserver store again, unchanged, those of some objects whose resource is wanted. They are given by their
// keys in etcd. One that no API reaches is skipped, and a failure stops none of the others.
func (c *Client) RewriteObjects(ctx context.Context, keys map[schema.GroupKind][]string, wanted func(schema.GroupResource) bool) error {
	var group errgroup.Group
	group.SetLimit(rewriters)
	discovery := c.conn.Discover()
	for kind, itsKeys := range keys {
		resource, err := discovery.AnyVersion(ctx, kind)
		if errors.Is(err, conn.ErrUnknownKind) || err == nil && !wanted(resource.GroupResource()) {
			continue
		}
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		for _, key := range itsKeys {
			group.Go(func() error {
				return c.touch(ctx, resource, resource.Namespace(path.Base(path.Dir(key))), path.Base(key))
			})
		}
	}
	return group.Wait()
}

// touch changes nothing, but the apiserver writes an object that it did not read with its present key.
func (c *Client) touch(ctx context.Context, resource conn.Resource, namespace, name string) error {
	_, err := c.conn.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace).
		Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return nil
	}
	object := fmt.Sprintf("%s %s", resource.GroupResource(), path.Join(namespace, name))
	// The message of a webhook or a policy could quote the object.
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Errorf("%s, whose update Kubernetes refuses with status %d; `kubectl annotate` on it shows why", object, refused.Status().Code)
	}
	return fmt.Errorf("%s: %w", object, err)
}
