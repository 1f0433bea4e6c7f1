package desired

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Found returns the first state of a cluster: new keys, the config as revision 1, one controller,
// one admin, and the operation that brings it up. It completes the founder's record.
func (r *Resolver) Found(c *config.Cluster, founder *storage.Node, admin identity.Identity, now time.Time) (state.State, error) {
	return r.found(c, founder, admin, nil, now)
}

// found takes an inheritance if the cluster runs already.
func (r *Resolver) found(
	c *config.Cluster, founder *storage.Node, admin identity.Identity, from *Inheritance, now time.Time,
) (state.State, error) {
	addresses := Addresses(founder)
	if err := CheckHost(c, founder, len(addresses) > 0 && addresses[0].IsLoopback()); err != nil {
		return state.State{}, err
	}
	founder.Pool, founder.JoinTime = config.ControllerPool, timestamppb.New(now)
	founder.Controller.Serving = true
	founder.Controller.Etcd = &storage.EtcdMember{Founder: true}

	s := state.State{State: &storage.State{
		Format: format.Newest, ClusterName: c.Name, CreateTime: timestamppb.New(now), Epoch: 1, Lineage: identity.NewID(),
		SealingGeneration: 1, Keyrings: map[string]*storage.Keyring{},
		Target: &storage.Target{
			Revisions: &storage.Revisions{Etcd: 1, Apiserver: 1, Managers: 1, Kubelet: 1, Addons: 1},
			Keys:      map[string]*storage.Trust{},
		},
		Nodes:   map[string]*storage.Node{founder.GetName(): founder},
		Applier: founder.GetName(),
		Access:  map[string]*storage.Access{admin.Name: {Id: admin.ID, Name: admin.Name, Role: string(admin.Role)}},
	}}
	for _, name := range KeyNames() {
		key, err := GenerateKey(name, now)
		if err != nil {
			return state.State{}, err
		}
		key = from.keyOr(name, key)
		sealed, err := r.sealKey(s, name, key, now)
		if err != nil {
			return state.State{}, err
		}
		sealed.Unshared = name == state.BootstrapToken && c.Kubelet.HostBound()
		s.Keyrings[name] = &storage.Keyring{Generations: map[uint32]*storage.Key{key.Generation: sealed}}
		s.Target.Keys[name] = &storage.Trust{Signer: key.Generation, Accepted: []uint32{key.Generation}}
	}

	revision, commands, err := r.Pack(s, c)
	if err != nil {
		return state.State{}, err
	}
	revision.Source = "init"
	first := operation.BringUp(founder.GetName())
	if from != nil {
		if err := from.enter(s, c, founder); err != nil {
			return state.State{}, err
		}
		revision.Source, first = "adopt", operation.Inherit(from.Record.GetTool())
	}
	commands = append(commands, &storage.Command{Action: &storage.Command_AddRevision{AddRevision: &storage.AddRevision{
		Revision: revision, Operation: first, Pools: PoolNames(c),
	}}})
	for _, command := range commands {
		command.Time, command.Actor = timestamppb.New(now), identity.Identity{Role: identity.Controller, Name: founder.GetName()}.String()
		if s, _, err = state.Apply(s, command); err != nil {
			return state.State{}, err
		}
	}
	// A config that cannot be rendered must not be stored.
	if _, err = r.Bundle(s, founder); err == nil && from != nil {
		_, err = r.OnceAdopted(s, founder)
	}
	return s, err
}

// Adopt gives a state that Found has just returned an Eyewall CA and join tokens that were made beforehand.
func (r *Resolver) Adopt(s state.State, caCertificate, caKey []byte, tokens []*storage.JoinToken, now time.Time) error {
	generation := Signer(s, state.EyewallCA)
	sealed, err := r.sealKey(s, state.EyewallCA, render.Key{Generation: generation, Public: caCertificate, Secret: caKey}, now)
	if err != nil {
		return err
	}
	s.Keyrings[state.EyewallCA].Generations[generation] = sealed
	s.JoinTokens = map[string]*storage.JoinToken{}
	for _, token := range tokens {
		token.CaGeneration = generation
		s.JoinTokens[token.GetId()] = token
	}
	return nil
}

// PoolNames lists the pools of a config.
func PoolNames(c *config.Cluster) []string {
	var names []string
	for _, pool := range c.NodePools {
		names = append(names, pool.Name)
	}
	return names
}
