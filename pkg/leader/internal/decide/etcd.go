package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

const (
	// learnerPatience is how long a learner may take to start. A dead one blocks every
	// later join. It doubles with each failed join, for a nodelet that reports no progress.
	learnerPatience = 45 * time.Second
	// learnerStall is how long a slow learner may show no progress, or a started one no sign of catching up.
	learnerStall = 30 * time.Second
	// learnerLimit ends a start that shows progress and never arrives.
	learnerLimit = time.Hour
	// rejoinPause lets the others go first.
	rejoinPause = time.Minute
	// farewell is how long a live controller's apiserver has to stop before its etcd member goes.
	farewell = 5 * time.Second
)

// EtcdAction is what the leader does next to etcd's members.
type EtcdAction int

// The actions.
const (
	Wait EtcdAction = iota
	RemoveMember
	ConfirmSurvivor
	PromoteLearner
	AddLearner
)

func (p Peer) etcd() *storage.EtcdMember { return p.Record.GetController().GetEtcd() }

// mayJoin asks for a vote in raft first, since two voters survive no failure in etcd either.
func mayJoin(survey *health.Survey, peer Peer) bool {
	failure := peer.Record.GetController().GetSetback()
	mayRetry := !failure.GetFinal() && survey.Now.Sub(failure.GetTime().AsTime()) > rejoinPause
	seen := survey.Node(peer.Record.GetName())
	fit := seen.Problem == nil
	if rebuilding := peer.Record.GetController().GetRebuilding(); rebuilding != nil {
		// Applied, its old data is out of the way. No other fault of the host is a reason to leave etcd a member short.
		fit = rebuilding.GetAside() != "" && seen.Applied
	}
	return peer.Voter && peer.etcd() == nil && survey.DiskFaults[peer.Record.GetId()] == "" && fit && mayRetry
}

// Etcd puts removals before joins, and finishes the joins that have begun, oldest first, before it begins another.
func Etcd(survey *health.Survey, peers []Peer) (EtcdAction, *storage.Node) {
	// A voter that has yet to apply its bundle may be about to restart.
	unsettled := func(peer Peer) bool {
		seen := survey.Node(peer.Record.GetName())
		return state.VotesInEtcd(peer.Record) && seen.Connected && (!seen.Applied || !seen.Runs(bundle.Etcd))
	}
	oldestLearner := func(peer Peer) bool {
		return peer.etcd().GetLearner() && !slices.ContainsFunc(peers, func(other Peer) bool {
			return other.etcd().GetLearner() && other.etcd().GetAddTime().AsTime().Before(peer.etcd().GetAddTime().AsTime())
		})
	}
	for _, rule := range []struct {
		action  EtcdAction
		applies func(Peer) bool
	}{
		{RemoveMember, func(peer Peer) bool { return state.Leaving(peer.Record) }},
		{ConfirmSurvivor, func(peer Peer) bool { return peer.etcd().GetSoleSurvivor() }},
		{PromoteLearner, oldestLearner},
		{Wait, unsettled},
		{AddLearner, func(peer Peer) bool { return mayJoin(survey, peer) }},
	} {
		if i := slices.IndexFunc(peers, rule.applies); i >= 0 {
			return rule.action, peers[i].Record
		}
	}
	return Wait, nil
}

// SecondLearner returns the controller to add beside a sole voter's learner, once that has started and before it votes, or nil.
// After that vote etcd takes no member for five seconds, which two voters would have to get through with no failure.
//
// Each member holds a change of members to its own limit on learners, so all must have the same flags. They have, unless
// an operation has run since the learner was added.
func SecondLearner(survey *health.Survey, peers []Peer) *storage.Node {
	members := slices.DeleteFunc(slices.Clone(peers), func(peer Peer) bool { return peer.etcd() == nil })
	learners := slices.DeleteFunc(slices.Clone(members), func(peer Peer) bool { return !peer.etcd().GetLearner() })
	if len(members) != 2 || len(learners) != 1 || slices.ContainsFunc(survey.State.GetOperations(), func(op *storage.Operation) bool {
		earlier := op.GetEndTime() != nil && op.GetEndTime().AsTime().Before(learners[0].etcd().GetAddTime().AsTime())
		return !earlier && kind.Of(op) != kind.BringUp
	}) {
		return nil
	}
	if i := slices.IndexFunc(peers, func(peer Peer) bool { return mayJoin(survey, peer) }); i >= 0 {
		return peers[i].Record
	}
	return nil
}

// FailedJoin returns why a learner that could not be promoted must leave etcd again, or nil if it has more time.
// present is true if etcd lists it, and started if it has ever spoken to the others.
func FailedJoin(survey *health.Survey, node *storage.Node, present, started bool) *storage.EtcdSetback {
	record, seen := node.GetController(), survey.Node(node.GetName())
	patience := learnerPatience << min(record.GetSetback().GetCount(), 5)
	began := slices.MaxFunc([]time.Time{record.GetEtcd().GetAddTime().AsTime(), survey.Since}, time.Time.Compare)
	hasData := record.GetEtcd().GetStarted() || started || seen.Report.GetEtcdData().GetBytes() > 0
	// Catching up takes as long as the data is large.
	catchingUp := hasData && (CatchesUp(seen) || survey.Now.Sub(seen.EtcdLost) < learnerStall)
	spent := survey.Now.Sub(began)
	starting := survey.Now.Sub(seen.Progressed) < learnerStall && spent < learnerLimit
	if present && (spent < patience || catchingUp || starting) {
		return nil
	}
	message := fmt.Sprintf("its etcd learner did not come up within %s and was removed", max(patience, spent.Truncate(learnerPatience/3)))
	if stored := seen.Report.GetEtcdData().GetBytes(); stored > 0 {
		message = "its etcd learner stopped catching up at " + humanize.IBytes(stored) + " and was removed"
	}
	if seen.Problem != nil {
		message += " (" + seen.Problem.GetComponent() + ": " + seen.Problem.GetMessage() + ")"
	}
	return &storage.EtcdSetback{Message: message, Time: timestamppb.New(survey.Now), Count: record.GetSetback().GetCount() + 1, Final: hasData}
}

// CatchesUp reports whether a host shows that its learner gets on. One that receives a snapshot answers little, and one that is
// cut off may answer well, so the bytes decide. An older nodelet does not count them.
func CatchesUp(seen *health.Node) bool {
	if data := seen.Report.GetEtcdData(); data != nil {
		return seen.Connected && data.GetGrowing()
	}
	return seen.Runs(bundle.Etcd) && !seen.Report.GetFilesOnly()
}

// StillStopping reports whether a controller that is leaving needs its etcd member a little longer, while its apiserver stops.
func StillStopping(survey *health.Survey, node *storage.Node) bool {
	seen := survey.Node(node.GetName())
	return seen.Connected && !seen.Report.GetFilesOnly() && survey.Now.Sub(node.GetController().GetLeaveTime().AsTime()) < farewell
}
