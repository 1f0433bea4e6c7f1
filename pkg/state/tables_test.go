package state_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// checkLean holds every answer of a lean state to the maps of a filled one.
func checkLean(t *rapid.T, lean, s state.State) {
	if lean.Nodes != nil || lean.RemovedNodes != nil || lean.JoinTokens != nil {
		t.Fatal("a lean state has a map")
	}
	if !bytes.Equal(testca.Must(lean.Marshal()), testca.Must(proto.MarshalOptions{Deterministic: true}.Marshal(s.State))) ||
		!proto.Equal(lean.Filled().State, s.State) || !proto.Equal(lean, s) {
		t.Fatalf("the lean state is\n%v\nand the filled one\n%v", lean, s)
	}
	for _, s := range []state.State{lean, s} {
		filled := s.Filled()
		checkTable(t, filled.Nodes, s.GetNodes(), s.Node)
		checkTable(t, filled.RemovedNodes, maps.Collect(s.AllRemovedNodes()), s.RemovedNode)
		checkTable(t, filled.JoinTokens, maps.Collect(s.AllJoinTokens()), s.JoinToken)
		nodes := slices.SortedFunc(maps.Values(filled.Nodes), func(a, b *storage.Node) int { return strings.Compare(a.GetName(), b.GetName()) })
		if !slices.Equal(s.SortedNodes(), nodes) || s.NodeCount() != len(nodes) || s.RemovedNodeCount() != len(filled.RemovedNodes) ||
			!slices.Equal(s.RemovedIDs(), slices.Sorted(maps.Keys(filled.RemovedNodes))) {
			t.Fatalf("the lists are %v and %v, and the state is %v", s.SortedNodes(), s.RemovedIDs(), s)
		}
	}
}

func checkTable[V any](t *rapid.T, want, all map[string]*V, get func(string) *V) {
	if !maps.Equal(all, want) || get("none") != nil {
		t.Fatalf("got %v, want %v", all, want)
	}
	for key, value := range want {
		if get(key) != value {
			t.Fatalf("%s is %v, want %v", key, get(key), value)
		}
	}
}

// rivalsByWalking and subnetByWalking say what the index must find.
func rivalsByWalking(s state.State, candidate *storage.Node) []*storage.Node {
	return slices.DeleteFunc(slices.Clone(s.SortedNodes()), func(node *storage.Node) bool {
		shared := func(address string) bool { return slices.Contains(candidate.GetAddresses(), address) }
		return node.GetName() != candidate.GetName() && !bytes.Equal(node.GetKeyHash(), candidate.GetKeyHash()) &&
			!slices.ContainsFunc(node.GetAddresses(), shared)
	})
}

// subnetByWalking takes a state in which the node has just enrolled.
func subnetByWalking(s state.State, name string) uint32 {
	var latest *storage.RemovedNode
	taken, tainted := map[uint32]bool{}, map[uint32]bool{}
	for other, node := range s.Nodes {
		taken[node.GetSubnet()] = taken[node.GetSubnet()] || other != name
	}
	for _, id := range s.RemovedIDs() {
		removed := s.RemovedNodes[id]
		tainted[removed.GetSubnet()] = true
		if removed.GetName() == name && (latest == nil || removed.GetRemoveTime().AsTime().After(latest.GetRemoveTime().AsTime())) {
			latest = removed
		}
	}
	if latest != nil && !taken[latest.GetSubnet()] {
		return latest.GetSubnet()
	}
	for _, avoid := range []map[uint32]bool{tainted, nil} {
		for subnet := range uint32(churnSubnets) {
			if !taken[subnet] && !avoid[subnet] {
				return subnet
			}
		}
	}
	return churnSubnets
}

// churnSubnets is enough for the trees to split and merge, and few enough to run out.
const churnSubnets = 40

