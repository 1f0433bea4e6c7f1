package state

import (
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// keptRevisions bounds the history, and with it the memory that old manifests take.
const keptRevisions = 50

// HasBlob reports whether the blob is stored in full.
func (s State) HasBlob(name string) bool {
	blob := s.GetBlobs()[name]
	return blob != nil && len(blob.GetChunks()) == int(blob.GetChunkCount())
}

func (s State) putChunk(put *storage.PutChunk) error {
	if s.HasBlob(put.GetBlob()) {
		return nil
	}
	if err := s.checkSealed(put.GetChunk()); err != nil {
		return err
	}
	var chunks []*storage.Sealed
	if put.GetIndex() > 0 {
		chunks = s.GetBlobs()[put.GetBlob()].GetChunks()
	}
	if len(chunks) != int(put.GetIndex()) || put.GetIndex() >= put.GetChunkCount() {
		return refusal.Conflict.Errorf("an upload was interrupted; try again")
	}
	s.Blobs = with(s.GetBlobs(), put.GetBlob(), &storage.Blob{
		Chunks:     append(slices.Clip(chunks), put.GetChunk()),
		ChunkCount: put.GetChunkCount(),
	})
	return nil
}

func blobsOf(revision *storage.Revision) []string {
	return append([]string{revision.GetConfigBlob()}, revision.GetContentBlobs()...)
}

// addRevision returns the ID of the operation that rolls the revision out.
func (s State) addRevision(c *storage.Command, add *storage.AddRevision) (string, error) {
	revision := shallow(add.GetRevision())
	if add.GetBase() != s.GetRevision() || revision.GetNumber() != s.GetLastRevision()+1 {
		return "", refusal.Conflict.Errorf("the config changed meanwhile, from revision %d to %d; try again", add.GetBase(), s.GetRevision())
	}
	for _, blob := range blobsOf(revision) {
		if !s.HasBlob(blob) {
			return "", refusal.Conflict.Errorf("an upload was interrupted; try again")
		}
	}
	if err := s.CheckPools(add.GetPools()); err != nil {
		return "", err
	}
	revision.CreateTime, revision.Actor, revision.Base = c.GetTime(), c.GetActor(), add.GetBase()
	s.Revisions = with(s.GetRevisions(), revision.GetNumber(), revision)
	s.Revision, s.LastRevision = revision.GetNumber(), revision.GetNumber()

	id, err := s.addOperation(c, add.GetOperation())
	if err != nil {
		return "", err
	}
	s.pruneRevisions()
	return strconv.FormatUint(uint64(id), 10), nil
}

// CheckPools refuses a set of pools that leaves a node out.
func (s State) CheckPools(pools []string) error {
	for _, node := range s.SortedNodes() {
		if !slices.Contains(pools, node.GetPool()) {
			return refusal.Precondition.Errorf("nodePools: the pool %q still has nodes, such as %s; "+
				"keep the pool, or run `nodelet leave` on them first",
				node.GetPool(), node.GetName())
		}
	}
	return nil
}

// pruneRevisions drops old revisions that nothing runs or may go back to, and the blobs that no revision names.
func (s State) pruneRevisions() {
	needed := numbers(s.GetTarget().GetRevisions())
	for _, op := range s.GetOperations() {
		if op.GetEndTime() != nil && len(op.GetMoved()) == 0 {
			continue
		}
		needed = append(needed, s.GetRevisions()[op.GetRevision()].GetBase())
		for _, phase := range op.GetPhases() {
			needed = slices.Concat(needed, numbers(phase.GetTarget().GetRevisions()), numbers(phase.GetReplaced().GetRevisions()))
		}
	}
	s.Revisions = without(s.GetRevisions(), func(number uint32, _ *storage.Revision) bool {
		return number+keptRevisions <= s.GetLastRevision() && !slices.Contains(needed, number)
	})

	used := map[string]bool{}
	for _, revision := range s.GetRevisions() {
		for _, blob := range blobsOf(revision) {
			used[blob] = true
		}
	}
	s.Blobs = without(s.GetBlobs(), func(name string, _ *storage.Blob) bool { return !used[name] })
}
