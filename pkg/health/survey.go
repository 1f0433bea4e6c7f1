// Package health judges a cluster: it sets what nodes report against what they should have, and
// says what is wrong, causes first. It does no I/O.
package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Observation is what a leader has heard from one node.
type Observation struct {
	Connected bool
	// Report is the latest. It stays when the stream ends.
	Report *pb.Report
	// LastSeen is when the stream ended.
	LastSeen time.Time
	// Progressed is when the reports last showed progress, and EtcdLost when they last ceased to show an etcd that runs or catches up.
	Progressed, EtcdLost time.Time
}

// Survey is the cluster at one moment.
type Survey struct {
	State    state.State
	Resolver *desired.Resolver
	Now      time.Time
	// Since is when the leader's term began.
	Since time.Time
	// Nodes are sorted by name.
	Nodes []Node
	// Tasks holds what remains of each task that the leader has tried, or nil once it is done.
	Tasks map[Task]error
	// Chores stands in for a nil Tasks.
	//
	// Deprecated: use Tasks.
	Chores map[Task]error
	// Custody holds, by node ID, what each controlplane-d that answers says of its keys.
	Custody map[string]*pb.Custody
	// DiskFaults says, by node ID, why a controlplane-d cannot write to its disk.
	DiskFaults map[string]string
	// Down holds the IDs of absent controllers whose etcd and apiserver do not answer either.
	Down map[string]bool
	// EtcdLeader names the controller whose member leads etcd. It is empty unless somebody has asked.
	EtcdLeader string
	// Etcd is what etcd's members last said of themselves. It is nil until they have been asked.
	Etcd *pb.EtcdStatus
}

// Task is the leader's own work in one phase of an operation.
type Task struct{ Operation, Phase uint32 }

// TaskOf returns the task of the phase that an operation is in.
func TaskOf(op *storage.Operation) Task { return Task{op.GetId(), op.GetPhase()} }

// Chore is a Task.
//
// Deprecated: use Task.
type Chore = Task

// ChoreOf is TaskOf.
//
// Deprecated: use TaskOf.
func ChoreOf(op *storage.Operation) Task { return TaskOf(op) }

// Node is one node at that moment.
type Node struct {
	Record *storage.Node
	Observation
	Presence operation.Presence
	// Applied is true if it is connected and has written the bundle that it should have.
	Applied bool
	// Healthy is true if it is connected and all that it last applied runs and answers.
	Healthy bool
	// Failed is true if it has found that the bundle that it should have will not work.
	Failed bool
	// Problem says why it is not both applied and healthy. It is nil if it is.
	Problem *pb.Problem

	// passed is true if it has found that this bundle works, and outdated if its nodelet is too old to be sent it.
	passed, outdated bool
}

// Unheard is what a leader knows of a node that has never connected to it.
func Unheard(string) Observation { return Observation{} }

// Take surveys the nodes of s. observed takes a node ID.
func Take(s state.State, resolver *desired.Resolver, observed func(id string) Observation, since, now time.Time) *Survey {
	survey := &Survey{State: s, Resolver: resolver, Now: now, Since: since, Nodes: make([]Node, 0, s.NodeCount())}
	for _, record := range s.SortedNodes() {
		survey.Nodes = append(survey.Nodes, survey.judge(record, observed(record.GetId())))
	}
	return survey
}

// At returns the same survey at a later time, or nil if time alone may have changed its verdicts.
func (s *Survey) At(now time.Time) *Survey {
	if s.reconnecting(s.Now) && !s.reconnecting(now) {
		return nil
	}
	later := *s
	later.Now = now
	return &later
}

func (s *Survey) judge(record *storage.Node, seen Observation) Node {
	node := Node{Record: record, Observation: seen, Presence: operation.Absent}
	blame := func(component, message string, log ...string) Node {
		node.Problem = &pb.Problem{
			Blocks: pb.Condition_CONDITION_CONVERGED, Node: record.GetName(), Component: component, Message: message, Log: log,
		}
		return node
	}
	if !seen.Connected {
		if seen.Report == nil && record.GetJoinTime().AsTime().Before(s.Since) && s.reconnecting(s.Now) {
			node.Presence = operation.Unknown
		}
		return blame("nodelet", "not connected; check that `nodelet run` is running on it")
	}

	report := seen.Report
	sick := slices.IndexFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool { return !c.GetHealthy() })
	// A runtime that is down comes last in a report, and is the cause of all before it.
	if i := slices.IndexFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool {
		return c.GetName() == bundle.Runtime && !c.GetHealthy()
	}); i >= 0 {
		sick = i
	}
	wanted, err := s.Resolver.Bundle(s.State, record)
	node.Presence = operation.Connected
	node.Healthy = report.GetAppliedHash() != "" && sick < 0
	node.Applied = err == nil && report.GetAppliedHash() == wanted.Hash && report.GetApplyError() == ""
	node.Failed = err == nil && report.GetFailedHash() == wanted.Hash && (!node.Applied || sick >= 0)
	node.passed = node.Applied && report.GetPassedHash() == wanted.Hash
	node.outdated = err == nil && !node.Applied && !s.Resolver.Obeys(report.GetBundleFormat(), wanted)
	switch {
	case err != nil:
		return blame("controlplane-d", err.Error())
	case node.outdated:
		return blame("nodelet", "is too old for the cluster's settings, so it keeps its last bundle; upgrade its package")
	case !node.Applied:
		return blame("nodelet", cmp.Or(report.GetApplyError(), "has not yet applied its desired state"))
	case sick >= 0:
		component := report.GetComponents()[sick]
		return blame(component.GetName(), component.GetMessage(), component.GetLog()...)
	}
	return node
}

// Node returns the named node, or nil.
func (s *Survey) Node(name string) *Node {
	i, found := slices.BinarySearchFunc(s.Nodes, name, func(n Node, name string) int { return strings.Compare(n.Record.GetName(), name) })
	if !found {
		return nil
	}
	return &s.Nodes[i]
}

// Runs reports whether the node is connected and says that this component is healthy.
func (n *Node) Runs(component string) bool {
	return n.Connected && slices.ContainsFunc(n.Report.GetComponents(), func(c *pb.ComponentStatus) bool {
		return c.GetName() == component && c.GetHealthy()
	})
}

// Describe returns a problem as one line: the node, the component and what is wrong.
func Describe(p *pb.Problem) string {
	if p.GetNode() == "" {
		return p.GetComponent() + ": " + p.GetMessage()
	}
	return p.GetComponent() + " on " + p.GetNode() + ": " + p.GetMessage()
}
