// Package desired opens the sealed state: it gives the config of a revision, the authority of a
// generation and the bundle of a node, and packs a config or a new cluster the other way.
//
// It does no I/O. What it remembers only saves work.
package desired

import (
	"sync"
	"sync/atomic"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Resolver holds the sealing keys. It is safe for concurrent use, and nothing that it returns may be modified.
type Resolver struct {
	keys atomic.Pointer[seal.Keys]

	configsMu sync.Mutex
	configs   map[configKey]*config.Cluster

	formatsMu sync.Mutex
	// formats holds the bundle format of each part that has been asked about, by its hash.
	formats map[string]uint32

	authoritiesMu sync.Mutex
	// authorities holds the generation of each that was last opened.
	authorities map[string]openAuthority

	fleetMu sync.Mutex
	fleet   *fleet
	// renderings are the latest that were used, newest first. Most writes change no target.
	renderings []*rendering
}

type configKey struct {
	blob     string
	renderer uint32
}

type openAuthority struct {
	*pki.Authority
	stored *storage.Key
}

// NewResolver returns a Resolver with nothing remembered.
func NewResolver(keys *seal.Keys) *Resolver {
	r := &Resolver{configs: map[configKey]*config.Cluster{}, formats: map[string]uint32{}, authorities: map[string]openAuthority{}}
	r.SetSealingKeys(keys)
	return r
}

// SealingKeys returns the keys that the Resolver has now.
func (r *Resolver) SealingKeys() *seal.Keys { return r.keys.Load() }

// SetSealingKeys replaces them.
func (r *Resolver) SetSealingKeys(keys *seal.Keys) { r.keys.Store(keys) }
