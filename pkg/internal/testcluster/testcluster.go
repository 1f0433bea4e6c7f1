// Package testcluster builds configs, states and commands for tests.
package testcluster

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// Token is the ID of the worker token that Bare and Found give a cluster.
	Token = "token"
	// Timeout is how long a wave of a Change may take.
	Timeout = time.Minute
)

// Start is when the clusters of this package are made.
func Start() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// Config loads the smallest cluster file, with more YAML after it.
func Config(more string) *config.Cluster {
	return testca.Must(config.Load([]byte("apiVersion: eyewall/v1\nkind: Cluster\nname: test\nkubernetesVersion: v1.34.3\n"+more),
		config.Options{}))
}

// Worker returns a record whose ID and key follow from its name, at 192.0.2.host.
func Worker(name string, host int) *storage.Node {
	return &storage.Node{
		Id: "id-" + name, Name: name, Role: pb.NodeRole_NODE_ROLE_WORKER, Pool: config.DefaultPool,
		Addresses: []string{fmt.Sprint("192.0.2.", host)}, KeyHash: []byte(name), JoinTokenId: Token,
	}
}

// Controller is Worker for a controller.
func Controller(name string, host int) *storage.Node {
	node := Worker(name, host)
	node.Role, node.Pool, node.JoinTokenId = pb.NodeRole_NODE_ROLE_CONTROLLER, config.ControllerPool, ""
	node.Controller = &storage.Controller{Port: 7443, Serving: true}
	return node
}

// Bare returns a settled cluster at revision 1 whose keys are empty, so nothing can be rendered from it.
// Its controllers are c1, c2 and so on, and its workers w1, w2 and so on, from 192.0.2.101.
func Bare(controllers, workers int) state.State {
	s := state.State{State: &storage.State{
		Format: format.Newest, Epoch: 1, Revision: 1, LastRevision: 1, Applier: "c1",
		Revisions: map[uint32]*storage.Revision{1: {Number: 1, ConfigBlob: "config"}},
		Blobs:     map[string]*storage.Blob{"config": {ChunkCount: 1, Chunks: []*storage.Sealed{{}}}},
		Target:    &storage.Target{Revisions: AllAt(1), Keys: map[string]*storage.Trust{}},
		Nodes:     map[string]*storage.Node{},
		Keyrings:  map[string]*storage.Keyring{},
	}}
	for _, name := range desired.KeyNames() {
		s.Keyrings[name] = &storage.Keyring{Generations: map[uint32]*storage.Key{1: {}}}
		s.Target.Keys[name] = &storage.Trust{Signer: 1, Accepted: []uint32{1}}
	}
	for i := range controllers {
		node := Controller(fmt.Sprint("c", i+1), i+1)
		node.Subnet = uint32(i)
		s.Nodes[node.GetName()] = node
	}
	return withWorkers(s, workers)
}

// Found returns a real cluster that is being brought up, with the controller c1 and workers as in Bare.
func Found(c *config.Cluster, workers int) (*desired.Resolver, state.State) {
	resolver := desired.NewResolver(seal.Generate())
	s := testca.Must(resolver.Found(c, Controller("c1", 1), identity.Identity{Role: identity.Admin, Name: "admin", ID: "admin"}, Start()))
	return resolver, withWorkers(s, workers)
}

func withWorkers(s state.State, workers int) state.State {
	s = Apply(s, CreateToken(&storage.JoinToken{Id: Token}))
	for i := 1; i <= workers; i++ {
		s = Apply(s, Enroll(s, Worker(fmt.Sprint("w", i), 100+i)))
	}
	return s
}

// AllAt puts every part of a cluster at one revision.
func AllAt(n uint32) *storage.Revisions {
	return &storage.Revisions{Etcd: n, Apiserver: n, Managers: n, Kubelet: n, Addons: n}
}

// Apply applies commands that must succeed. Those with no time happen at Start.
func Apply(s state.State, commands ...*storage.Command) state.State {
	for _, command := range commands {
		if command.GetTime() == nil {
			command.Time = timestamppb.New(Start())
		}
		var err error
		if s, _, err = state.Apply(s, command); err != nil {
			panic(fmt.Errorf("apply %v: %w", command, err))
		}
	}
	return s
}

// CreateToken stores token as a worker token that was made at Start.
func CreateToken(token *storage.JoinToken) *storage.Command {
	token.Role, token.CreateTime = pb.NodeRole_NODE_ROLE_WORKER, timestamppb.New(Start())
	return &storage.Command{Action: &storage.Command_CreateJoinToken{CreateJoinToken: token}}
}

// Enroll joins a node to s.
func Enroll(s state.State, node *storage.Node) *storage.Command {
	return &storage.Command{
		Action: &storage.Command_EnrollNode{EnrollNode: &storage.EnrollNode{Node: node, Revision: s.GetRevision(), MaxNodes: 100}},
	}
}

// Remove removes a node that Worker or Controller made.
func Remove(name string) *storage.Command {
	return &storage.Command{Action: &storage.Command_RemoveNode{RemoveNode: &storage.RemoveNode{Name: name, Id: "id-" + name}}}
}

// Change adds the next revision of s, with the same config, and rolls it out in waves of two.
func Change(s state.State) *storage.Command {
	number := s.GetLastRevision() + 1
	return &storage.Command{Action: &storage.Command_AddRevision{AddRevision: &storage.AddRevision{
		Base:      s.GetRevision(),
		Revision:  &storage.Revision{Number: number, ConfigBlob: s.GetRevisions()[s.GetRevision()].GetConfigBlob()},
		Operation: operation.Change("change", number, config.Rollout{Timeout: config.Duration(Timeout), MaxUnavailable: "2"}, s.NodeCount()),
		Pools:     []string{config.ControllerPool, config.DefaultPool},
	}}}
}

// Rotate starts a rotation of a Bare cluster, with an empty key.
func Rotate(s state.State, name string, overlap time.Duration) *storage.Command {
	rotation, start := &storage.Rotation{Key: name, Overlap: durationpb.New(overlap)}, &storage.StartOperation{}
	if name != state.SealingKey {
		rotation.Generation, start.Key = s.NextGeneration(name), &storage.Key{}
	}
	start.Operation = operation.Rotate(s, rotation, config.Rollout{Timeout: config.Duration(Timeout), MaxUnavailable: "2"})
	return &storage.Command{Action: &storage.Command_StartOperation{StartOperation: start}}
}

// Step wraps a step of an operation.
func Step(step *storage.StepOperation) *storage.Command {
	return &storage.Command{Action: &storage.Command_StepOperation{StepOperation: step}}
}
