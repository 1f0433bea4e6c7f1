package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// applier returns the node through which Kubernetes is seen.
func (s *Survey) applier() *Node { return s.Node(s.State.GetApplier()) }

// kubernetes returns what the applier sees, or why Kubernetes is not known to answer.
func (s *Survey) kubernetes() (*pb.ApplierStatus, *pb.Problem) {
	node := s.applier()
	seen := node.Report.GetApplier()
	if node.Connected && seen != nil && seen.GetApiError() == "" {
		return seen, nil
	}
	problem := &pb.Problem{
		Blocks: pb.Condition_CONDITION_API, Node: node.Record.GetName(), Component: bundle.APIServer,
		Message: cmp.Or(seen.GetApiError(), "has not been asked yet"),
	}
	if cause := node.Problem; cause != nil {
		problem.Component, problem.Message, problem.Log = cause.GetComponent(), cause.GetMessage(), cause.GetLog()
	}
	return nil, problem
}

// WithoutKubernetes reports whether the applier only writes files and has no apiserver to write to.
// Its bundle then counts as done, addons included.
func (s *Survey) WithoutKubernetes() bool {
	node := s.applier()
	return node.Applied && node.Report.GetFilesOnly() && node.Report.GetApplier().GetApiError() != ""
}

// unwritten reports whether the applier has yet to do its part for an addon. A user's addon that Kubernetes refuses is
// as written as it can be.
func unwritten(addon *pb.AddonStatus) bool {
	return addon.GetState() == pb.AddonState_ADDON_STATE_PENDING ||
		addon.GetName() == bundle.CoreAddon && addon.GetState() == pb.AddonState_ADDON_STATE_FAILED
}

// addonProblems lists the addons that are not both applied and available.
func (s *Survey) addonProblems(c *config.Cluster) []*pb.Problem {
	seen, _ := s.kubernetes()
	var problems []*pb.Problem
	for _, addon := range seen.GetAddons() {
		problem := &pb.Problem{Component: addon.GetName(), Message: addon.GetMessage()}
		switch {
		case unwritten(addon), s.addonUnmet(c, addon):
			problem.Blocks = pb.Condition_CONDITION_CONVERGED
		case addon.GetState() == pb.AddonState_ADDON_STATE_APPLIED && addon.GetAvailable():
			continue
		case ownsNetwork(c):
			problem.Blocks = pb.Condition_CONDITION_READY
		}
		problems = append(problems, problem)
	}
	return problems
}

// fights warns of the fields that others keep changing. They block no condition, so that nothing waits for a fight to end.
func (s *Survey) fights() (problems []*pb.Problem) {
	seen, _ := s.kubernetes()
	for _, addon := range seen.GetAddons() {
		for _, fight := range addon.GetFights() {
			problems = append(problems, &pb.Problem{Component: addon.GetName(), Message: fight})
		}
	}
	return problems
}

// ready reports whether a node's Node is Ready.
func (s *Survey) ready(name string) bool {
	seen, _ := s.kubernetes()
	_, found := slices.BinarySearch(seen.GetReadyNodes(), name)
	return found
}

// SilentFor returns how long both the stream and the Kubernetes Lease of a node in an ephemeral
// pool have been silent. silent is false if either may be alive.
func (s *Survey) SilentFor(node *Node, c *config.Cluster) (duration time.Duration, silent bool) {
	if pool, _ := c.Pool(node.Record.GetPool()); !pool.Ephemeral || node.Connected || node.Record.GetController() != nil {
		return 0, false
	}
	times := []time.Time{s.Since, node.LastSeen, node.Record.GetJoinTime().AsTime()}
	if !s.WithoutKubernetes() {
		seen, _ := s.kubernetes()
		lease := seen.GetSilentLeases()[node.Record.GetName()]
		if lease == nil || !s.applier().Applied {
			return 0, false
		}
		times = append(times, lease.AsTime())
	}
	return s.Now.Sub(slices.MaxFunc(times, time.Time.Compare)), true
}
