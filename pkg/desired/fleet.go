package desired

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// keptRenderings covers the targets that a few operations are between.
const keptRenderings = 12

// fleet is what is known of one state.
type fleet struct {
	state       state.State
	nodes       []*storage.Node
	controllers []render.Node
	servers     []string
	membership  string
	// moving are the operations that can give a node another target than the cluster's.
	moving []*storage.Operation
	// reboots holds the orders that stand, by node ID.
	reboots map[string]*pb.RebootOrder
	// yielding has the names of the controllers that should not hold the virtual IP.
	yielding map[string]bool
	// byMoves holds a rendering for each combination of those that has been asked for.
	byMoves map[string]*rendering
}

// rendering is what has been rendered for one target and membership. What nodes share is rendered once.
type rendering struct {
	key    string
	target *render.Target
	// parts are those that hold the bootstrap token.
	parts memo
	*hostRendering
	// bundles are those of the nodes that do not apply the addons. Of the bootstrap tokens they hold only the one in use, which is token.
	token   uint32
	bundles map[string]cachedBundle
}

// hostRendering is the share of a rendering that no bootstrap token changes, which is all that grows with the cluster.
type hostRendering struct {
	hostKey  string
	renewals map[string]uint32
	// hosts holds each node's own part, and entries its piece of the applier's.
	hosts, entries map[string]hostPart
	// listing holds the parts that list the nodes, for as long as listed are the nodes.
	listing memo
	listed  []*storage.Node
}

// Records are compared by pointer, which is sound because a record is never modified.
type (
	hostPart struct {
		record *storage.Node
		part   *pb.Part
	}
	cachedBundle struct {
		record *storage.Node
		bundle *Bundle
	}
)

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

func (r *Resolver) fleetOf(s state.State) *fleet {
	if r.fleet != nil && r.fleet.state == s {
		return r.fleet
	}
	f := &fleet{
		state: s, nodes: s.SortedNodes(), servers: s.Servers(), reboots: rebootOrders(s), yielding: yielding(s), byMoves: map[string]*rendering{},
	}
	for _, node := range s.Controllers() {
		if node.GetController().GetServing() {
			f.controllers = append(f.controllers, RenderNode(node))
			f.membership += node.GetId()
		}
	}
	f.membership += fmt.Sprint(f.servers)
	for _, op := range s.GetOperations() {
		if state.CurrentPhase(op).GetTarget() != nil && (op.GetEndTime() == nil || len(op.GetMoved()) > 0) {
			f.moving = append(f.moving, op)
		}
	}
	r.fleet = f
	return f
}

// renderingOf returns that of a node's target, as if the operation supposed, unless it is nil, had moved the node or not.
func (r *Resolver) renderingOf(f *fleet, node *storage.Node, supposed *storage.Operation, moved bool) (*rendering, error) {
	moves := make([]byte, 0, 16)
	for i, op := range f.moving {
		if op == supposed && moved || op != supposed && state.HasMoved(op, node.GetName()) {
			moves = append(moves, byte(i))
		}
	}
	if found := f.byMoves[string(moves)]; found != nil {
		return found, nil
	}
	target := f.state.GetTarget()
	for _, i := range moves {
		target = state.Overlay(target, state.CurrentPhase(f.moving[i]).GetTarget())
	}
	rendered, err := r.rendering(f, target)
	f.byMoves[string(moves)] = rendered
	return rendered, err
}

func (r *Resolver) rendering(f *fleet, target *storage.Target) (*rendering, error) {
	key, hostKey := f.keyOf(target), f.keyOf(state.Overlay(target, &storage.Target{Keys: map[string]*storage.Trust{state.BootstrapToken: {}}}))
	if i := slices.IndexFunc(r.renderings, func(other *rendering) bool { return other.key == key }); i >= 0 {
		found := r.renderings[i]
		r.renderings = slices.Insert(slices.Delete(r.renderings, i, i+1), 0, found)
		return found, nil
	}
	t, err := r.open(f, target)
	if err != nil {
		return nil, err
	}
	rendered := &rendering{key: key, target: t, parts: memo{}, token: target.GetKeys()[state.BootstrapToken].GetSigner()}
	if i := slices.IndexFunc(r.renderings, func(other *rendering) bool {
		return other.hostKey == hostKey && other.token == rendered.token
	}); i >= 0 {
		rendered.bundles = r.renderings[i].bundles
	} else {
		rendered.bundles = map[string]cachedBundle{}
	}
	if i := slices.IndexFunc(r.renderings, func(other *rendering) bool { return other.hostKey == hostKey }); i >= 0 {
		rendered.hostRendering = r.renderings[i].hostRendering
	} else {
		rendered.hostRendering = &hostRendering{
			hostKey: hostKey, renewals: target.GetRenewals(), hosts: map[string]hostPart{}, entries: map[string]hostPart{},
		}
	}
	// Each can hold the largest addons, so only as many are kept as the operations under way can use.
	r.renderings = append([]*rendering{rendered}, r.renderings[:min(len(r.renderings), keptRenderings, 1+2*len(f.moving))]...)
	return rendered, nil
}

func (f *fleet) keyOf(target *storage.Target) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(target) // It came from the state, which encodes.
	return f.membership + string(encoded)
}

