package kube

import (
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/addons"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// DryRun has the apiserver judge, strictly, the objects that are new or changed in after. It stores nothing.
func (c *Client) DryRun(ctx context.Context, before, after []*pb.Addon) *pb.DryRun {
	if err := c.conn.Ready(ctx); err != nil {
		return &pb.DryRun{Skipped: conn.Bounded(err.Error())}
	}
	return addons.DryRun(ctx, c.conn, before, after)
}
