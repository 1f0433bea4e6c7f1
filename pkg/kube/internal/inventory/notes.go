package inventory

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

const notesKey = "runs.json"

// Note is what has run for one addon. A Job or a hook may leave nothing else behind to show that.
type Note struct {
	// Jobs has, for each Job that has succeeded, the digest of the version that did.
	Jobs map[string]string `json:"jobs,omitempty"`
	// Hooks is about the latest content of a chart.
	Hooks HookProgress `json:"hooks,omitzero"`
	// Cleared is a digest of the latest content whose dependencies were ready.
	Cleared string `json:"cleared,omitempty"`
}

// HookProgress is how far the hooks of one content of a chart have come.
type HookProgress struct {
	// Content is a digest of all the chart's objects, and Revision is its chart revision.
	Content  string `json:"content"`
	Revision uint32 `json:"revision"`
	// Event is install, upgrade or rollback.
	Event string `json:"event"`
	// Run tells this passage through the hooks from any earlier one of the same content.
	Run string `json:"run"`
	// Done counts the hooks that have succeeded, in their order.
	Done int `json:"done"`
	// Installed says that some content has come through all of its hooks.
	Installed bool `json:"installed,omitempty"`
}

func (n Note) equal(other Note) bool {
	return n.Hooks == other.Hooks && n.Cleared == other.Cleared && maps.Equal(n.Jobs, other.Jobs)
}

// notes are by addon.
type notes map[string]Note

// Note returns a copy of an addon's, as of the last Sync.
func (inv *Inventory) Note(addon string) Note {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	note := inv.notes[addon]
	note.Jobs = maps.Clone(note.Jobs)
	return note
}

// SetNote replaces an addon's. It lasts for as long as the addon has objects or is handed over.
func (inv *Inventory) SetNote(ctx context.Context, client *conn.Client, addon string, note Note) error {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	note.Jobs = maps.Clone(note.Jobs)
	return inv.update(ctx, client, edit{addon: addon, note: &note})
}

func (n notes) after(e edit, listed objects, claim Claim) notes {
	next := notes{}
	maps.Copy(next, n)
	if e.note != nil {
		next[e.addon] = *e.note
	}
	maps.DeleteFunc(next, func(addon string, _ Note) bool { return len(listed[addon]) == 0 && !slices.Contains(claim.Kept, addon) })
	return next
}

func (n notes) addTo(stored *corev1.ConfigMap) (err error) {
	if len(n) > 0 {
		stored.BinaryData[notesKey], err = json.Marshal(n)
	}
	return err
}

func notesOf(stored *corev1.ConfigMap) (n notes, err error) {
	if data, ok := stored.BinaryData[notesKey]; ok {
		err = json.Unmarshal(data, &n)
	}
	return n, err
}
