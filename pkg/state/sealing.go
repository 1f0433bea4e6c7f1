package state

import (
	"slices"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// checkSealed refuses a secret that a rotation of the sealing key would otherwise leave behind.
func (s State) checkSealed(sealed *storage.Sealed) error {
	if sealed.GetGeneration() != s.GetSealingGeneration() {
		return refusal.Conflict.Errorf("the sealing key changed meanwhile; try again")
	}
	return nil
}

// reserveSealingKey returns the generation.
func (s State) reserveSealingKey() string {
	s.LastSealingGeneration = max(s.GetLastSealingGeneration(), s.GetSealingGeneration()) + 1
	return strconv.FormatUint(uint64(s.GetLastSealingGeneration()), 10)
}

// Secrets returns everything that is sealed in the state, in no order.
func (s State) Secrets() []*storage.Reseal_Secret {
	var secrets []*storage.Reseal_Secret
	for name, ring := range s.GetKeyrings() {
		for generation, key := range ring.GetGenerations() {
			secrets = append(secrets, &storage.Reseal_Secret{
				Owner: &storage.Reseal_Secret_Key{Key: name}, Index: generation, Sealed: key.GetSecret(),
			})
		}
	}
	for name, blob := range s.GetBlobs() {
		for i, chunk := range blob.GetChunks() {
			secrets = append(secrets, &storage.Reseal_Secret{Owner: &storage.Reseal_Secret_Blob{Blob: name}, Index: uint32(i), Sealed: chunk})
		}
	}
	return secrets
}

// reseal skips a secret that has left the state since it was read.
func (s State) reseal(reseal *storage.Reseal) error {
	if reseal.GetGeneration() != s.GetLastSealingGeneration() {
		return refusal.Conflict.Errorf("a newer sealing key has been made meanwhile")
	}
	s.SealingGeneration = reseal.GetGeneration()
	for _, secret := range reseal.GetSecrets() {
		if err := s.checkSealed(secret.GetSealed()); err != nil {
			return err
		}
		if key := s.Key(secret.GetKey(), secret.GetIndex()); key != nil {
			key = shallow(key)
			key.Secret = secret.GetSealed()
			s.setKey(secret.GetKey(), secret.GetIndex(), key)
		}
		if blob := s.GetBlobs()[secret.GetBlob()]; int(secret.GetIndex()) < len(blob.GetChunks()) {
			chunks := slices.Clone(blob.GetChunks())
			chunks[secret.GetIndex()] = secret.GetSealed()
			s.Blobs = with(s.GetBlobs(), secret.GetBlob(), &storage.Blob{Chunks: chunks, ChunkCount: blob.GetChunkCount()})
		}
	}
	return nil
}
