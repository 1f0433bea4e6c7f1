package desired

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// maxRevertAfter is how long a node that is cut off waits for a change to turn healthy. Images are
// pulled by then, and starting takes seconds.
const maxRevertAfter = time.Minute

// fleet is what has been rendered for one state.
type fleet struct {
	state       state.State
	controllers []render.Node
	servers     []string
	membership  string
	nodes       []render.Node
	// renderings are by target. Those of the state before stay in reach, since most writes change no target.
	renderings, earlier map[string]*rendering
	// parts are those that list the nodes, and so last for one state only.
	parts memo
}

// rendering is what has been rendered for one target and membership.
type rendering struct {
	target   *render.Target
	parts    memo
	hosts    map[string]hostPart
	renewals map[string]uint32
}

type hostPart struct {
	record *storage.Node
	part   *pb.Part
}

type memo map[string]*pb.Part

func (m memo) get(key string, build func() (*pb.Spec, error)) (*pb.Part, error) {
	if part := m[key]; part != nil {
		return part, nil
	}
	part, err := pack(build())
	if err == nil {
		m[key] = part
	}
	return part, err
}

func pack(spec *pb.Spec, err error) (*pb.Part, error) {
	if err != nil {
		return nil, err
	}
	return bundle.NewPart(spec)
}

// Parts returns the bundle that a node should have.
func (r *Resolver) Parts(s state.State, node *storage.Node) ([]*pb.Part, error) {
	parts, err := r.PartsFor(s, s.TargetOf(node.GetName()), node)
	if trial := trialOf(s, node); trial != nil && err == nil {
		part, err := bundle.NewPart(&pb.Spec{Trial: trial})
		return append(parts, part), err
	}
	return parts, err
}

// trialOf returns nil unless a rollout has moved the node.
func trialOf(s state.State, node *storage.Node) *pb.Trial {
	for _, op := range s.GetOperations() {
		if op.GetEndTime() != nil || state.Queued(op) || !state.HasMoved(op, node.GetName()) {
			continue
		}
		phase := state.CurrentPhase(op)
		if phase.GetOrder() != storage.Order_ORDER_ROLLING || op.GetAllMoved() {
			continue
		}
		trial := &pb.Trial{Id: fmt.Sprintf("%d/%d", op.GetId(), op.GetPhase())}
		if state.Revertible(op) {
			trial.RevertAfter = durationpb.New(min(phase.GetTimeout().AsDuration(), maxRevertAfter))
		}
		// All controllers get the same flags, so the first speaks for the rest. Only a change of config has new ones.
		if op.GetRevision() != 0 && node.GetController().GetServing() && len(op.GetMoved()) == 1 {
			trial.LeadThrough = render.AdminEndpoint(RenderNode(node))
		}
		return trial
	}
	return nil
}

// PartsFor returns the bundle that a node would have under a target. What nodes share is rendered once.
func (r *Resolver) PartsFor(s state.State, target *storage.Target, node *storage.Node) ([]*pb.Part, error) {
	r.fleetMu.Lock()
	defer r.fleetMu.Unlock()
	if r.fleet == nil || r.fleet.state != s {
		r.fleet = newFleet(s, r.fleet)
	}
	f := r.fleet
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(target)
	if err != nil {
		return nil, err
	}
	key := f.membership + string(encoded)
	rendered, err := r.rendering(f, key, target)
	if err != nil {
		return nil, err
	}
	t := rendered.target

	var parts []*pb.Part
	add := func(part *pb.Part, partErr error) {
		if parts = append(parts, part); err == nil {
			err = partErr
		}
	}
	add(rendered.parts.get("pool/"+node.GetPool(), func() (*pb.Spec, error) { return render.Pool(t, node.GetPool()) }))
	add(rendered.host(node))
	if t.Configs.Kubelet.Network.Provider == config.Routed {
		add(f.parts.get("routes/"+key, func() (*pb.Spec, error) { return render.Routes(t, f.allNodes()), nil }))
	}
	if node.GetName() == s.GetApplier() {
		add(rendered.parts.get("addons", func() (*pb.Spec, error) { return render.Addons(t) }))
		add(f.parts.get("applier/"+key, func() (*pb.Spec, error) {
			return render.Applier(t, RenderNode(node), f.allNodes(), slices.Sorted(maps.Keys(s.GetRemovedNodes()))), nil
		}))
		if barred := s.BarredNames(); len(barred) > 0 {
			add(f.parts.get("barred", func() (*pb.Spec, error) { return render.BarKubelets(barred) }))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("render the bundle of %s: %w", node.GetName(), err)
	}
	return parts, nil
}

func newFleet(s state.State, before *fleet) *fleet {
	f := &fleet{state: s, servers: s.Servers(), renderings: map[string]*rendering{}, parts: memo{}}
	for _, node := range s.Controllers() {
		if node.GetController().GetServing() {
			f.controllers = append(f.controllers, RenderNode(node))
			f.membership += node.GetId()
		}
	}
	f.membership += fmt.Sprint(f.servers)
	if before != nil {
		f.earlier = before.renderings
	}
	return f
}

func (f *fleet) allNodes() []render.Node {
	if f.nodes == nil {
		for _, node := range f.state.SortedNodes() {
			f.nodes = append(f.nodes, RenderNode(node))
		}
	}
	return f.nodes
}

func (r *Resolver) rendering(f *fleet, key string, target *storage.Target) (*rendering, error) {
	if f.renderings[key] == nil && f.earlier[key] != nil {
		f.renderings[key] = f.earlier[key]
		if hosts := f.earlier[key].hosts; len(hosts) > len(f.state.GetNodes()) {
			maps.DeleteFunc(hosts, func(name string, _ hostPart) bool { return f.state.GetNodes()[name] == nil })
		}
	}
	if found := f.renderings[key]; found != nil {
		return found, nil
	}

	t := &render.Target{Controllers: f.controllers, Servers: f.servers, Renewal: target.GetRenewals()[state.Leaves]}
	var err error
	revisions := target.GetRevisions()
	for c, number := range map[**config.Cluster]uint32{
		&t.Configs.Etcd: revisions.GetEtcd(), &t.Configs.APIServer: revisions.GetApiserver(), &t.Configs.Managers: revisions.GetManagers(),
		&t.Configs.Kubelet: revisions.GetKubelet(), &t.Configs.Addons: revisions.GetAddons(),
	} {
		if *c, err = r.Config(f.state, number); err != nil {
			return nil, err
		}
	}
	t.Keys, err = RenderKeys(func(name string) (render.Keyring, error) { return r.keyring(f.state, name, target.GetKeys()[name]) })
	if err != nil {
		return nil, err
	}
	if t.Keys.Eyewall, err = r.keyring(f.state, state.EyewallCA, target.GetKeys()[state.EyewallCA]); err != nil {
		return nil, err
	}
	f.renderings[key] = &rendering{target: t, parts: memo{}, hosts: map[string]hostPart{}, renewals: target.GetRenewals()}
	return f.renderings[key], nil
}

// host compares records by pointer, which is sound because a record is never modified.
func (r *rendering) host(node *storage.Node) (*pb.Part, error) {
	if cached := r.hosts[node.GetName()]; cached.record == node {
		return cached.part, nil
	}
	n := RenderNode(node)
	n.Restarts = map[string]uint32{}
	for _, component := range []string{bundle.Kubelet, bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		n.Restarts[component] = r.renewals[state.Restart(n.Name, component)]
	}
	part, err := pack(render.Host(r.target, n))
	if err == nil {
		r.hosts[node.GetName()] = hostPart{node, part}
	}
	return part, err
}
