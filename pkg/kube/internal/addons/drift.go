package addons

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
)

// record is what one apply sent and what came of it.
type record struct {
	digest [sha256.Size]byte
	mark   mark
}

// mark tells whether an object still is as Eyewall left it, from metadata alone. Whoever changes or
// removes a field takes it out of Eyewall's entry in managedFields; nothing else touches that entry.
// The zero mark stands for no object.
type mark struct {
	uid      types.UID
	deleting bool
	entry    [sha256.Size]byte
	// written is when an apply last changed the object, in Unix seconds. It gives away somebody else
	// who applies under Eyewall's name.
	written int64
	// autoscaled says that an autoscaler set the replica count last. Eyewall then has no share in that field that an edit could take.
	autoscaled bool
}

func markOf(live *metav1.PartialObjectMetadata) mark {
	m := mark{uid: live.UID, deleting: live.DeletionTimestamp != nil, autoscaled: autoscaled(live.ManagedFields)}
	if entry := ourEntry(live); entry != nil {
		if entry.Time != nil {
			m.written = entry.Time.Unix()
		}
		m.entry = sha256.Sum256(canonical(entry.FieldsV1))
	}
	return m
}

// canonical orders the keys of a field set, which the apiserver does not do alike on every path.
func canonical(fields *metav1.FieldsV1) []byte {
	if fields == nil {
		return nil
	}
	raw, err := fields.MarshalJSON()
	var tree any
	if err != nil || json.Unmarshal(raw, &tree) != nil {
		return raw
	}
	if sorted, err := json.Marshal(tree); err == nil {
		return sorted
	}
	return raw
}

func ourEntry(live *metav1.PartialObjectMetadata) *metav1.ManagedFieldsEntry {
	for i, entry := range live.ManagedFields {
		if isOurs(entry) {
			return &live.ManagedFields[i]
		}
	}
	return nil
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == conn.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

func describeDrift(applied mark, live *metav1.PartialObjectMetadata) string {
	if live.UID != applied.uid {
		return "was deleted and made anew"
	}
	// Kubernetes does not record who removed a field, so the culprit can only be hinted at.
	others := otherWriters(live.ManagedFields)
	if len(others) == 0 {
		return "was edited"
	}
	return "was edited (other writers: " + strings.Join(others, ", ") + ")"
}

func otherWriters(entries []metav1.ManagedFieldsEntry) (others []string) {
	for _, entry := range entries {
		if entry.Manager != conn.FieldManager && entry.Subresource != "status" && !slices.Contains(others, entry.Manager) {
			others = append(others, entry.Manager)
		}
	}
	return others
}
