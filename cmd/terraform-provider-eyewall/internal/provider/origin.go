package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const originKey = "origin"

// origin is the oldest revision that a cluster keeps. It tells clusters apart, even those of one name, and unlike a key, it outlives
// rotations and restores. The zero value fits any cluster.
type origin struct {
	Revision uint32    `json:"revision"`
	Time     time.Time `json:"time"`
}

func byNumber(a, b *pb.Revision) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) }

func originOf(history []*pb.Revision) origin {
	if len(history) == 0 {
		return origin{}
	}
	oldest := slices.MinFunc(history, byNumber)
	return origin{oldest.GetNumber(), oldest.GetCreateTime().AsTime()}
}

func storedOrigin(ctx context.Context, private privateState) (o origin) {
	data, _ := private.GetKey(ctx, originKey)
	_ = json.Unmarshal(data, &o) // An import has none yet.
	return o
}

func (o origin) keep(ctx context.Context, private privateState) diag.Diagnostics {
	data, _ := json.Marshal(o) // A number and a valid time always encode.
	return private.SetKey(ctx, originKey, data)
}

// check fails for the history of another cluster, which the error describes with which.
func (o origin) check(history []*pb.Revision, which string) error {
	// A cluster that has only later revisions may have dropped this one.
	same := func(r *pb.Revision) bool {
		return r.GetNumber() == o.Revision && r.GetCreateTime().AsTime().Equal(o.Time)
	}
	if o.Revision == 0 || originOf(history).Revision > o.Revision || slices.ContainsFunc(history, same) {
		return nil
	}
	return fmt.Errorf("the credentials are those of another cluster %s; give the right ones, or if the cluster "+
		"was built anew, forget the old one with `tofu state rm`", which)
}

// useOwn is use for a resource that belongs to one cluster. Another would not have it, and it would be taken for gone.
func (p *settings) useOwn(ctx context.Context, conn connection, private privateState, work func(*client.Client) error) error {
	return p.use(ctx, conn, func(c *client.Client) error {
		own := storedOrigin(ctx, private)
		if own.Revision == 0 {
			// The work comes first, since it may wait for the cluster. If the origin cannot be read, the next refresh notes it.
			if err := work(c); err != nil {
				return err
			}
			if history, err := persist(ctx, electionTimeout, c.History); err == nil {
				originOf(history).keep(ctx, private)
			}
			return nil
		}
		history, err := persist(ctx, electionTimeout, c.History)
		if err == nil {
			err = own.check(history, "than the state's")
		}
		if err != nil {
			return err
		}
		originOf(history).keep(ctx, private)
		return work(c)
	})
}
