package state

import (
	"slices"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// raiseFormat migrates the state. Each replica does so at the same entry of the log.
func (s State) raiseFormat(raise *storage.RaiseFormat) error {
	if err := CheckFormat(raise.GetFormat()); err != nil {
		return err
	}
	for _, node := range s.Controllers() {
		if !slices.Contains(raise.GetControllerIds(), node.GetId()) {
			return refusal.Conflict.Errorf("the controller %s has joined meanwhile; try again", node.GetName())
		}
	}
	s.Format = max(s.GetFormat(), raise.GetFormat())
	s.Operations = slices.Clone(s.GetOperations())
	for i, op := range s.GetOperations() {
		s.Operations[i] = format.Raise(op)
	}
	return nil
}