func (r *Resolver) open(f *fleet, target *storage.Target) (t *render.Target, err error) {
	t = &render.Target{Controllers: f.controllers, Servers: f.servers, Renewal: target.GetRenewals()[state.Leaves]}
	t.Issuers = keptIssuers(target)
	t.AdoptedFrom, t.Stage, t.Old = f.state.GetAdoption().GetTool(), target.GetStage(), oldHosts(f.state)
	revisions := target.GetRevisions()
	for c, number := range map[**config.Cluster]uint32{
		&t.Configs.Etcd: revisions.GetEtcd(), &t.Configs.APIServer: revisions.GetApiserver(), &t.Configs.Managers: revisions.GetManagers(),
		&t.Configs.Kubelet: revisions.GetKubelet(), &t.Configs.Addons: revisions.GetAddons(),
	} {
		if *c, err = r.Config(f.state, number); err != nil {
			return nil, err
		}
	}
	keyring := func(name string) (render.Keyring, error) { return r.keyring(f.state, name, target.GetKeys()[name]) }
	if t.Keys, err = RenderKeys(keyring); err != nil {
		return nil, err
	}
	t.Keys.Eyewall, err = keyring(state.EyewallCA)
	return t, err
}

func (f *fleet) bundle(r *rendering, node *storage.Node) (*Bundle, error) {
	t := r.target
	applies := node.GetName() == f.state.GetApplier() && !adoption.Before(t.Stage, adoption.Addons)
	routed := t.Configs.Kubelet.Network.Provider == config.Routed
	if cached := r.bundles[node.GetName()]; cached.record == node && !applies {
		return cached.bundle, nil
	}
	parts := make([]*pb.Part, 0, 2)
	var failure error
	add := func(part *pb.Part, err error) { parts, failure = append(parts, part), cmp.Or(failure, err) }
	add(r.parts.get("pool/"+node.GetPool(), func() (*pb.Spec, error) { return render.Pool(t, node.GetPool()) }))
	add(r.host(node))
	if routed || applies {
		r.list(f)
	}
	if routed {
		add(r.listing.get("routes", func() (*pb.Spec, error) { return render.Routes(t, f.renderNodes()), nil }))
	}
	if applies {
		add(r.addons(f))
		add(r.applier(f, node))
		if barred := f.state.BarredNames(); len(barred) > 0 {
			// While the nodes stay the same, names only leave this list.
			add(r.listing.get(fmt.Sprint("barred/", len(barred)), func() (*pb.Spec, error) { return render.Bar(t, barred) }))
		}
	}
	if failure != nil {
		return nil, fmt.Errorf("render the bundle of %s: %w", node.GetName(), failure)
	}
	b := &Bundle{parts, bundle.Hash(parts)}
	if !routed && !applies {
		r.bundles[node.GetName()] = cachedBundle{node, b}
	}
	return b, nil
}

// list forgets what was rendered for other nodes than those of f. Removed nodes come and go only together with those.
func (r *rendering) list(f *fleet) {
	if len(r.listed) == len(f.nodes) && &r.listed[0] == &f.nodes[0] {
		return
	}
	r.listed, r.listing = f.nodes, memo{}
	if max(len(r.hosts), len(r.entries)) > len(f.nodes) {
		gone := func(name string, _ hostPart) bool { return f.state.Node(name) == nil }
		maps.DeleteFunc(r.hosts, gone)
		maps.DeleteFunc(r.entries, gone)
		maps.DeleteFunc(r.bundles, func(name string, _ cachedBundle) bool { return gone(name, hostPart{}) })
	}
}

// addons are apart from the key of the rendering, so that the second node's join renders no host anew.
func (r *rendering) addons(f *fleet) (*pb.Part, error) {
	t := *r.target
	t.SingleNode = render.SingleNode(t.Configs.Addons, func(yield func(string) bool) {
		for _, node := range f.nodes {
			if !yield(node.GetPool()) {
				return
			}
		}
	})
	return r.parts.get(fmt.Sprint("addons/", t.SingleNode), func() (*pb.Spec, error) { return render.Addons(&t) })
}

// applier renders only the nodes that are new to it, so that a join costs the same in any cluster.
func (r *rendering) applier(f *fleet, self *storage.Node) (*pb.Part, error) {
	key := "applier/" + self.GetName()
	if r.listing[key] != nil {
		return r.listing[key], nil
	}
	head, err := bundle.NewPart(render.Applier(r.target, RenderNode(self), nil, f.state.RemovedIDs()))
	pieces := append(make([]*pb.Part, 0, len(f.nodes)+1), head)
	for _, node := range f.nodes {
		entry := r.entries[node.GetName()]
		if entry.record != node && err == nil {
			if entry.part, err = bundle.NewPart(render.ApplierNode(r.target, RenderNode(node))); err == nil {
				r.entries[node.GetName()] = hostPart{node, entry.part}
			}
		}
		pieces = append(pieces, entry.part)
	}
	if err == nil {
		r.listing[key] = bundle.Join(pieces)
	}
	return r.listing[key], err
}

func (f *fleet) renderNodes() []render.Node {
	nodes := make([]render.Node, len(f.nodes))
	for i, node := range f.nodes {
		nodes[i] = RenderNode(node)
	}
	return nodes
}

func (r *rendering) host(node *storage.Node) (*pb.Part, error) {
	if cached := r.hosts[node.GetName()]; cached.record == node {
		return cached.part, nil
	}
	n := RenderNode(node)
	n.Restarts = map[string]uint32{}
	for _, component := range bundle.Processes() {
		n.Restarts[component] = r.renewals[state.Restart(n.Name, component)]
	}
	part, err := pack(render.Host(r.target, n))
	if err == nil {
		r.hosts[node.GetName()] = hostPart{node, part}
	}
	return part, err
}
