// Package addons makes a cluster hold the objects of each addon: it applies them, undoes drift,
// prunes what is no longer wanted and judges whether the workloads are available.
//
// Each addon has a worker of its own, so none can hold up another by accident.
package addons

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// syncInterval is how soon a deleted inventory, or a newer applier, is noticed while nothing is being written.
const syncInterval = time.Second

// Config is what a Manager needs from its surroundings. No function may block.
type Config struct {
	Log       *slog.Logger
	Inventory *inventory.Inventory
	// Nodes returns every Node by name, if they are known.
	Nodes func() (states map[string]nodes.State, known bool)
	// Changed is called when Status may have changed.
	Changed func()
	// Repaired is called when drift has been undone. addon is empty for an object that need not be any addon's.
	Repaired func(addon, object, detail string)
}

// Manager holds the wanted addons and what is known of them. It is safe for concurrent use.
type Manager struct {
	config Config
	wake   watch.Signal
	plan   atomic.Pointer[plan]
	// claimed is the version in the inventory's claim. Only Claim and Run use it.
	claimed bundle.Version
	bypass  bypass

	mu      sync.Mutex
	version bundle.Version
	// wanted is in order of precedence.
	wanted []*revision
	// byName has the wanted addons and those that are being removed.
	byName map[string]*revision
	// obstacle says why the inventory is not up to date.
	obstacle string
}

// revision is one content of one addon. A status belongs to a revision, so it cannot outlive the content that earned it.
type revision struct {
	name string
	// spec is nil for an addon that must be removed.
	spec     *pb.Addon
	manifest func() *manifest
	// replaced is closed when Set brings other content.
	replaced chan struct{}
	// applied and rollouts pass from each revision to the next, and are used by one worker at a time.
	applied  map[inventory.Ref]record
	rollouts map[inventory.Ref]rollout
	// heldSince is when pruning began to wait for custom resources. Only the worker uses it.
	heldSince time.Time
	// finalized says that a removed addon's custom resources need no controller any more.
	finalized atomic.Bool
	// Manager.mu guards the judgement.
	judgement
}

// judgement is what a worker has found of a revision.
type judgement struct {
	// status is nil until a worker has judged the revision.
	status *pb.AddonStatus
	// rolling says that a DaemonSet's pods are still being replaced.
	rolling bool
	// nodes are those that the status speaks for, if each needs a pod of the addon.
	nodes map[string]nodes.State
}

// NewManager returns a Manager that wants nothing. Call Set before Claim.
func NewManager(config Config) *Manager {
	return &Manager{config: config, wake: watch.NewSignal(), byName: map[string]*revision{}}
}

// Set replaces the wanted addons. It keeps specs, which must not change afterwards.
func (m *Manager) Set(version bundle.Version, specs []*pb.Addon) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version, m.wanted = version, nil
	listed := map[string]bool{}
	for _, spec := range specs {
		name := spec.GetName()
		if listed[name] {
			continue
		}
		listed[name] = true
		r := m.byName[name]
		if r == nil || r.spec == nil || !proto.Equal(r.spec, spec) {
			r = m.revise(name, spec)
		}
		if name == bundle.CoreAddon {
			m.wanted = slices.Insert(m.wanted, 0, r)
		} else {
			m.wanted = append(m.wanted, r)
		}
	}
	for name, r := range m.byName {
		if !listed[name] && r.spec != nil {
			m.revise(name, nil)
		}
	}
	m.wake.Raise()
}

func (m *Manager) revise(name string, spec *pb.Addon) *revision {
	r := &revision{
		name: name, spec: spec, replaced: make(chan struct{}),
		applied: map[inventory.Ref]record{}, rollouts: map[inventory.Ref]rollout{},
		// Parsing megabytes takes too long for Set.
		manifest: sync.OnceValue(func() *manifest { return parseAddon(spec) }),
	}
	if old := m.byName[name]; old != nil {
		close(old.replaced)
		r.applied, r.rollouts = old.applied, old.rollouts
	}
	m.byName[name] = r
	return r
}

// Status returns the state of each addon, sorted by name.
func (m *Manager) Status() []*pb.AddonStatus {
	live, _ := m.config.Nodes()
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []*pb.AddonStatus
	for _, name := range slices.Sorted(maps.Keys(m.byName)) {
		r := m.byName[name]
		if r.status != nil {
			status := proto.CloneOf(r.status)
			if status.GetAvailable() && outgrown(r.nodes, live) {
				status.Available, status.Message = false, uncounted
				m.wake.Raise()
			}
			all = append(all, status)
			continue
		}
		waiting := "not yet applied"
		if r.spec == nil {
			waiting = "not yet removed"
		} else if r.spec.GetKeep() {
			waiting = "not yet handed over"
		}
		all = append(all, &pb.AddonStatus{Name: name, State: pb.AddonState_ADDON_STATE_PENDING, Message: cmp.Or(m.obstacle, waiting)})
	}
	return all
}

