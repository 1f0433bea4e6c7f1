package state

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/undo"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// removedNodeMemory is how long a node that left or was forgotten is remembered. Ephemeral pools
// would otherwise grow the state without end.
const removedNodeMemory = 30 * 24 * time.Hour

// Leaving reports whether a controller is on its way out.
func Leaving(node *storage.Node) bool { return node.GetController().GetLeaveTime() != nil }

// VotesInEtcd reports whether a node is a full member of etcd.
func VotesInEtcd(node *storage.Node) bool {
	member := node.GetController().GetEtcd()
	return member != nil && !member.GetLearner()
}

// EtcdHasRun reports whether any controller has been seen with etcd data.
func (s State) EtcdHasRun() bool {
	return slices.ContainsFunc(s.Controllers(), func(node *storage.Node) bool { return node.GetController().GetEtcd().GetStarted() })
}

func (s State) nodeWithID(name, id string) (*storage.Node, error) {
	node := s.Node(name)
	if node == nil || node.GetId() != id {
		return nil, refusal.NotFound.Errorf("the node %s is not in the cluster", name)
	}
	return node, nil
}

func (s State) removeNode(c *storage.Command, remove *storage.RemoveNode) error {
	node, err := s.nodeWithID(remove.GetName(), remove.GetId())
	switch {
	case err != nil:
		return err
	case node.GetController() != nil && !Leaving(node) && s.takesControllers():
		return s.CheckAdopted("the removal of a controller")
	case node.GetController() == nil || remove.GetFinish() && Leaving(node):
		// Not before, since a controller that is leaving still gets bundles.
		compromised := remove.GetCompromised() || node.GetController().GetCompromised()
		s.TokenLeaked = s.GetTokenLeaked() || compromised
		s.bury(node, &storage.RemovedNode{
			RemoveTime: c.GetTime(), Reason: remove.GetReason(), Permanent: remove.GetPermanent(),
			Compromised: compromised && s.GetFormat() >= BarFormat,
		})
		return nil
	case !remove.GetPermanent() || remove.GetFinish():
		return refusal.Precondition.Errorf("%s is a controller; only a worker can leave. Use `ctl node remove`", node.GetName())
	case !Leaving(node):
		err = s.beginLeaving(node, c.GetTime())
	}
	if remove.GetCompromised() {
		s.editController(s.Node(node.GetName()), func(c *storage.Controller) { c.Compromised = true })
		s.noteLeak(node.GetName())
	}
	return err
}

// Heir returns the controller that takes over what only node does, or why there is none.
func (s State) Heir(node *storage.Node) (*storage.Node, error) {
	others := slices.DeleteFunc(s.Controllers(), func(other *storage.Node) bool { return other == node || Leaving(other) })
	for _, fit := range []func(*storage.Node) bool{
		func(other *storage.Node) bool {
			return other.GetController().GetServing() && other.GetController().GetEtcd() != nil && other.GetController().GetRebuilding() == nil
		},
		VotesInEtcd,
		// If etcd has never run there is nothing to lose, and the heir founds it.
		func(other *storage.Node) bool { return !s.EtcdHasRun() && other.GetController().GetEtcd() == nil },
	} {
		if i := slices.IndexFunc(others, fit); i >= 0 {
			return others[i], nil
		}
	}
	if len(others) == 0 {
		return nil, refusal.Precondition.Errorf("%s is the last controller, and the cluster would lose quorum with it; join another first",
			node.GetName())
	}
	return nil, refusal.Precondition.Errorf("%s is etcd's only voter, and etcd would lose quorum with it; "+
		"wait until another controller has joined in full", node.GetName())
}

// beginLeaving keeps two invariants: some controller serves, and the applier is not leaving.
func (s State) beginLeaving(node *storage.Node, now *timestamppb.Timestamp) error {
	heir, err := s.Heir(node)
	if err != nil {
		return err
	}
	s.editController(node, func(c *storage.Controller) { c.LeaveTime, c.Serving = now, false })
	s.editController(heir, func(c *storage.Controller) {
		if c.Serving = true; c.GetEtcd() == nil {
			c.Etcd = &storage.EtcdMember{Founder: true}
		}
	})
	if s.GetApplier() == node.GetName() {
		s.Applier = heir.GetName()
	}
	return nil
}

