package api

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestTheNewsRebuildTheListOfNodesAndRepeatNothing(t *testing.T) {
	resolver, s := tc.Found(tc.Config(""), 0)
	random, now := rand.New(rand.NewPCG(1, 2)), tc.Start()
	applier := &pb.ApplierStatus{}
	heard := map[string]health.Observation{"id-c1": {Connected: true, Report: &pb.Report{Applier: applier}}}
	var sent sentCluster
	held := map[string]*pb.Node{}
	for round := range 400 {
		for range random.IntN(4) {
			now = now.Add(time.Second)
			host := random.IntN(4)
			name := fmt.Sprint("w", host)
			node := s.Node(name)
			switch event := random.IntN(8); {
			case node == nil:
				// It comes back as another, at another address.
				node = tc.Worker(name, 10+host*50+random.IntN(50))
				node.Id, node.KeyHash = now.String(), []byte(now.String())
				s = tc.Apply(s, tc.Enroll(s, node))
			case event == 0:
				remove := tc.Remove(name)
				remove.GetRemoveNode().Id = node.GetId()
				s = tc.Apply(s, remove)
			case event <= 2:
				heard[node.GetId()] = health.Observation{Report: heard[node.GetId()].Report, LastSeen: now}
			case event == 3:
				applier.ReadyNodes = []string{name}
			default:
				heard[node.GetId()] = health.Observation{Connected: true, Report: &pb.Report{
					AppliedHash:    []string{"old", testca.Must(resolver.Bundle(s, node)).Hash}[random.IntN(2)],
					NodeletVersion: fmt.Sprint(random.IntN(2)), Host: &pb.HostFacts{}, Boot: &pb.BootStatus{}, Repairs: []*pb.Repair{{}},
					Components: []*pb.ComponentStatus{{Name: "kubelet", Healthy: random.IntN(2) == 0, Message: fmt.Sprint(random.IntN(2))}},
				}}
			}
		}
		survey := health.Take(s, resolver, func(id string) health.Observation { return heard[id] }, tc.Start(), now)
		news := sent.update(&pb.Overview{}, survey)
		if (news.GetOverview() != nil) != (round == 0) {
			t.Fatalf("round %d has the overview %v", round, news.GetOverview())
		}
		for _, node := range news.GetNodes() {
			if proto.Equal(node, held[node.GetName()]) {
				t.Fatalf("round %d repeats %v", round, node)
			}
			held[node.GetName()] = node
		}
		for _, name := range news.GetRemovedNodes() {
			if held[name] == nil {
				t.Fatalf("round %d removes %s, which is not there", round, name)
			}
			delete(held, name)
		}
		listed := map[string]*pb.Node{}
		for i := range survey.Nodes {
			node := survey.Show(&survey.Nodes[i])
			node.Components, node.Repairs, node.Conditions, node.Host, node.Boot = nil, nil, nil, nil, nil
			listed[node.GetName()] = node
		}
		if !maps.EqualFunc(held, listed, func(a, b *pb.Node) bool { return proto.Equal(a, b) }) {
			t.Fatalf("after round %d the receiver has\n%v, want\n%v", round, held, listed)
		}
	}
}

func TestManyNodesComeInPieces(t *testing.T) {
	for count, want := range map[int][]string{
		0: {"0 false true"}, 500: {"500 false true"}, 1001: {"500 true false", "500 true false", "1 false true"},
	} {
		var nodes, received []*pb.Node
		for range count {
			nodes = append(nodes, &pb.Node{})
		}
		var got []string
		err := sendInPieces(&pb.WatchClusterResponse{Overview: &pb.Overview{}, Nodes: nodes}, func(piece *pb.WatchClusterResponse) error {
			received = append(received, piece.GetNodes()...)
			got = append(got, fmt.Sprint(len(piece.GetNodes()), piece.GetMore(), piece.GetOverview() != nil))
			return nil
		})
		if err != nil || !slices.Equal(got, want) || !slices.Equal(received, nodes) {
			t.Errorf("%d nodes come as %q, want %q: %v", count, got, want, err)
		}
	}
}
