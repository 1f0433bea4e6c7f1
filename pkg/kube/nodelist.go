package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// Nodes lists every Node.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	if err := c.conn.Core.Get().Resource("nodes").MaxRetries(0).Do(ctx).Into(&list); err != nil {
		return nil, errors.New(conn.Bounded(err.Error()))
	}
	return list.Items, nil
}