func (s State) editController(node *storage.Node, change func(*storage.Controller)) {
	node = proto.CloneOf(node)
	change(node.GetController())
	s.setNode(node.GetName(), node)
}

// bury removes a node, and completes the record that takes its place.
func (s State) bury(node *storage.Node, record *storage.RemovedNode) {
	s.setNode(node.GetName(), nil)
	s.Target = shallow(s.GetTarget())
	s.Target.Renewals = without(s.GetTarget().GetRenewals(), func(name string, _ uint32) bool {
		return strings.HasPrefix(name, Restart(node.GetName(), ""))
	})
	changes := map[string]*storage.RemovedNode{}
	for _, id := range s.index.forgettableBefore(record.GetRemoveTime().AsTime().Add(-removedNodeMemory)) {
		changes[id] = nil
	}
	record.Name, record.Subnet, changes[node.GetId()] = node.GetName(), node.GetSubnet(), record
	s.setRemoved(changes)
}

func (s State) updateController(update *storage.UpdateController) error {
	node, err := s.nodeWithID(update.GetName(), update.GetId())
	if err != nil {
		return err
	}
	if node.GetController() == nil || update.GetController() == nil {
		return refusal.Precondition.Errorf("%s is not a controller", node.GetName())
	}
	if update.GetExpected() != nil && !proto.Equal(update.GetExpected(), node.GetController()) {
		return refusal.Conflict.Errorf("the controller %s has changed meanwhile", node.GetName())
	}
	if Leaving(node) || update.GetController().GetLeaveTime() != nil {
		return refusal.Conflict.Errorf("the controller %s is leaving", node.GetName())
	}
	node = shallow(node)
	node.Controller = update.GetController()
	s.setNode(node.GetName(), node)
	return nil
}

func (s State) setApplier(name string) error {
	if node := s.Node(name); node.GetController() == nil || Leaving(node) {
		return refusal.Precondition.Errorf("%s is not a controller", name)
	}
	s.Applier = name
	return nil
}

// Refound returns s as the start of a new raft cluster whose only controller is founder: a survivor,
// or a new host. The epoch follows the clock, so that it also passes that of an earlier restore of
// the same backup.
func Refound(s State, founder *storage.Node, maxNodes int, lineage, reason string, now time.Time) (State, error) {
	if s.Watching() || s.Adopting() && undo.Possible(s.LatestAdoption()) {
		return State{}, refusal.Precondition.Errorf("etcd's members are still %s's, since the adoption has not ended; start the other "+
			"controllers again, or run `nodelet reset` on every host, which returns it to %[1]s, and begin anew", s.GetAdoption().GetTool())
	}
	s = s.successor()
	for _, old := range s.Controllers() {
		if old.GetId() != founder.GetId() {
			s.bury(old, &storage.RemovedNode{RemoveTime: timestamppb.New(now), Reason: reason, Permanent: true})
		}
	}
	founder = shallow(founder)
	if s.Node(founder.GetName()).GetId() != founder.GetId() {
		if rivals := s.Rivals(founder); len(rivals) > 0 {
			return State{}, refusal.Exists.Errorf("the worker %s holds this host's name or address; choose another with --name or --address",
				rivals[0].GetName())
		}
		founder.JoinTime, founder.Subnet = timestamppb.New(now), s.freeSubnet(founder.GetName(), uint32(maxNodes))
	}
	s.setNode(founder.GetName(), founder)
	s.failRebuilds("the cluster was restored or recovered meanwhile", now)
	s.Applier, s.Lineage, s.Epoch = founder.GetName(), lineage, max(s.GetEpoch()+1, uint64(now.Unix()))
	s.Serial, s.PurgeIndex = s.GetSerial()+1, 0
	return s, nil
}
