package nodelet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// cacheFormat is the newest format of the cache that this release reads, and the one it writes.
const cacheFormat = 1

var errDamagedCache = errors.New("the cached bundle is damaged")

// holding is a bundle together with every certificate that it describes. A bundle is accepted only
// once those are issued, so whatever nodelet holds can be applied with no server. It is never modified.
type holding struct {
	bundle       *pb.Bundle
	certificates map[string]*storage.IssuedCertificate
	spec         *pb.Spec
	hash         string
	// fallback is what the host had before, while the bundle is on trial.
	fallback *holding
	// encoded is the cache file. Only a holding that is prepared has it.
	encoded []byte
}

func newHolding(b *pb.Bundle, spec *pb.Spec, certificates map[string]*storage.IssuedCertificate) *holding {
	return &holding{bundle: b, certificates: certificates, spec: spec, hash: bundle.Hash(b.GetParts())}
}

// after returns h as the successor of another holding, ready to be written.
func (h *holding) after(before *holding, nodeID string) (*holding, error) {
	next := newHolding(h.bundle, h.spec, h.certificates)
	switch trial := h.spec.GetTrial(); {
	case trial == nil || before.spec == nil:
	case trial.GetId() == before.spec.GetTrial().GetId():
		next.fallback = before.fallback
	default:
		next.fallback = newHolding(before.bundle, before.spec, before.certificates)
	}
	cache := &storage.NodeCache{Format: cacheFormat, NodeId: nodeID, Bundle: h.bundle, Certificates: h.certificates}
	if next.fallback != nil {
		cache.Fallback = &storage.NodeCache{Bundle: next.fallback.bundle, Certificates: next.fallback.certificates}
	}
	var err error
	next.encoded, err = proto.MarshalOptions{Deterministic: true}.Marshal(cache)
	return next, err
}

// renewedFrom returns h with the certificates of a newer holding that fit it, so that none expires
// while the host is not ready for that one.
func (h *holding) renewedFrom(newer *holding, nodeID string) *holding {
	certificates := maps.Clone(h.certificates)
	for path, old := range certificates {
		if fresh := newer.certificates[path]; proto.Equal(fresh.GetDescription(), old.GetDescription()) {
			certificates[path] = fresh
		}
	}
	if maps.Equal(certificates, h.certificates) {
		return h
	}
	renewed, err := newHolding(h.bundle, h.spec, certificates).after(h, nodeID)
	if err != nil {
		return h
	}
	return renewed
}

// readCache returns an empty holding if there is no cache of this enrolment. With errDamagedCache
// it returns an empty one too.
func (h Host) readCache(nodeID string) (*holding, error) {
	data, err := os.ReadFile(h.path(cachePath))
	if errors.Is(err, fs.ErrNotExist) {
		return &holding{}, nil
	}
	cache := &storage.NodeCache{}
	if err != nil || proto.Unmarshal(data, cache) != nil || cache.GetFormat() == 0 {
		return &holding{}, errDamagedCache
	}
	if cache.GetFormat() > cacheFormat {
		return nil, fmt.Errorf("%s has format %d and this release reads up to %d; run the newer nodelet that wrote it", h.path(cachePath), cache.GetFormat(), cacheFormat)
	}
	if cache.GetNodeId() != nodeID {
		return &holding{}, nil
	}
	held := openCache(cache)
	if held == nil {
		return &holding{}, errDamagedCache
	}
	held.fallback, held.encoded = openCache(cache.GetFallback()), data
	return held, nil
}

// openCache returns nil unless the bundle and every certificate are whole.
func openCache(cache *storage.NodeCache) *holding {
	spec, err := bundle.Open(cache.GetBundle().GetParts())
	if err != nil || cache.GetBundle() == nil {
		return nil
	}
	for _, description := range spec.GetCertificates() {
		if _, err := uplink.Leaf(cache.GetCertificates()[description.GetPath()]); err != nil {
			return nil
		}
	}
	return newHolding(cache.GetBundle(), spec, cache.GetCertificates())
}
