package state_test

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// host returns the ith worker of a large cluster. Names, keys and addresses each come in an order of their own.
func host(i int) *storage.Node {
	key := sha256.Sum256(fmt.Append(nil, i))
	node := tc.Worker(fmt.Sprintf("worker-%x", key[24:]), 0)
	node.KeyHash, node.Addresses = key[:], []string{netip.AddrFrom4([4]byte{10, byte(i), byte(i >> 8), byte(i >> 16)}).String()}
	return node
}

// large returns a cluster as a controller holds it. One that is worn has also removed as many nodes as it has,
// has a join token for each, and has full lists of receipts and audit entries.
func large(nodes int, worn bool) state.State {
	s, start := tc.Bare(3, 0), timestamppb.New(tc.Start())
	for i := 3; i < nodes; i++ {
		node := host(i)
		node.Subnet, s.Nodes[node.GetName()] = uint32(i), node
	}
	if worn {
		s.RemovedNodes = map[string]*storage.RemovedNode{}
		for i := range nodes {
			id := fmt.Sprint("gone-", i)
			s.RemovedNodes[id] = &storage.RemovedNode{Name: id, RemoveTime: start, Subnet: uint32(nodes + i)}
			s.JoinTokens[id] = &storage.JoinToken{Id: id}
		}
		for i := range 1000 {
			s.Receipts, s.Audit = append(s.Receipts, &storage.Receipt{Key: fmt.Sprint(i)}), append(s.Audit, &pb.AuditEntry{})
		}
	}
	return testca.Must(state.Unmarshal(testca.Must(s.Marshal()))).Lean()
}

// A write makes the ith of several commands, each of which a large cluster of that many nodes accepts.
type write struct {
	name    string
	worn    bool
	command func(s state.State, nodes, i int) *storage.Command
}

func writes() []write {
	enrol := func(s state.State, nodes, i int) *storage.Command {
		c := tc.Enroll(s, host(nodes+i))
		c.GetEnrollNode().MaxNodes = 1 << 20
		return c
	}
	return []write{
		{"enrol", false, enrol},
		{"enrol-worn", true, enrol},
		{"replace-worn", true, func(s state.State, nodes, i int) *storage.Command {
			c, old := enrol(s, nodes, i), host(3+i)
			c.GetEnrollNode().Node.Addresses, c.GetEnrollNode().Replaces = old.GetAddresses(), []string{old.GetId()}
			return c
		}},
		{"remove-worn", true, func(_ state.State, _, i int) *storage.Command { return tc.Remove(host(3 + i).GetName()) }},
		{"update", false, func(_ state.State, _, i int) *storage.Command { return updateController("c2", uint32(i)) }},
	}
}

// prepare returns a function that decodes, checks and applies one entry of the log after another, as the store does.
// Each goes to the same state, which so keeps its size.
func (w write) prepare(tb testing.TB, nodes int) func() {
	s, log, i := large(nodes, w.worn), make([][]byte, 400), 0
	for i := range log {
		c := w.command(s, nodes, i)
		c.Time = timestamppb.New(tc.Start())
		log[i] = testca.Must(proto.Marshal(c))
	}
	return func() {
		i++
		c := &storage.Command{}
		if err := proto.Unmarshal(log[i%len(log)], c); err != nil || format.HasUnknown(c) {
			tb.Fatalf("cannot read the entry: %v", err)
		}
		if _, _, err := state.Apply(s, c); err != nil {
			tb.Fatal(err)
		}
	}
}

func atEachSize(b *testing.B, name string, run func(b *testing.B, nodes int)) {
	for _, nodes := range []int{500, 5_000, 50_000} {
		b.Run(fmt.Sprintf("%s/nodes=%d", name, nodes), func(b *testing.B) {
			b.ReportAllocs()
			run(b, nodes)
		})
	}
}

func BenchmarkStateWrite(b *testing.B) {
	for _, w := range writes() {
		atEachSize(b, w.name, func(b *testing.B, nodes int) {
			for apply := w.prepare(b, nodes); b.Loop(); {
				apply()
			}
		})
	}
}

func BenchmarkStateRead(b *testing.B) {
	atEachSize(b, "lookup", func(b *testing.B, nodes int) {
		s, names := large(nodes, false), make([]string, nodes-3)
		for i := range names {
			names[i] = host(3 + i).GetName()
		}
		for i := 0; b.Loop(); i++ {
			if s.Node(names[i%len(names)]) == nil {
				b.Fatal("a node is missing")
			}
		}
	})
	walk := func(b *testing.B, s state.State) {
		if slices.ContainsFunc(s.SortedNodes(), state.Leaving) {
			b.Fatal("a node is leaving")
		}
	}
	atEachSize(b, "walk", func(b *testing.B, nodes int) {
		for s := large(nodes, false); b.Loop(); {
			walk(b, s)
		}
	})
	atEachSize(b, "write-and-walk", func(b *testing.B, nodes int) {
		for s := large(nodes, false); b.Loop(); {
			walk(b, tc.Apply(s, updateController("c2", 1)))
		}
	})
}

func TestAWriteCopiesNoTable(t *testing.T) {
	// One list of pointers to these nodes would break the bound.
	const nodes, bound, runs = 5_000, 32 << 10, 100
	for _, w := range writes() {
		apply := w.prepare(t, nodes)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range runs {
			apply()
		}
		runtime.ReadMemStats(&after)
		if each := (after.TotalAlloc - before.TotalAlloc) / runs; each > bound {
			t.Errorf("%s allocates %d bytes among %d nodes, and may take %d among any number", w.name, each, nodes, bound)
		}
	}
}
