package leader

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// etcdLook is how soon an alarm is noticed. It is a whole number of ticks.
	etcdLook = 3 * tick
	// Measuring reads much of etcd, so it is seldom while etcd serves. Under NOSPACE it shows whether deletions have made room.
	measureRest     = 30 * time.Minute
	fullMeasureRest = 5 * time.Second
	// measureShare is the inverse of the share of the time that measuring may take.
	measureShare  = 10
	keptResources = 10
)

// etcdUpkeep is what a term knows of etcd's size and alarms.
type etcdUpkeep struct {
	// starting is held from the plan of a defragmentation to its start.
	starting sync.Mutex
	// rewriting is held while a member is defragmented, and shared by snapshots: with one open, it would stall until that ends.
	rewriting sync.RWMutex

	mu sync.Mutex
	// seen is from the look that began last, at seenAt.
	seen   *pb.EtcdStatus
	seenAt time.Time
	// usage is sorted, largest first. It is nil unless etcd is nearly full.
	usage []etcd.Usage
}

// status returns nil until the members have been asked.
func (u *etcdUpkeep) status() *pb.EtcdStatus {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.seen
}

// publish completes what a look has seen with the last measurement.
func (u *etcdUpkeep) publish(seen *pb.EtcdStatus, began time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !crowded(seen) {
		u.usage = nil
	}
	for i, usage := range u.usage {
		if seen.LiveBytes += usage.Bytes; i < keptResources {
			seen.Largest = append(seen.Largest, &pb.EtcdResource{Name: usage.Resource, Count: usage.Count, SizeBytes: usage.Bytes})
		}
	}
	if began.After(u.seenAt) {
		u.seen, u.seenAt = seen, began
	}
}

func crowded(seen *pb.EtcdStatus) bool { return quota.NearlyFull(quota.Fullest(seen)) }

// etcdClients has a client for each member, by its peer URL. Keeping them spares a key and a handshake at each look.
type etcdClients map[string]*etcd.Client

func (clients etcdClients) close() {
	for _, client := range clients {
		client.Close()
	}
}

// watchEtcd keeps the members' status current, and starts the defragmentations that it calls for.
func (t *Term) watchEtcd(ctx context.Context) {
	var measuring sync.WaitGroup
	defer measuring.Wait()
	measuring.Go(func() { t.measureEtcd(ctx) })
	clients := etcdClients{}
	defer clients.close()
	for rest := time.Duration(0); watch.Sleep(ctx, rest); rest = etcdLook - tick + t.untilTick() {
		if s := t.Store.State(); s.EtcdHasRun() {
			t.startDueDefragmentation(ctx, s, t.lookAtEtcd(ctx, s, clients))
		}
	}
}

// EtcdStatus asks every member now.
func (t *Term) EtcdStatus(ctx context.Context) *pb.EtcdStatus {
	clients := etcdClients{}
	defer clients.close()
	return t.lookAtEtcd(ctx, t.Store.State(), clients)
}

// lookAtEtcd leaves in clients those of the members that answer.
func (t *Term) lookAtEtcd(ctx context.Context, s state.State, clients etcdClients) *pb.EtcdStatus {
	began := time.Now()
	nodes := slices.DeleteFunc(s.Controllers(), func(node *storage.Node) bool { return node.GetController().GetEtcd() == nil })
	slices.SortFunc(nodes, func(a, b *storage.Node) int { return cmp.Compare(a.GetName(), b.GetName()) })
	used, reports, errs := make([]*etcd.Client, len(nodes)), make([]etcd.Report, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		if used[i] = clients[peerURL(node)]; used[i] == nil {
			used[i], errs[i] = t.dialEtcd(s, node)
		}
		if delete(clients, peerURL(node)); errs[i] == nil {
			asking.Go(func() {
				if reports[i], errs[i] = used[i].Report(t.patientWith(ctx, bundle.Etcd, node)); errs[i] != nil {
					used[i].Close()
				}
			})
		}
	}
	asking.Wait()
	clients.close()
	clear(clients)

	seen := &pb.EtcdStatus{}
	// A member that lags or is cut off may have alarms that are long gone, so they are taken from the leader where possible.
	witness := -1
	for i, node := range nodes {
		if errs[i] != nil {
			seen.Members = append(seen.Members, &pb.EtcdMemberStatus{Name: node.GetName(), Error: errs[i].Error()})
			continue
		}
		clients[peerURL(node)] = used[i]
		member := t.memberStatus(s, node, reports[i])
		if seen.Members = append(seen.Members, member); member.GetLeader() || witness < 0 && !member.GetLearner() {
			witness = i
		}
	}
	if witness >= 0 && len(reports[witness].Alarms) > 0 {
		// Without quorum there is no list, and no alarm then counts as that of a departed member.
		members, _ := used[witness].Members(t.patientWith(ctx, bundle.Etcd, nodes[witness]))
		addAlarms(seen, reports[witness].Alarms, members, nodes)
	}
	if ctx.Err() == nil {
		t.upkeep.publish(seen, began)
	}
	return seen
}

