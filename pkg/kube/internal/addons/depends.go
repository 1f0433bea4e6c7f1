package addons

import (
	"cmp"
	"context"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// waitsForDependency reports whether an item must wait, and says in it for what. Only what is new or changed waits, and each
// content of the addon waits once.
func (w *worker) waitsForDependency(it *item) bool {
	if it.record != (record{}) || len(w.revision.spec.GetDependsOn()) == 0 || w.cleared || w.note.Cleared == w.content {
		return false
	}
	unready := w.manager.unready(w.revision.spec.GetDependsOn())
	if w.cleared = unready == ""; !w.cleared {
		it.waitsFor, it.retry = unready, retry{}
	}
	return !w.cleared
}

// recordClearance tells later appliers that this content need not wait: they have no other way to know it from a new one.
func (w *worker) recordClearance(ctx context.Context) {
	if len(w.revision.spec.GetDependsOn()) > 0 && w.note.Cleared != w.content &&
		(w.cleared || w.status().GetState() == pb.AddonState_ADDON_STATE_APPLIED) {
		w.editNote(ctx, func(note *inventory.Note) { note.Cleared = w.content })
	}
}

// unready describes the first of these addons that has failed, or else the first whose present content is not ready.
// One that is handed over, or has no objects, is not Eyewall's to judge.
func (m *Manager) unready(names []string) (first string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		switch r := m.byName[name]; {
		case r == nil || r.spec == nil || r.spec.GetKeep() || r.status.GetAvailable():
		case r.status.GetState() == pb.AddonState_ADDON_STATE_FAILED:
			return "addon " + name + ", which failed: " + r.status.GetMessage()
		case first == "":
			first = "addon " + name + ", which is not ready: " + cmp.Or(r.status.GetMessage(), "not yet applied")
		}
	}
	return first
}
