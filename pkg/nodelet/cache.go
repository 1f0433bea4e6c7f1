package nodelet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

var errDamagedCache = errors.New("the cached bundle is damaged")

// desiredState is a bundle together with every certificate that it describes. A bundle is accepted only
// once those are issued, so whatever nodelet holds can be applied with no server. It is never modified.
type desiredState struct {
	bundle       *pb.Bundle
	certificates map[string]*storage.IssuedCertificate
	spec         *pb.Spec
	hash         string
	// fallback is what the host had before, while the bundle is on trial.
	fallback *desiredState
	// baseline is what worked before the bundle's latest change, or nil if nothing is checked. It is stored only with a fallback.
	baseline *storage.Baseline
	// wentBack is true for a fallback that the host has returned to by itself. What it left is no way back.
	wentBack bool
	// encoded is the cache file. Only a desired state that is prepared has it.
	encoded []byte
}

func newDesiredState(b *pb.Bundle, spec *pb.Spec, certificates map[string]*storage.IssuedCertificate) *desiredState {
	return &desiredState{bundle: b, certificates: certificates, spec: spec, hash: bundle.Hash(b.GetParts())}
}

// after returns h as the successor of another desired state, ready to be written.
func (h *desiredState) after(before *desiredState, baseline *storage.Baseline, nodeID string) (*desiredState, error) {
	next := newDesiredState(h.bundle, h.spec, h.certificates)
	next.baseline = baseline
	switch trial := h.spec.GetTrial(); {
	case trial == nil || before.spec == nil || h.wentBack:
	case trial.GetId() == before.spec.GetTrial().GetId():
		next.fallback = before.fallback
	default:
		next.fallback = newDesiredState(before.bundle, before.spec, before.certificates)
	}
	cache := &storage.NodeCache{Format: format.Of(h.spec), NodeId: nodeID, Bundle: h.bundle, Certificates: h.certificates}
	if next.fallback != nil {
		cache.Fallback = &storage.NodeCache{Bundle: next.fallback.bundle, Certificates: next.fallback.certificates}
		cache.Format, cache.Baseline = max(cache.GetFormat(), format.Of(next.fallback.spec)), baseline
	}
	var err error
	next.encoded, err = proto.MarshalOptions{Deterministic: true}.Marshal(cache)
	return next, err
}

// renewedFrom returns h with the certificates of a newer desired state that fit it, so that none expires
// while the host is not ready for that one.
func (h *desiredState) renewedFrom(newer *desiredState, nodeID string) *desiredState {
	certificates := maps.Clone(h.certificates)
	for path, old := range certificates {
		if fresh := newer.certificates[path]; proto.Equal(fresh.GetDescription(), old.GetDescription()) {
			certificates[path] = fresh
		}
	}
	if maps.Equal(certificates, h.certificates) {
		return h
	}
	renewed, err := newDesiredState(h.bundle, h.spec, certificates).after(h, h.baseline, nodeID)
	if err != nil {
		return h
	}
	return renewed
}

// readCache returns an empty desired state if there is no cache of this enrolment. With errDamagedCache
// it returns an empty one too.
func (h Host) readCache(nodeID string) (*desiredState, error) {
	data, err := os.ReadFile(h.path(cachePath))
	if errors.Is(err, fs.ErrNotExist) {
		return &desiredState{}, nil
	}
	cache := &storage.NodeCache{}
	if err != nil || proto.Unmarshal(data, cache) != nil || cache.GetFormat() == 0 {
		return &desiredState{}, errDamagedCache
	}
	if cache.GetFormat() > format.NewestBundle {
		return nil, fmt.Errorf("%s has format %d and this release reads up to %d; run the newer nodelet that wrote it",
			h.path(cachePath), cache.GetFormat(), format.NewestBundle)
	}
	if cache.GetNodeId() != nodeID {
		return &desiredState{}, nil
	}
	held := openCache(cache)
	if held == nil {
		return &desiredState{}, errDamagedCache
	}
	held.fallback, held.baseline, held.encoded = openCache(cache.GetFallback()), cache.GetBaseline(), data
	return held, nil
}

// openCache returns nil unless the bundle and every certificate are whole.
func openCache(cache *storage.NodeCache) *desiredState {
	spec, err := bundle.Open(cache.GetBundle().GetParts())
	if err != nil || cache.GetBundle() == nil {
		return nil
	}
	for _, description := range spec.GetCertificates() {
		if _, err := uplink.Leaf(cache.GetCertificates()[description.GetPath()]); err != nil {
			return nil
		}
	}
	return newDesiredState(cache.GetBundle(), spec, cache.GetCertificates())
}
