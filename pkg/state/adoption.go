package state

import (
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Adopting reports whether the cluster is still another tool's, in whole or in part. Eyewall then has no applier, and
// leaves etcd's members, the keys and the hosts alone, but for the adoption itself.
func (s State) Adopting() bool {
	return adoption.Before(s.GetTarget().GetStage(), adoption.Addons) && s.TargetOf(s.GetApplier()).GetStage() < adoption.Addons
}

// LatestAdoption returns the last such operation that is on record, or nil.
func (s State) LatestAdoption() (latest *storage.Operation) {
	for _, op := range s.GetOperations() {
		if op.GetKind() == kind.Adoption {
			latest = op
		}
	}
	return latest
}

// Watching reports whether no adoption is under way, and every host is to run as its old tool set it up.
func (s State) Watching() bool {
	latest := s.LatestAdoption()
	return s.Adopting() && (latest == nil || latest.GetEndTime() != nil)
}

// takesControllers reports whether an adoption counts on every controller. One that goes back may have to give up a dead one.
func (s State) takesControllers() bool {
	return s.Adopting() && !s.Watching() && s.LatestAdoption().GetState() != pb.OperationState_OPERATION_STATE_REVERTING
}

// CheckAdopted refuses what only a cluster of Eyewall's own can do. what begins the sentence.
func (s State) CheckAdopted(what string) error {
	switch {
	case s.Watching():
		return refusal.Precondition.Errorf("%s must wait until the cluster is Eyewall's, which so far only watches what %s runs; "+
			"run `ctl adopt` first", what, s.GetAdoption().GetTool())
	case s.Adopting():
		return refusal.Precondition.Errorf("%s must wait for the adoption, operation %d; `ctl operation watch` follows it, "+
			"and `ctl operation abort` undoes it", what, s.LatestAdoption().GetId())
	}
	return nil
}

// checkBesideAdoption refuses an operation that would act on hosts which are not Eyewall's yet.
func (s State) checkBesideAdoption(op *storage.Operation) error {
	switch {
	case op.GetKind() == kind.Adoption && !s.Watching():
		return refusal.Conflict.Errorf("another adoption has begun meanwhile; try again")
	case op.GetKind() == kind.Adoption, s.Watching() && !Restarts(op) && (kind.ChangesConfig(op) || kind.Of(op) == kind.BringUp):
		return nil
	}
	return s.CheckAdopted("this request")
}

// endAdoption keeps of what was read from the old tool only its name, once every host is Eyewall's.
func (s State) endAdoption() {
	if s.GetTarget().GetStage() == adoption.Done && len(s.GetAdoption().GetHosts()) > 0 {
		s.Adoption = &storage.Adoption{Tool: s.GetAdoption().GetTool()}
	}
}