// Claim waits until the inventory records the wanted addons, which entitles this applier to write.
// It fails only when ctx ends.
func (m *Manager) Claim(ctx context.Context, client *conn.Client) error {
	began := time.Now()
	for {
		if _, err := m.record(ctx, client); err == nil {
			return nil
		}
		if !loop.Wait(ctx, loop.Backoff(time.Since(began), syncInterval), m.wake) {
			m.setObstacle(nil)
			return ctx.Err()
		}
	}
}

// Run keeps the addons true until ctx ends or another applier takes over. After it, all are pending.
func (m *Manager) Run(ctx context.Context, client *conn.Client) {
	ctx, cancel := context.WithCancel(ctx)
	supervisor := newSupervisor(m, client)
	var superseded *inventory.SupersededError
	for {
		revisions, err := m.record(ctx, client)
		if err == nil {
			supervisor.reconcile(ctx, revisions)
		}
		if errors.As(err, &superseded) || !loop.Wait(ctx, syncInterval, m.wake) {
			break
		}
	}
	cancel()
	supervisor.wait()

	m.mu.Lock()
	for _, r := range m.byName {
		r.judgement = judgement{}
		if superseded != nil {
			// What the other applier changes is not drift.
			clear(r.applied)
			clear(r.rollouts)
		}
	}
	m.mu.Unlock()
	m.config.Changed()
}

// record brings the plan and the inventory up to date, and returns the revisions that may now be worked on.
func (m *Manager) record(ctx context.Context, client *conn.Client) ([]*revision, error) {
	m.mu.Lock()
	version, wanted := m.version, m.wanted
	m.mu.Unlock()

	var manifests []*manifest
	for _, r := range wanted {
		manifests = append(manifests, r.manifest())
	}
	current := m.plan.Load()
	replan := current == nil || !slices.Equal(current.manifests, manifests)
	if replan {
		// The plan goes first: pruning must know of every object that the inventory may come to list.
		current = newPlan(manifests)
		m.plan.Store(current)
	}
	if replan || version != m.claimed {
		m.config.Inventory.Claim(current.claim(version))
		m.claimed = version
	}
	err := m.config.Inventory.Sync(ctx, client)
	if err != nil {
		err = errors.Join(err, m.mendPolicy(ctx, client, err))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	m.setObstacle(err)
	if err != nil {
		return nil, err
	}
	recorded := m.config.Inventory.Addons()

	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.wanted, wanted) {
		// A Set came in between, and has raised wake.
		return nil, nil
	}
	for _, name := range recorded {
		if m.byName[name] == nil {
			m.revise(name, nil)
			m.config.Changed()
		}
	}
	return slices.Collect(maps.Values(m.byName)), nil
}

func (m *Manager) setObstacle(err error) {
	obstacle := ""
	if err != nil {
		obstacle = conn.Bounded(err.Error())
	}
	m.mu.Lock()
	same := m.obstacle == obstacle
	m.obstacle = obstacle
	m.mu.Unlock()
	if same {
		return
	}
	if err != nil {
		m.config.Log.Warn("addons are held up", "reason", obstacle)
	}
	m.config.Changed()
}

// publish records a worker's judgement. A removed addon leaves the list once its removal is applied.
func (m *Manager) publish(r *revision, found judgement) {
	m.mu.Lock()
	old, status := r.status, found.status
	same := proto.Equal(old, status) && !outgrown(r.nodes, found.nodes)
	r.judgement = found
	if m.byName[r.name] != r || same {
		m.mu.Unlock()
		return
	}
	removed := r.spec == nil && status.GetState() == pb.AddonState_ADDON_STATE_APPLIED
	if removed {
		delete(m.byName, r.name)
	}
	m.mu.Unlock()
	m.config.Changed()

	switch log := m.config.Log.With("addon", r.name); {
	case old.GetState() == status.GetState():
	case removed:
		log.Info("addon removed")
	case r.spec.GetKeep():
		log.Info("addon handed over")
	case status.GetState() == pb.AddonState_ADDON_STATE_APPLIED:
		log.Info("addon applied")
	case status.GetState() == pb.AddonState_ADDON_STATE_FAILED:
		log.Warn("addon failed", "reason", status.GetMessage())
	}
}
