package addons

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/admission"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// deadAfter tells a dead webhook from one that dropped a connection, and leaves time to repair drift within its five seconds.
	deadAfter = 2 * time.Second
	// silenceLapses is the longest gap between two failures of one outage. It outlasts the slowest webhook and retryLimit.
	silenceLapses = time.Minute
	// uptake is how long an apiserver may need to follow a changed webhook, and uptakeTries how often a write allows for that.
	uptake      = 100 * time.Millisecond
	uptakeTries = 5
)

// bypass is what is remembered of the webhooks and policies that have refused writes.
type bypass struct {
	mu sync.Mutex
	// silences are by pass.
	silences map[string]silence
	// inventoryPasses go with every write of the inventory. All addons wait for those, so none may wait for a webhook twice.
	inventoryPasses []string
}

type silence struct{ since, last time.Time }

// Detour sends each write as it is. If a webhook or a policy refuses one that it must not block, the write goes again, with a pass.
func (m *Manager) Detour(client *conn.Client) conn.Detour {
	return func(ctx context.Context, write conn.Write) {
		var passes []string
		if write.Author == inventory.Author {
			passes = m.bypass.forInventory(nil)
			defer func() { m.bypass.forInventory(passes) }()
		}
		for fruitless := 0; ; fruitless++ {
			sent := time.Now()
			refusal, refused := admission.Parse(write.Send(passes))
			if !refused || fruitless == uptakeTries {
				return
			}
			earned, pause, err := m.passesFor(ctx, client, write, refusal, sent)
			if err != nil && ctx.Err() == nil {
				m.config.Log.Warn("could not pass a webhook or a policy", "name", cmp.Or(refusal.Webhook, refusal.Policy), "error", err)
			}
			if err != nil || pause == 0 || !watch.Sleep(ctx, pause) {
				return
			}
			// Another applier may have taken over meanwhile. The inventory's own write is tied to the version that it read.
			if write.Author != inventory.Author && m.config.Inventory.Sync(ctx, client) != nil {
				return
			}
			for _, pass := range earned {
				if !slices.Contains(passes, pass) {
					passes, fruitless = append(passes, pass), 0
				}
			}
		}
	}
}

// passesFor opens the gates behind a refusal that the write may pass. pause is the wait before it goes again, or zero if that is of no use.
func (m *Manager) passesFor(
	ctx context.Context, client *conn.Client, write conn.Write, refusal admission.Refusal, sent time.Time,
) (passes []string, pause time.Duration, err error) {
	gates, err := refusal.Gates(ctx, client)
	if apierrors.IsNotFound(err) || err == nil && len(gates) == 0 {
		// It has just been deleted.
		return nil, uptake, nil
	}
	for _, gate := range gates {
		keeper := m.keeperOf(ctx, client, gate, write.Author)
		if !keeper.yields(write, gate, refusal.Dead) {
			continue
		}
		if refusal.Dead && !keeper.yields(write, gate, false) {
			if left := deadAfter - m.bypass.silentFor(gate, sent); left > 0 {
				pause = max(pause, left)
				continue
			}
		}
		changed, err := gate.Open(ctx, client)
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return nil, 0, err
		}
		if changed {
			cause := "refused a write that it must not block"
			if refusal.Dead {
				cause = "has the webhook " + gate.Webhook + ", which does not answer"
			}
			m.config.Repaired("", gate.Ref.String(), cause+"; added a condition that lets Eyewall pass")
		}
		passes, pause = append(passes, gate.Pass()), max(pause, uptake)
	}
	return passes, pause, err
}

// forInventory adds to the inventory's passes, and returns them all.
func (b *bypass) forInventory(more []string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inventoryPasses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.inventoryPasses, more))))
	return slices.Clip(b.inventoryPasses)
}

// silentFor notes that a webhook has not answered a request, and returns for how long it has been failing.
func (b *bypass) silentFor(gate admission.Gate, sent time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.silences, func(_ string, s silence) bool { return time.Since(s.last) > silenceLapses })
	if b.silences == nil {
		b.silences = map[string]silence{}
	}
	s := silence{since: cmp.Or(b.silences[gate.Pass()].since, sent), last: time.Now()}
	b.silences[gate.Pass()] = s
	return s.last.Sub(s.since)
}

// mendPolicy updates or deletes, as the plan has it, an addon's policy and binding that refuse the inventory in spite of a pass.
// One that lacks its parameters does. The inventory was read just before it was refused: it lists them, and shows no newer applier.
func (m *Manager) mendPolicy(ctx context.Context, client *conn.Client, failure error) error {
	status, answered := errors.AsType[*apierrors.StatusError](failure)
	if !answered {
		return nil
	}
	refusal, _ := admission.Parse(status.ErrStatus.Message)
	plan, discovery := m.plan.Load(), client.Discover()
	for _, ref := range refusal.Objects() {
		addon := m.listerOf(plan, ref, conn.Resource{})
		if addon == "" {
			continue
		}
		resource, err := discovery.AnyVersion(ctx, ref.GroupKind())
		if err != nil {
			return err
		}
		if o := plan.owner(ref, resource); o == nil {
			err = m.deleteIfOurs(ctx, client, addon, &leftover{ref: ref, resource: resource})
		} else {
			resource.Version = o.kind.Version
			_, err = client.Metadata.Resource(resource.GroupVersionResource).Patch(ctx, ref.Name, types.ApplyPatchType, o.body,
				metav1.PatchOptions{FieldManager: conn.FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