func memberID(id uint64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatUint(id, 16)
}

func (t *Term) memberStatus(s state.State, node *storage.Node, r etcd.Report) *pb.EtcdMemberStatus {
	member := &pb.EtcdMemberStatus{
		Name: node.GetName(), Id: memberID(r.ID), Version: r.Version, Leader: r.Leader == r.ID, Learner: r.Learner, Revision: r.Revision,
		SizeBytes: uint64(r.Size), SizeInUseBytes: uint64(r.InUse), QuotaBytes: uint64(max(0, r.Quota)),
	}
	if r.Quota == 0 {
		if c, err := t.Resolver.Config(s, s.TargetOf(node.GetName()).GetRevisions().GetEtcd()); err == nil {
			member.QuotaBytes = quota.FromFlags(c.Etcd.ExtraArgs)
		}
	}
	return member
}

// addAlarms takes the nodes in the order of the status's members.
func addAlarms(seen *pb.EtcdStatus, alarms []etcd.Alarm, members []etcd.Member, nodes []*storage.Node) {
	slices.SortFunc(alarms, func(a, b etcd.Alarm) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Member, b.Member)) })
	for _, alarm := range alarms {
		listed := slices.IndexFunc(members, func(m etcd.Member) bool { return m.ID == alarm.Member })
		shown := &pb.EtcdAlarm{Kind: alarm.Kind, MemberId: memberID(alarm.Member), Departed: alarm.Member != 0 && members != nil && listed < 0}
		for i, member := range seen.GetMembers() {
			itself := alarm.Member != 0 && member.GetId() == shown.GetMemberId() && !shown.GetDeparted()
			if itself || listed >= 0 && members[listed].PeerURL == peerURL(nodes[i]) {
				shown.Member, member.Alarms = member.GetName(), append(member.Alarms, alarm.Kind)
			}
		}
		seen.Alarms = append(seen.Alarms, shown)
	}
}

// measureEtcd finds out what takes the room, while etcd is nearly full.
func (t *Term) measureEtcd(ctx context.Context) {
	var last time.Time
	var took time.Duration
	var measured int64
	for watch.Sleep(ctx, t.untilTick()) {
		s, seen, rest := t.Store.State(), t.upkeep.status(), measureRest
		if quota.Alarmed(seen, quota.NoSpace) || seen.GetLargest() == nil {
			rest = fullMeasureRest
		}
		current := seen.GetLargest() != nil && measured == quota.Revision(seen)
		busy := slices.ContainsFunc(s.Unfinished(), func(op *storage.Operation) bool { return op.GetDefragmentation().GetCure() })
		if !crowded(seen) || current || busy || time.Since(last) < max(rest, measureShare*took) {
			continue
		}
		began := time.Now()
		usage, err := t.readUsage(ctx, s, quota.Fullest(seen).GetName())
		if last, took = time.Now(), time.Since(began); err != nil {
			t.Log.Warn("cannot find what takes the room in etcd", "error", err)
			continue
		}
		slices.SortStableFunc(usage, func(a, b etcd.Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
		t.upkeep.mu.Lock()
		t.upkeep.usage, measured = usage, quota.Revision(seen)
		t.upkeep.mu.Unlock()
	}
}

func (t *Term) readUsage(ctx context.Context, s state.State, name string) ([]etcd.Usage, error) {
	node := s.Node(name)
	if node == nil {
		return nil, nil
	}
	client, err := t.dialEtcd(s, node)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Usage(t.patientWith(ctx, bundle.Etcd, node))
}
