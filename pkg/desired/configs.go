package desired

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// chunkSize keeps a raft entry well under the 512 KiB at which heartbeats begin to suffer.
	chunkSize = 256 << 10
	// keptConfigs covers the newest revision and those that a rollout is between.
	keptConfigs = 4
)

// Newest returns the config that changes build on.
func (r *Resolver) Newest(s state.State) (*config.Cluster, error) {
	return r.Config(s, s.GetRevision())
}

// Config returns one revision of the config.
func (r *Resolver) Config(s state.State, number uint32) (*config.Cluster, error) {
	revision := s.GetRevisions()[number]
	if revision == nil {
		return nil, fmt.Errorf("revision %d is not in the state", number)
	}
	r.configsMu.Lock()
	defer r.configsMu.Unlock()
	// Any change to a release's default images comes with a new version of its renderer.
	key := configKey{revision.GetConfigBlob(), revision.GetRelease().GetRenderer()}
	if c := r.configs[key]; c != nil {
		return c, nil
	}
	c, err := r.unpack(s, revision)
	if err != nil {
		return nil, fmt.Errorf("open revision %d: %w", number, err)
	}
	if len(r.configs) >= keptConfigs {
		clear(r.configs)
	}
	r.configs[key] = c
	return c, nil
}

func (r *Resolver) unpack(s state.State, revision *storage.Revision) (*config.Cluster, error) {
	data, err := r.readBlob(s, revision.GetConfigBlob())
	if err != nil {
		return nil, err
	}
	c, err := config.FromJSON(data)
	if err != nil {
		return nil, err
	}
	c.Release = release.FromProto(revision.GetRelease())
	if err := c.Release.Check(); err != nil {
		return nil, err
	}
	for _, content := range c.Contents() {
		if data, err = r.readBlob(s, *content); err != nil {
			return nil, err
		}
		*content = string(data)
	}
	return c, nil
}

// Pack returns the next revision of s, and the commands that store the blobs which s lacks for it.
// A manifest is stored once, however many revisions have it.
func (r *Resolver) Pack(s state.State, c *config.Cluster) (*storage.Revision, []*storage.Command, error) {
	revision := &storage.Revision{Number: s.GetLastRevision() + 1, Release: c.Release.Proto()}
	var uploads []*storage.Command
	store := func(data []byte) (string, error) {
		digest, err := r.SealingKeys().Digest(s.GetSealingGeneration(), "blob", data)
		name := hex.EncodeToString(digest)
		if err != nil || s.HasBlob(name) || slices.Contains(revision.GetContentBlobs(), name) {
			return name, err
		}
		chunks, err := r.writeBlob(s, name, data)
		uploads = append(uploads, chunks...)
		return name, err
	}

	skeleton := c.Clone()
	for _, content := range skeleton.Contents() {
		name, err := store([]byte(*content))
		if err != nil {
			return nil, nil, err
		}
		*content, revision.ContentBlobs = name, append(revision.ContentBlobs, name)
	}
	var err error
	revision.ConfigBlob, err = store(skeleton.JSON())
	return revision, uploads, err
}

func chunkLabel(blob string, index int) string {
	return fmt.Sprintf("chunk %d of blob %s", index, blob)
}

func (r *Resolver) writeBlob(s state.State, name string, data []byte) ([]*storage.Command, error) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	chunks := slices.Collect(slices.Chunk(compressed.Bytes(), chunkSize))
	var commands []*storage.Command
	for i, chunk := range chunks {
		sealed, err := r.SealingKeys().Seal(s.GetSealingGeneration(), chunkLabel(name, i), chunk)
		if err != nil {
			return nil, err
		}
		commands = append(commands, &storage.Command{Action: &storage.Command_PutChunk{PutChunk: &storage.PutChunk{
			Blob: name, Index: uint32(i), ChunkCount: uint32(len(chunks)), Chunk: sealed,
		}}})
	}
	return commands, nil
}

func (r *Resolver) readBlob(s state.State, name string) ([]byte, error) {
	if !s.HasBlob(name) {
		return nil, fmt.Errorf("blob %.12s is not in the state", name)
	}
	var compressed bytes.Buffer
	for i, sealed := range s.GetBlobs()[name].GetChunks() {
		chunk, err := r.SealingKeys().Open(chunkLabel(name, i), sealed)
		if err != nil {
			return nil, err
		}
		compressed.Write(chunk)
	}
	reader, err := gzip.NewReader(&compressed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
