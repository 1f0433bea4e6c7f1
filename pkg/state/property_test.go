package state_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// subnets is small, so that histories fill the pod range.
const subnets = 5

func pick[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

func anyName(t *rapid.T) string { return pick(t, "c1", "c2", "w1", "w2", "w3", "w4") }

func anyToken(t *rapid.T) string { return pick(t, tc.Token, "a", "b") }

// generators are by the name of the action. They draw from few values, so that commands collide.
func generators() map[protoreflect.Name]func(*rapid.T, state.State) *storage.Command {
	return map[protoreflect.Name]func(*rapid.T, state.State) *storage.Command{
		"put_chunk": func(t *rapid.T, _ state.State) *storage.Command {
			return chunk(pick(t, "a", "b"), pick[uint32](t, 0, 1, 2), pick[uint32](t, 1, 2, 3))
		},
		"add_revision": func(t *rapid.T, s state.State) *storage.Command {
			c := tc.Change(s)
			add := c.GetAddRevision()
			add.Base -= pick[uint32](t, 0, 0, 1)
			add.Revision.ContentBlobs = pick(t, nil, nil, []string{"a"})
			add.Operation.Phases = add.Operation.Phases[:pick(t, 2, 2, 0)]
			return c
		},
		"step_operation":   anyStep,
		"step_maintenance": anyMaintenanceStep,
		"step_rebuild":     anyRebuildStep,
		"create_join_token": func(t *rapid.T, _ state.State) *storage.Command {
			return tc.CreateToken(&storage.JoinToken{Id: anyToken(t), MaxUses: pick[uint32](t, 0, 1)})
		},
		"revoke_join_token": func(t *rapid.T, _ state.State) *storage.Command { return revoke(pick(t, "a", "b")) },
		"enroll_node": func(t *rapid.T, s state.State) *storage.Command {
			node := tc.Worker(anyName(t), pick(t, 101, 102, 103, 104, 1))
			node.JoinTokenId, node.KeyHash = anyToken(t), pick(t, node.KeyHash, []byte("another"))
			c := tc.Enroll(s, node)
			c.GetEnrollNode().MaxNodes, c.GetEnrollNode().Replaces = subnets, []string{"id-" + anyName(t), "id-" + node.GetName()}[:pick(t, 0, 1, 2)]
			return c
		},
		"remove_node": func(t *rapid.T, _ state.State) *storage.Command {
			c := tc.Remove(anyName(t))
			c.GetRemoveNode().Permanent, c.GetRemoveNode().Finish = pick(t, false, true), pick(t, false, true)
			c.GetRemoveNode().Compromised = pick(t, false, true)
			return c
		},
		"step_bars": func(t *rapid.T, _ state.State) *storage.Command {
			step := &storage.StepBars{Standing: []string{"id-" + anyName(t)}, Ended: []string{"id-" + anyName(t)}}
			step.EndTime = timestamppb.New(tc.Start())
			return &storage.Command{Action: &storage.Command_StepBars{StepBars: step}}
		},
		"control_operation": func(t *rapid.T, s state.State) *storage.Command {
			control := &storage.ControlOperation{Id: pick(t, append(s.Unfinished(), nil)...).GetId(), Control: pick[pb.Control](t, 0, 1, 2, 3)}
			return &storage.Command{Action: &storage.Command_ControlOperation{ControlOperation: control}}
		},
		"note": func(*rapid.T, state.State) *storage.Command {
			return &storage.Command{Audit: "look", Action: &storage.Command_Note{Note: &storage.Note{}}}
		},
		"note_backup": func(*rapid.T, state.State) *storage.Command {
			return &storage.Command{Action: &storage.Command_NoteBackup{NoteBackup: &storage.NoteBackup{}}}
		},
		"update_controller": func(t *rapid.T, _ state.State) *storage.Command {
			return updateController(anyName(t), pick[uint32](t, 1, 2))
		},
		"start_operation": func(t *rapid.T, s state.State) *storage.Command {
			switch pick(t, "rotation", "rotation", "rebuild", "reboot") {
			case "rebuild":
				return rebuildOf(s, pick(t, "c1", "c2"))
			case "reboot":
				op := operation.Reboot(s, []string{anyName(t)}, tc.Config("").Rollout)
				return &storage.Command{Action: &storage.Command_StartOperation{StartOperation: &storage.StartOperation{Operation: op}}}
			}
			name := pick(t, state.BootstrapToken, state.EtcdCA, state.EyewallCA, state.SealingKey)
			return tc.Rotate(s, name, pick(t, 0, time.Second))
		},
		"amend_rotation": func(t *rapid.T, s state.State) *storage.Command {
			amend := &storage.AmendRotation{Id: pick(t, append(s.Unfinished(), nil)...).GetId(), Force: pick(t, false, true)}
			return &storage.Command{Action: &storage.Command_AmendRotation{AmendRotation: amend}}
		},
		"retire_tokens": func(*rapid.T, state.State) *storage.Command { return retireTokens() },
		"reserve_sealing_key": func(*rapid.T, state.State) *storage.Command {
			return &storage.Command{Action: &storage.Command_ReserveSealingKey{ReserveSealingKey: &storage.ReserveSealingKey{}}}
		},
		"reseal": func(t *rapid.T, s state.State) *storage.Command {
			sealed := &storage.Sealed{Generation: s.GetLastSealingGeneration()}
			return &storage.Command{Action: &storage.Command_Reseal{Reseal: &storage.Reseal{Generation: sealed.GetGeneration() + pick[uint32](t, 0,
				0, 1), Secrets: []*storage.Reseal_Secret{
				{Owner: &storage.Reseal_Secret_Key{Key: state.EtcdCA}, Index: pick[uint32](t, 1, 2), Sealed: sealed},
				{Owner: &storage.Reseal_Secret_Blob{Blob: pick(t, "config", "a")}, Index: pick[uint32](t, 0, 1), Sealed: sealed},
			}}}}
		},
		"create_access": func(t *rapid.T, _ state.State) *storage.Command {
			access := &storage.Access{Id: anyToken(t), Name: anyName(t), ExpireTime: timestamppb.New(tc.Start().Add(time.Hour))}
			return &storage.Command{Action: &storage.Command_CreateAccess{CreateAccess: access}}
		},
		"revoke_access": func(t *rapid.T, _ state.State) *storage.Command {
			return &storage.Command{
				Action: &storage.Command_RevokeAccess{RevokeAccess: &storage.RevokeAccess{Name: anyName(t), NextId: pick(t, "", "next")}},
			}
		},
		"renew_access": func(t *rapid.T, _ state.State) *storage.Command {
			return &storage.Command{Action: &storage.Command_RenewAccess{RenewAccess: &storage.RenewAccess{Name: anyName(t), Id: anyToken(t)}}}
		},
		"raise_format": func(t *rapid.T, _ state.State) *storage.Command {
			raise := &storage.RaiseFormat{Format: pick[uint32](t, 1, 2, 99), ControllerIds: []string{"id-c1", "id-" + anyName(t)}}
			return &storage.Command{Action: &storage.Command_RaiseFormat{RaiseFormat: raise}}
		},
		"record_calls": func(t *rapid.T, _ state.State) *storage.Command {
			entries := []*pb.AuditEntry{{Kind: pick(t, readKind, refusalKind), Actor: anyName(t), Count: 1}, {Kind: readKind, Count: 2}}
			return &storage.Command{Action: &storage.Command_RecordCalls{RecordCalls: &storage.RecordCalls{Entries: entries}}}
		},
		"record_kubeconfig": func(t *rapid.T, _ state.State) *storage.Command {
			issued := &pb.IssuedKubeconfig{Issuer: pick(t, "a", "b"), BootstrapToken: pick(t, false, true), Count: 1}
			return &storage.Command{Action: &storage.Command_RecordKubeconfig{RecordKubeconfig: &storage.RecordKubeconfig{
				Kubeconfig: &storage.Kubeconfig{Issued: issued, Generation: pick[uint32](t, 1, 2)}, Entry: &pb.AuditEntry{Kind: readKind, Count: 1},
			}}}
		},
		"answer_leak": func(t *rapid.T, s state.State) *storage.Command {
			holder := &storage.Holder{Name: anyName(t), Id: anyToken(t)}
			all := &storage.StartOperation{Operation: operation.RotateAll([]string{"access/a"}, nil, holder)}
			remove := tc.Remove(anyName(t)).GetRemoveNode()
			remove.Permanent, remove.Compromised = true, true
			return &storage.Command{Action: &storage.Command_AnswerLeak{AnswerLeak: &storage.AnswerLeak{
				Holder: holder, Removals: []*storage.RemoveNode{remove}[:pick(t, 0, 1)], Controllers: []string{"c1", "c2"}[:pick(t, 1, 2, 2)],
				Start: pick(t, all, all, tc.Rotate(s, state.EyewallCA, 0).GetStartOperation()),
			}}}
		},
		"step_rotate_all": func(t *rapid.T, s state.State) *storage.Command {
			start := tc.Rotate(s, pick(t, state.EyewallCA, state.SealingKey), 0).GetStartOperation()
			begin := &storage.StepRotateAll_Begin{Index: pick[uint32](t, 0, 1, 99), Start: pick(t, start, nil)}
			step := pick(t,
				&storage.StepRotateAll{Step: &storage.StepRotateAll_Begin_{Begin: begin}},
				&storage.StepRotateAll{Step: &storage.StepRotateAll_Resume{Resume: &storage.RotateAll_Choices{Force: pick(t, false, true)}}},
				&storage.StepRotateAll{Step: &storage.StepRotateAll_Renewed_{Renewed: &storage.StepRotateAll_Renewed{}}},
				&storage.StepRotateAll{})
			step.Id = s.RotatingAll().GetId()
			return &storage.Command{Action: &storage.Command_StepRotateAll{StepRotateAll: step}}
		},
		"set_applier": func(t *rapid.T, _ state.State) *storage.Command { return setApplier(anyName(t)) },
	}
}

func anyStep(t *rapid.T, s state.State) *storage.Command {
	op := pick(t, append(s.Unfinished(), nil)...)
	step := pick(t,
		&storage.StepOperation{
			Step: &storage.StepOperation_Move_{Move: &storage.StepOperation_Move{Nodes: []string{anyName(t)}, All: pick(t, false, true)}},
		},
		endPhase(0, 0).GetStepOperation(),
		&storage.StepOperation{Step: &storage.StepOperation_Revert{Revert: &pb.Failure{}}},
		&storage.StepOperation{Step: &storage.StepOperation_Pause{Pause: &pb.Failure{}}},
		&storage.StepOperation{Step: &storage.StepOperation_Start_{Start: &storage.StepOperation_Start{}}},
		&storage.StepOperation{Step: &storage.StepOperation_GiveWay_{GiveWay: &storage.StepOperation_GiveWay{}}},
		&storage.StepOperation{})
	step.Id, step.Steps = op.GetId(), op.GetSteps()
	return tc.Step(step)
}

func anyMaintenanceStep(t *rapid.T, s state.State) *storage.Command {
	op := pick(t, append(s.Unfinished(), nil)...)
	step := pick(t,
		&storage.StepMaintenance{Turns: []*storage.Turn{{Node: anyName(t), Stage: storage.Turn_STAGE_REBOOT, Failure: pick(t, "", "a cause")}}},
		&storage.StepMaintenance{Ended: []*storage.StepMaintenance_Ended{{Node: anyName(t), Done: true, StillAsking: pick(t, "", "boot")}}},
		&storage.StepMaintenance{End: true, Missed: pick(t, "", "a cause")})
	step.Id, step.Steps = op.GetId(), op.GetSteps()
	return &storage.Command{Action: &storage.Command_StepMaintenance{StepMaintenance: step}}
}

func actions() protoreflect.OneofDescriptor {
	return (&storage.Command{}).ProtoReflect().Descriptor().Oneofs().ByName("action")
}

func TestEveryActionHasAGenerator(t *testing.T) {
	for i := range actions().Fields().Len() {
		if name := actions().Fields().Get(i).Name(); generators()[name] == nil {
			t.Errorf("add a generator for %s", name)
		}
	}
}

func TestApplyIsPureAndReplicasAgree(t *testing.T) {
	names := slices.Sorted(maps.Keys(generators()))
	rapid.Check(t, func(t *rapid.T) {
		s, now := tc.Bare(2, 1), tc.Start()
		states, snapshots := []state.State{s}, [][]byte{testca.Must(s.Marshal())}
		lean := s.Lean()
		leans := []state.State{lean}
		var log [][]byte
		for range rapid.IntRange(10, 40).Draw(t, "commands") {
			name := pick(t, names...)
			c := generators()[name](t, s)
			if made := c.ProtoReflect().WhichOneof(actions()).Name(); made != name {
				t.Fatalf("the generator of %s made %s", name, made)
			}
			now = now.Add(pick(t, 0, time.Second, 20*24*time.Hour))
			c.Time, c.ReceiptKey = timestamppb.New(now), pick(t, "", fmt.Sprint(len(log)))
			log = append(log, testca.Must(proto.Marshal(c)))

			next, result, err := state.Apply(s, c)
			switch {
			case err != nil && next != s:
				t.Fatalf("the refusal %q changed the state", err)
			case err == nil && next.GetSerial() != s.GetSerial()+1:
				t.Fatalf("the serial went from %d to %d", s.GetSerial(), next.GetSerial())
			case err == nil && c.GetReceiptKey() != "":
				if again, same, err := state.Apply(next, c); again != next || same != result || err != nil {
					t.Fatalf("a retry happened again: %q, then %q, %v", result, same, err)
				}
			}
			nextLean, leanResult, leanErr := state.Apply(lean, c)
			if leanResult != result || fmt.Sprint(leanErr) != fmt.Sprint(err) {
				t.Fatalf("the lean state gives %q, %v, and the filled one %q, %v", leanResult, leanErr, result, err)
			}
			s, lean, leans = next, nextLean, append(leans, nextLean)
			checkInvariants(t, s)
			states, snapshots = append(states, s), append(snapshots, testca.Must(s.Marshal()))
		}

		for cut, snapshot := range snapshots {
			if !bytes.Equal(testca.Must(states[cut].Marshal()), snapshot) {
				t.Fatalf("state %d was modified by a later command", cut)
			}
			replica := testca.Must(state.Unmarshal(snapshot))
			if (len(log)-cut)%4 == 0 {
				checkLean(t, leans[cut], states[cut])
				replica = replica.Lean()
			}
			for _, entry := range log[cut:] {
				c := &storage.Command{}
				if err := proto.Unmarshal(entry, c); err != nil {
					t.Fatal(err)
				}
				replica, _, _ = state.Apply(replica, c)
			}
			if !bytes.Equal(testca.Must(replica.Marshal()), snapshots[len(log)]) {
				t.Fatalf("a replica restored at %d differs", cut)
			}
		}
	})
}

func checkInvariants(t *rapid.T, s state.State) {
	fresh := state.State{State: s.State}
	if !slices.Equal(s.SortedNodes(), fresh.SortedNodes()) || !slices.Equal(s.Controllers(), fresh.Controllers()) {
		t.Fatalf("the index has %v, and the state %v", s.SortedNodes(), s.GetNodes())
	}
	holders := map[string]string{}
	for name, node := range s.GetNodes() {
		if name != node.GetName() || node.GetSubnet() >= subnets {
			t.Fatalf("the record of %s is %v", name, node)
		}
		for _, held := range append([]string{fmt.Sprint("subnet ", node.GetSubnet()), "key " + string(node.GetKeyHash())},
			node.GetAddresses()...) {
			if other, taken := holders[held]; taken {
				t.Fatalf("%s and %s both have %s", name, other, held)
			}
			holders[held] = name
		}
	}
	for _, token := range s.GetJoinTokens() {
		if token.GetMaxUses() > 0 && token.GetUses() > token.GetMaxUses() {
			t.Fatalf("a token was used too often: %v", token)
		}
	}
	for name := range s.GetNodes() {
		for key, trust := range s.TargetOf(name).GetKeys() {
			missing := func(generation uint32) bool { return s.Key(key, generation) == nil }
			if slices.ContainsFunc(trust.GetAccepted(), missing) || !slices.Contains(trust.GetAccepted(), trust.GetSigner()) {
				t.Fatalf("%s should have %v of the %s key, and the state has %v", name, trust, key, s.Generations(key))
			}
		}
	}
	if !s.HasBlob(s.GetRevisions()[s.GetRevision()].GetConfigBlob()) || s.GetNodes()[s.GetApplier()].GetController() == nil {
		t.Fatalf("revision %d has no config, or the applier %s is no controller", s.GetRevision(), s.GetApplier())
	}
}