// anyChurn returns an enrolment, which may replace others, a removal, or a step of the bars.
func anyChurn(t *rapid.T, s state.State, serial int) *storage.Command {
	number := rapid.IntRange(1, churnSubnets)
	name := fmt.Sprint("w", number.Draw(t, "name"))
	switch pick(t, "enrol", "enrol", "remove", "remove", "bars") {
	case "remove":
		c := tc.Remove(name)
		c.GetRemoveNode().Id, c.GetRemoveNode().Permanent = s.Node(name).GetId(), pick(t, false, false, true)
		return c
	case "bars":
		ids := append(s.RemovedIDs(), "none")
		step := &storage.StepBars{Standing: []string{pick(t, ids...)}, Ended: []string{pick(t, ids...)}, EndTime: timestamppb.New(tc.Start())}
		return &storage.Command{Action: &storage.Command_StepBars{StepBars: step}}
	}
	node := tc.Worker(name, 100+number.Draw(t, "address"))
	node.Id, node.KeyHash = fmt.Sprint(serial), pick(t, node.KeyHash, fmt.Append(nil, serial), fmt.Append(nil, serial))
	node.Addresses = append(node.Addresses, fmt.Sprint("2001:db8::", number.Draw(t, "second")))[:pick(t, 1, 2)]
	c := tc.Enroll(s, node)
	c.GetEnrollNode().MaxNodes = churnSubnets
	for _, rival := range rivalsByWalking(s, node) {
		c.GetEnrollNode().Replaces = append(c.GetEnrollNode().Replaces, rival.GetId())
	}
	return c
}

func TestTheIndexFindsWhatAWalkWould(t *testing.T) {
	first := tc.Bare(1, 30)
	rapid.Check(t, func(t *rapid.T) {
		s, now := first.Lean(), tc.Start()
		for serial := range 60 {
			c := anyChurn(t, s, serial)
			now = now.Add(pick(t, 0, time.Nanosecond, 24*time.Hour, 5*24*time.Hour))
			c.Time = timestamppb.New(now)
			node := c.GetEnrollNode().GetNode()
			if node != nil && !slices.Equal(s.Rivals(node), rivalsByWalking(s, node)) {
				t.Fatalf("the rivals of %v are %v, want %v", node, s.Rivals(node), rivalsByWalking(s, node))
			}
			before := s
			s, _, _ = state.Apply(s, c)
			if got := s.Node(node.GetName()); got != before.Node(node.GetName()) && got.GetSubnet() != subnetByWalking(s.Filled(), got.GetName()) {
				t.Fatalf("%v should have subnet %d", got, subnetByWalking(s.Filled(), got.GetName()))
			}
			buried := slices.ContainsFunc(before.SortedNodes(), func(old *storage.Node) bool { return s.Node(old.GetName()) != old })
			for id, old := range before.AllRemovedNodes() {
				lasts := old.GetPermanent() || old.GetBarEndTime() != nil && !old.GetUnbarred() ||
					now.Sub(old.GetRemoveTime().AsTime()) <= 30*24*time.Hour
				if kept := s.RemovedNode(id) != nil; kept != (lasts || !buried) {
					t.Fatalf("at %s, %v is kept: %v", now, old, kept)
				}
			}
		}
	})
}

// Plans apply commands to the state that the store is building on and that streams are reading.
func TestOneStateHasManySuccessorsAtOnce(t *testing.T) {
	const nodes = 300
	s := large(nodes, true)
	before := testca.Must(large(nodes, true).Marshal())
	var group sync.WaitGroup
	for _, w := range writes() {
		group.Go(func() {
			next := s
			for i := range 100 {
				next = tc.Apply(next, w.command(next, nodes, i))
				tc.Apply(s, w.command(s, nodes, i))
				if s.Node(host(3+i).GetName()) == nil || len(s.SortedNodes()) != nodes {
					t.Errorf("%s sees another's change", w.name)
				}
			}
		})
	}
	group.Wait()
	if !bytes.Equal(testca.Must(s.Marshal()), before) {
		t.Error("the state was modified")
	}
}
