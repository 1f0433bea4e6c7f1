package nodelet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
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
	// encoded is the cache file.
	encoded []byte
}

func newHolding(nodeID string, b *pb.Bundle, spec *pb.Spec, certificates map[string]*storage.IssuedCertificate) (*holding, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(&storage.NodeCache{
		Format: cacheFormat, NodeId: nodeID, Bundle: b, Certificates: certificates,
	})
	return &holding{bundle: b, certificates: certificates, spec: spec, hash: bundle.Hash(b.GetParts()), encoded: encoded}, err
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
	spec, err := bundle.Open(cache.GetBundle().GetParts())
	if err != nil || cache.GetBundle() == nil {
		return &holding{}, errDamagedCache
	}
	for _, description := range spec.GetCertificates() {
		if _, err := leafOf(cache.GetCertificates()[description.GetPath()]); err != nil {
			return &holding{}, errDamagedCache
		}
	}
	return &holding{bundle: cache.GetBundle(), certificates: cache.GetCertificates(), spec: spec, hash: bundle.Hash(cache.GetBundle().GetParts()), encoded: data}, nil
}
