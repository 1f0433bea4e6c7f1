package addons

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
)

// finalizeLimit is how long a controller outlives the deletion of its custom resources. A dead one makes
// its removal take this long, so it is well within a rollout's timeout.
const finalizeLimit = 45 * time.Second

var missingService = regexp.MustCompile(`service "[^"]+" not found`)

func unconverted(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook for ")
}

// deleteUnconverted tries the other versions of what a conversion webhook failed for. The version in which an object is stored needs none.
func (w *worker) deleteUnconverted(ctx context.Context, batch []*leftover) {
	for _, l := range batch {
		if !unconverted(l.err) {
			continue
		}
		for _, l.resource = range w.discovery.Versions(ctx, l.ref.GroupKind()) {
			if !w.stopped(ctx) && w.manager.deleteIfOurs(ctx, w.client, w.revision.name, l) == nil {
				l.settled, l.err = true, nil
				break
			}
		}
	}
}

// holdForCustom reports whether the rest of the leftovers must stay for now, because custom resources that are going may need them.
// Once the wait is over it gives those up. It takes no finalizer off, since that would lose whatever the finalizer was to release.
func (w *worker) holdForCustom(leftovers []*leftover, hasWorkloads bool) bool {
	now, r := time.Now(), w.revision
	if r.heldSince.IsZero() {
		r.heldSince = now
	}
	held := now.Sub(r.heldSince)
	reason := waitForCustom(leftovers, now, held)
	if reason == nil {
		r.finalized.Store(true)
		if hasWorkloads && held < finalizeLimit {
			reason = w.manager.stillFinalizing()
		}
	}
	if reason != nil {
		w.pruning = retry{err: reason, since: now, retryAt: now.Add(loop.Backoff(held, syncInterval))}
		return true
	}
	log := w.manager.config.Log.With("addon", r.name)
	for _, l := range leftovers {
		switch {
		case l.lingering != nil && removalStep(l.ref.GroupKind()) == removeCustom:
			log.Warn("left a deleted object to its finalizers", "object", l.ref.String(), "finalizers", l.lingering.Finalizers)
		case unconverted(l.err) && (missingService.MatchString(l.err.Error()) || definesGroup(leftovers, l.ref.Group)):
			log.Warn("left an object that cannot be read without its conversion webhook", "object", l.ref.String())
			l.settled, l.err = true, nil
		}
	}
	return false
}

// waitForCustom names a custom resource that is not gone, and is still worth waiting for.
func waitForCustom(leftovers []*leftover, now time.Time, held time.Duration) error {
	for _, l := range leftovers {
		switch {
		case removalStep(l.ref.GroupKind()) != removeCustom || l.resource.Empty():
		case l.err != nil && held < briefRetryWindow:
			return fmt.Errorf("delete %s: %w", l.ref, l.err)
		case l.err != nil || l.lingering == nil:
		// The object's own time counts, so that another applier does not begin the wait anew.
		case l.lingering.DeletionTimestamp == nil || now.Sub(l.lingering.DeletionTimestamp.Time) < finalizeLimit:
			return fmt.Errorf("%s waits for its finalizers (%s)", l.ref, strings.Join(l.lingering.Finalizers, ", "))
		}
	}
	return nil
}

func definesGroup(leftovers []*leftover, group string) bool {
	return slices.ContainsFunc(leftovers, func(l *leftover) bool {
		_, defined, _ := strings.Cut(l.ref.Name, ".")
		return l.ref.GroupKind().String() == kindCRD && defined == group
	})
}

// stillFinalizing names an addon that is being removed, and whose custom resources may need any other's controller.
func (m *Manager) stillFinalizing() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := ""
	for name, r := range m.byName {
		if r.spec == nil && !r.finalized.Load() && (first == "" || name < first) && m.listsCustom(name) {
			first = name
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("waits for the custom resources of the addon %s to go", first)
}

func (m *Manager) listsCustom(addon string) bool {
	listed, _ := m.config.Inventory.Objects(addon)
	return slices.ContainsFunc(listed, func(ref inventory.Ref) bool { return !builtIn(ref.Group) })
}
