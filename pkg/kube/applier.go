// Package kube is all of Eyewall that writes to the Kubernetes API: the Applier, which runs on one
// controller at a time, a node's own drain, and the leader's part in a rotation.
//
// The Applier deletes only what the inventory in the cluster lists and what still bears Eyewall's
// label and field manager, and never data. It stops writing when that inventory shows a newer bundle than its own.
package kube

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/addons"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// AddonLabel marks each applied object with the name of its addon.
	AddonLabel = addons.Label
	// FieldManager is the name under which Eyewall owns fields.
	FieldManager = conn.FieldManager
	// InventoryName is the ConfigMap in kube-system that lists what Eyewall has applied.
	InventoryName = inventory.Name
)

const maxRepairs = 16

// Applier keeps the addons and the Node objects true. It is safe for concurrent use.
type Applier struct {
	root    string
	log     *slog.Logger
	wake    watch.Signal
	changed watch.Signal

	mu sync.Mutex
	// term is nil while this node is not the applier.
	term *term
	// stop ends the term that Run last took up.
	stop context.CancelFunc

	// repairsMu is apart from mu because repairs are recorded from beneath other locks.
	repairsMu   sync.Mutex
	repairs     []*pb.Repair
	repairCount atomic.Uint64
}

// NewApplier returns an idle Applier. The files that an Endpoint names lie beneath root.
func NewApplier(root string, log *slog.Logger) *Applier {
	return &Applier{root: root, log: log, wake: watch.NewSignal(), changed: watch.NewSignal(), stop: func() {}}
}

// Run does the work given to Set until ctx ends, and then returns nil. It retries every failure and shows it in Status.
func (a *Applier) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		termCtx, stop := context.WithCancel(ctx)
		a.mu.Lock()
		t := a.term
		a.stop = stop
		a.mu.Unlock()
		if t != nil {
			t.run(termCtx)
		} else {
			select {
			case <-ctx.Done():
			case <-a.wake:
			}
		}
		stop()
	}
	return nil
}

// Set replaces the work, and never blocks. Nil means that this node is not the applier: it lets go
// of the apiserver and deletes nothing. The Applier keeps work, which must not change afterwards.
func (a *Applier) Set(version bundle.Version, work *pb.Applier) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.term != nil && (work == nil || !proto.Equal(a.term.endpoint, work.GetApiserver())) {
		a.stop()
		a.term = nil
	}
	if work != nil {
		if a.term == nil {
			a.term = newTerm(a, work.GetApiserver())
		}
		a.term.addons.Set(version, work.GetAddons())
		a.term.nodes.Set(work.GetNodes(), work.GetRemovedNodeIds(), work.GetBarredNames())
		a.term.approver.Set(work)
	}
	a.wake.Raise()
	a.changed.Raise()
}

// Status returns what the Applier sees, or nil if this node is not the applier. It always speaks of
// the latest Set: an addon whose content has changed is pending until that content is applied.
// While the apiserver does not answer, every addon is pending and no node is ready or silent.
func (a *Applier) Status() *pb.ApplierStatus {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.term == nil {
		return nil
	}
	return a.term.status()
}

// Repairs returns the latest drift that was undone, oldest first.
func (a *Applier) Repairs() []*pb.Repair {
	a.repairsMu.Lock()
	defer a.repairsMu.Unlock()
	var repairs []*pb.Repair
	for _, repair := range a.repairs {
		repairs = append(repairs, proto.CloneOf(repair))
	}
	return repairs
}

// RepairCount returns how much drift has been undone in all.
func (a *Applier) RepairCount() uint64 { return a.repairCount.Load() }

// Changed receives a value when Status or Repairs may have changed. It is for one reader.
func (a *Applier) Changed() <-chan struct{} { return a.changed }

func (a *Applier) repaired(object, detail string) { a.repairedIn("", object, detail) }

func (a *Applier) repairedIn(addon, object, detail string) {
	repair := &pb.Repair{Time: timestamppb.Now(), Addon: addon, Object: conn.Bounded(object), Detail: conn.Bounded(detail)}
	a.log.Info("repaired drift", "object", repair.GetObject(), "detail", repair.GetDetail())
	a.repairCount.Add(1)
	a.repairsMu.Lock()
	a.repairs = append(a.repairs, repair)
	a.repairs = slices.Delete(a.repairs, 0, max(0, len(a.repairs)-maxRepairs))
	a.repairsMu.Unlock()
	a.changed.Raise()
}
