// Package bundle packs, orders and unpacks the desired state of a host, and names the paths and
// ports that the renderer and nodelet must agree on.
package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// NewPart encodes a piece of a Spec. Equal specs give equal hashes.
func NewPart(spec *pb.Spec) (*pb.Part, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	if err != nil {
		return nil, fmt.Errorf("encode a bundle part: %w", err)
	}
	return &pb.Part{Hash: digest(data), Data: data}, nil
}

// Join returns the part whose Spec is those of others, merged. Encodings merge when they are put end to end.
func Join(parts []*pb.Part) *pb.Part {
	size := 0
	for _, part := range parts {
		size += len(part.GetData())
	}
	data := make([]byte, 0, size)
	for _, part := range parts {
		data = append(data, part.GetData()...)
	}
	return &pb.Part{Hash: digest(data), Data: data}
}

// Hash identifies the contents of a bundle, whatever its epoch and serial. No parts have no hash.
func Hash(parts []*pb.Part) string {
	if len(parts) == 0 {
		return ""
	}
	hashes := make([]byte, 0, 512)
	for _, part := range parts {
		hashes = append(hashes, part.GetHash()...)
	}
	return digest(hashes)
}

// PartHashes lists the parts of a bundle.
func PartHashes(b *pb.Bundle) []string {
	hashes := slices.Grow([]string(nil), len(b.GetParts()))
	for _, part := range b.GetParts() {
		hashes = append(hashes, part.GetHash())
	}
	return hashes
}

// Version is a bundle's place in the order of all bundles of a cluster.
type Version struct{ Epoch, Serial uint64 }

// VersionOf returns the version of b, which is zero for nil.
func VersionOf(b *pb.Bundle) Version { return Version{b.GetEpoch(), b.GetSerial()} }

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool {
	return v.Epoch < other.Epoch || v.Epoch == other.Epoch && v.Serial < other.Serial
}

// String returns "epoch.serial".
func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Epoch, v.Serial) }

// Thin returns parts without the data of those that the receiver already holds.
func Thin(parts []*pb.Part, held []string) []*pb.Part {
	thin := slices.Clone(parts)
	for i, part := range thin {
		if slices.Contains(held, part.GetHash()) {
			thin[i] = &pb.Part{Hash: part.GetHash()}
		}
	}
	return thin
}

// Fill undoes Thin: it gives b the data that it shares with held.
func Fill(b, held *pb.Bundle) {
	for _, part := range b.GetParts() {
		for _, old := range held.GetParts() {
			if old.GetHash() == part.GetHash() {
				part.Data = old.GetData()
			}
		}
	}
}

// Open checks every part against its hash and merges them.
func Open(parts []*pb.Part) (*pb.Spec, error) {
	spec := &pb.Spec{}
	for _, part := range parts {
		if digest(part.GetData()) != part.GetHash() {
			return nil, fmt.Errorf("bundle part %.12s does not match its hash", part.GetHash())
		}
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(part.GetData(), spec); err != nil {
			return nil, fmt.Errorf("decode bundle part %.12s: %w", part.GetHash(), err)
		}
	}
	return spec, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	var text [2 * sha256.Size]byte
	hex.Encode(text[:], sum[:])
	return string(text[:])
}

// HoldsOthers reports whether other objects live in those of a kind, given as schema.GroupKind prints
// it. An addon's objects of such a kind are applied first, and never deleted, since that would cascade.
func HoldsOthers(kind string) bool {
	return kind == "Namespace" || kind == "CustomResourceDefinition.apiextensions.k8s.io"
}

// ResourcePolicy is the annotation by which Helm's charts ask that an object outlive them.
const ResourcePolicy = "helm.sh/resource-policy"

// HoldsData reports whether an object stays when its addon drops it, since applying it again would not bring back what it held.
// kind is as schema.GroupKind prints it, and policy is the object's ResourcePolicy.
func HoldsData(kind, policy string) bool {
	switch kind {
	case "PersistentVolumeClaim", "PersistentVolume",
		"VolumeSnapshot.snapshot.storage.k8s.io", "VolumeSnapshotContent.snapshot.storage.k8s.io",
		"VolumeGroupSnapshot.groupsnapshot.storage.k8s.io", "VolumeGroupSnapshotContent.groupsnapshot.storage.k8s.io":
		return true
	}
	return strings.EqualFold(strings.TrimSpace(policy), "keep")
}
