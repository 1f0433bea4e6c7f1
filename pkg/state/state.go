// Package state is the replicated state and the commands that change it.
//
// A State is never modified: Apply returns a new one that shares what did not change. Apply reads
// no clock and no randomness, and checks every precondition itself, so replicas agree.
package state

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Format is the first format of snapshots and commands.
//
// Deprecated: there are newer ones. A State says which it has, and CheckFormat whether this release reads it.
const Format = 1

// maxReceipts covers far more writes than can happen while one client retries.
const maxReceipts = 1024

// State is one version of the replicated state. Nothing reachable from it may be modified.
// Its fields are all filled unless it comes of Lean.
type State struct {
	*storage.State
	index *index
}

// Empty returns the state of a replica that has heard nothing yet.
func Empty() State { return State{State: &storage.State{Format: format.Newest}} }

// Exists reports whether s holds a cluster.
func (s State) Exists() bool { return s.GetEpoch() > 0 }

// Marshal returns a snapshot. Equal states give equal bytes.
func (s State) Marshal() ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(s.Filled().State)
}

// Unmarshal reads a snapshot.
func Unmarshal(data []byte) (State, error) {
	s := State{State: &storage.State{}}
	if err := proto.Unmarshal(data, s.State); err != nil {
		return State{}, fmt.Errorf("decode the state: %w", err)
	}
	s.index = newIndex(s.State)
	return s, CheckFormat(s.GetFormat())
}

// CheckFormat refuses data that a newer release wrote.
func CheckFormat(has uint32) error {
	if has > format.Newest {
		return fmt.Errorf("the data has format %d and this release reads up to %d; run the newer release that wrote it", has, format.Newest)
	}
	return nil
}

// Apply returns the state after a command, and the ID of what the command made, if anything.
// A refused command changes nothing.
func Apply(s State, command *storage.Command) (State, string, error) {
	if result, done := s.Receipt(command.GetReceiptKey()); done {
		return s, result, nil
	}
	next := s.successor()
	result, err := next.apply(command)
	if err != nil {
		return s, "", err
	}
	next.Serial++
	if command.GetAudit() != "" {
		next.record(command.GetTime(), command.GetActor(), command.GetAudit(), outcomeOf(command))
	}
	if key := command.GetReceiptKey(); key != "" {
		kept := s.GetReceipts()[max(0, len(s.GetReceipts())-maxReceipts+1):]
		next.Receipts = append(slices.Clip(kept), &storage.Receipt{Key: key, Result: result})
	}
	return next, result, nil
}

// apply may set the fields of s, which is a shallow copy, but must copy whatever they point to.
func (s State) apply(c *storage.Command) (string, error) {
	switch action := c.GetAction().(type) {
	case *storage.Command_PutChunk:
		return "", s.putChunk(action.PutChunk)
	case *storage.Command_AddRevision:
		return s.addRevision(c, action.AddRevision)
	case *storage.Command_StepOperation:
		return "", s.stepOperation(c, action.StepOperation)
	case *storage.Command_StepMaintenance:
		return "", s.stepMaintenance(c, action.StepMaintenance)
	case *storage.Command_CreateJoinToken:
		return action.CreateJoinToken.GetId(), s.createJoinToken(c, action.CreateJoinToken)
	case *storage.Command_RevokeJoinToken:
		return "", s.revokeJoinToken(c, action.RevokeJoinToken.GetId())
	case *storage.Command_EnrollNode:
		return s.enrollNode(c, action.EnrollNode)
	case *storage.Command_RemoveNode:
		return action.RemoveNode.GetId(), s.removeNode(c, action.RemoveNode)
	case *storage.Command_UpdateController:
		return "", s.updateController(action.UpdateController)
	case *storage.Command_SetApplier:
		return "", s.setApplier(action.SetApplier.GetName())
	case *storage.Command_ControlOperation:
		return "", s.controlOperation(c, action.ControlOperation)
	case *storage.Command_StartOperation:
		return s.startOperation(c, action.StartOperation)
	case *storage.Command_AmendRotation:
		return s.amendRotation(action.AmendRotation)
	case *storage.Command_AnswerLeak:
		return s.answerLeak(c, action.AnswerLeak)
	case *storage.Command_StepRotateAll:
		return s.stepRotateAll(c, action.StepRotateAll)
	case *storage.Command_RetireTokens:
		return "", s.retireTokens(c)
	case *storage.Command_ReserveSealingKey:
		return s.reserveSealingKey(), nil
	case *storage.Command_Reseal:
		return "", s.reseal(action.Reseal)
	case *storage.Command_CreateAccess:
		return action.CreateAccess.GetId(), s.createAccess(c, action.CreateAccess)
	case *storage.Command_RevokeAccess:
		return "", s.revokeAccess(action.RevokeAccess)
	case *storage.Command_RenewAccess:
		s.renewAccess(action.RenewAccess)
		return "", nil
	case *storage.Command_RaiseFormat:
		s.beginRecords(c)
		return "", s.raiseFormat(action.RaiseFormat)
	case *storage.Command_StepRebuild:
		return "", s.stepRebuild(c, action.StepRebuild)
	case *storage.Command_StepBars:
		s.stepBars(action.StepBars)
		return "", nil
	case *storage.Command_RecordKubeconfig:
		s.recordKubeconfig(c.GetTime().AsTime(), action.RecordKubeconfig.GetKubeconfig())
		s.recordCalls(action.RecordKubeconfig.GetEntry())
		return "", nil
	case *storage.Command_RecordCalls:
		s.recordCalls(action.RecordCalls.GetEntries()...)
		return "", nil
	case *storage.Command_Note:
		return "", nil
	case *storage.Command_NoteBackup:
		if s.BackupTime = c.GetTime(); action.NoteBackup.GetScheduled() {
			s.ScheduledBackupTime = c.GetTime()
		}
		return "", nil
	default:
		return "", refusal.Invalid.Errorf("the command has no action that this release knows")
	}
}

// Receipt returns the result of the write with this key, if it has happened.
func (s State) Receipt(key string) (result string, done bool) {
	if key == "" {
		return "", false
	}
	for _, receipt := range s.GetReceipts() {
		if receipt.GetKey() == key {
			return receipt.GetResult(), true
		}
	}
	return "", false
}

// shallow copies a message but shares its maps, lists and submessages.
func shallow[M proto.Message](m M) M {
	from := m.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return to.Interface().(M)
}

// with returns a copy of m that has one more entry.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := maps.Clone(m)
	if next == nil {
		next = map[K]V{}
	}
	next[key] = value
	return next
}

// without returns a copy of m that lacks the entries for which drop is true.
func without[K comparable, V any](m map[K]V, drop func(K, V) bool) map[K]V {
	next := maps.Clone(m)
	maps.DeleteFunc(next, drop)
	return next
}
