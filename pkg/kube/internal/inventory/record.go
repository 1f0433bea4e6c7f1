package inventory

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

const (
	// The version is kept in annotations, readable even by an applier that cannot read the objects.
	epochAnnotation  = "eyewall.io/epoch"
	serialAnnotation = "eyewall.io/serial"
	objectsKey       = "objects.json.gz"
	// maxDecoded is four times the most manifests that a cluster may have.
	maxDecoded = 64 << 20
)

// Ref names an object as its manifest does. Whether Namespace counts depends on the kind's scope,
// which cannot be known before its CRD exists. There is no version: all versions are one object.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// GroupKind returns the object's kind.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// String returns "Kind namespace/name", or "Kind name".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Claim is what an applier is about to do, on the authority of one bundle.
type Claim struct {
	Version bundle.Version
	// Objects lists each addon's objects.
	Objects map[string][]Ref
	// Kept names the addons whose objects are to be forgotten.
	Kept []string
}

// objects lists, for each addon, all that may exist in the cluster. No list is empty.
type objects map[string][]Ref

// with returns o, and the claim's objects, without the kept addons.
func (o objects) with(claim Claim) objects {
	merged := objects{}
	for _, source := range []map[string][]Ref{o, claim.Objects} {
		for addon, refs := range source {
			if len(refs) > 0 && !slices.Contains(claim.Kept, addon) {
				merged[addon] = append(merged[addon], refs...)
			}
		}
	}
	for addon, refs := range merged {
		slices.SortFunc(refs, compareRefs)
		merged[addon] = slices.Compact(refs)
	}
	return merged
}

// beyond counts the objects that o has besides those of the claim, which it must cover.
func (o objects) beyond(claim Claim) (count int) {
	for addon, refs := range o {
		count += len(refs) - len(claim.Objects[addon])
	}
	return count
}

func encode(version bundle.Version, o objects) (*corev1.ConfigMap, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := cmp.Or(json.NewEncoder(zip).Encode(o), zip.Close()); err != nil {
		return nil, err
	}
	if packed.Len() > corev1.MaxSecretSize {
		return nil, fmt.Errorf("the objects' names take %d bytes compressed and a ConfigMap holds %d; use fewer objects",
			packed.Len(), corev1.MaxSecretSize)
	}
	stored := &corev1.ConfigMap{BinaryData: map[string][]byte{objectsKey: packed.Bytes()}}
	stored.Namespace, stored.Name = Namespace, Name
	stored.Annotations = map[string]string{
		epochAnnotation:  strconv.FormatUint(version.Epoch, 10),
		serialAnnotation: strconv.FormatUint(version.Serial, 10),
	}
	return stored, nil
}

// versionOf returns zero for a version that cannot be read, so that any applier may mend it.
func versionOf(stored *corev1.ConfigMap) bundle.Version {
	epoch, epochErr := strconv.ParseUint(stored.Annotations[epochAnnotation], 10, 64)
	serial, serialErr := strconv.ParseUint(stored.Annotations[serialAnnotation], 10, 64)
	if epochErr != nil || serialErr != nil {
		return bundle.Version{}
	}
	return bundle.Version{Epoch: epoch, Serial: serial}
}

func objectsOf(stored *corev1.ConfigMap) (objects, error) {
	zip, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[objectsKey]))
	if err != nil {
		return nil, err
	}
	// Reading to the end is what verifies gzip's checksum.
	data, err := io.ReadAll(io.LimitReader(zip, maxDecoded))
	if err != nil {
		return nil, err
	}
	var o objects
	if err := json.Unmarshal(data, &o); err != nil {
		return nil, err
	}
	return o, nil
}
