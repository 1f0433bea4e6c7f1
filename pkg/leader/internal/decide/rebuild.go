package decide

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quorum"
	"github.com/eyewall-k8s/eyewall/pkg/internal/task"
	"github.com/eyewall-k8s/eyewall/pkg/operation"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// rebuildFormat is the first format of bundles that has an EtcdDataOrder.
const rebuildFormat = 6

// Members is what etcd's voters have just said, by the names of their controllers.
type Members struct {
	Answer map[string]bool
	// Corrupt are those that have a CORRUPT alarm.
	Corrupt []string
}

// MayRebuild returns why a controller's member must not be rebuilt now, or nil.
func MayRebuild(survey *health.Survey, node *storage.Node, members Members) error {
	name, seen := node.GetName(), survey.Node(node.GetName())
	var votes []quorum.Controller
	var others int
	for _, other := range survey.State.Controllers() {
		// One that is no voter still needs the others' quorum, to be added.
		voter := state.VotesInEtcd(other) || other == node
		votes = append(votes, quorum.Controller{
			Name: other.GetName(), Leaving: state.Leaving(other), Etcd: quorum.VoteOf(voter, members.Answer[other.GetName()]),
		})
		if voter && other != node && !state.Leaving(other) {
			others++
		}
	}
	losses, refuse := quorum.Check(votes, quorum.Remove, name), refusal.Precondition.Errorf
	switch {
	case node.GetController() == nil:
		return refuse("%s is a worker, and only controllers have a member of etcd; `ctl etcd status` lists them", name)
	case state.Leaving(node):
		return refuse("%s is being removed", name)
	case others == 0:
		return refuse("etcd has no other member from which to rebuild that of %s; if its data is lost, use `controlplane-d restore`", name)
	case len(losses) > 0:
		return refuse("%s; bring back the members that are down first. If a majority's data is gone for good, "+
			"run `controlplane-d recover` where the data is, or restore a backup", losses[0])
	case len(members.Corrupt) > 0 && !slices.Contains(members.Corrupt, name):
		return refuse("etcd finds the data of %s corrupt, and %s might copy it; run `ctl etcd rebuild %s` first",
			strings.Join(members.Corrupt, " and "), name, members.Corrupt[0])
	case !seen.Connected:
		return refuse("the nodelet of %s is not connected; start it, or replace a host that is gone with `ctl node remove`", name)
	case seen.Report.GetBundleFormat() < rebuildFormat:
		return refuse("the nodelet of %s is too old to set etcd's data aside; upgrade its package", name)
	case survey.OnlyAPIServer(node):
		return refuse("%s has the only healthy apiserver, which a rebuild stops; mend another first", name)
	}
	return nil
}

// Overtaking returns the queued rebuild that should not wait for the operation that has the turn, or nil. That one may be
// stuck because of the very member, or may be doing nothing.
func Overtaking(survey *health.Survey) *storage.Operation {
	if slices.ContainsFunc(survey.State.Controllers(), survey.State.Stopping) {
		return nil
	}
	unfinished := survey.State.Unfinished()
	rebuilds := slices.DeleteFunc(unfinished, func(op *storage.Operation) bool { return op.GetRebuild() == nil })
	if slices.ContainsFunc(rebuilds, func(op *storage.Operation) bool { return !state.Queued(op) }) {
		return nil
	}
	for _, op := range rebuilds {
		blocker, seen := survey.State.Blocker(op), survey.Node(op.GetRebuild().GetNode())
		if blocker != nil && !op.GetHeld() && seen != nil && seen.Connected && (!seen.Healthy || survey.Still(blocker)) {
			return op
		}
	}
	return nil
}

// RebuildWaits returns what the hosts have yet to do in a rebuild's phase, in words that follow "waiting for", or nil.
func RebuildWaits(survey *health.Survey, op *storage.Operation) error {
	node := survey.State.Node(op.GetRebuild().GetNode())
	record, seen := node.GetController(), survey.Node(node.GetName())
	host := func(done bool, what string) error {
		if done {
			return nil
		}
		if seen.Problem != nil {
			what += " (" + health.Describe(seen.Problem) + ")"
		}
		return errors.New(what)
	}
	switch state.CurrentPhase(op).GetName() {
	case task.CheckQuorum:
		// One that has yet to apply its bundle may be about to restart.
		return otherVoter(survey, node, func(other *health.Node) bool {
			return other.Presence == operation.Unknown || other.Connected && !other.Applied
		})
	case task.StopAPIServer:
		return host(seen.Applied, "the apiserver on "+node.GetName()+" to stop")
	case task.SetDataAside:
		// Only a host that has done so is added again.
		return host(seen.Applied || record.GetRebuilding() == nil, node.GetName()+" to set its data aside")
	case task.CatchUp:
		if record.GetEtcd() != nil {
			stored := humanize.IBytes(seen.Report.GetEtcdData().GetBytes())
			return host(state.VotesInEtcd(node), "the learner on "+node.GetName()+", which has "+stored+", to catch up")
		}
		if err := otherVoter(survey, node, func(other *health.Node) bool { return other.Problem != nil }); err != nil {
			return fmt.Errorf("etcd to take a learner, which needs every member: %w", err)
		}
		return host(false, "etcd to take a learner")
	case task.Serve:
		return host(seen.Applied && seen.Runs(bundle.Etcd) && seen.Runs(bundle.APIServer), "the apiserver on "+node.GetName())
	}
	return nil
}

// otherVoter returns the problem of the first that matches, or nil.
func otherVoter(survey *health.Survey, node *storage.Node, matches func(*health.Node) bool) error {
	for _, other := range survey.State.Controllers() {
		if seen := survey.Node(other.GetName()); other != node && state.VotesInEtcd(other) && matches(seen) {
			return errors.New(health.Describe(seen.Problem))
		}
	}
	return nil
}

// FailedRebuild returns why a rebuild ends, or "" if it goes on. waits is what its phase still waits for, if anything.
func FailedRebuild(survey *health.Survey, op *storage.Operation, waits error) string {
	rebuild := op.GetRebuild()
	node, again := survey.State.Node(rebuild.GetNode()), "mend that, and run `ctl etcd rebuild "+rebuild.GetNode()+"` again"
	if node.GetId() != rebuild.GetNodeId() || state.Leaving(node) {
		return rebuild.GetNode() + " was removed from the cluster"
	}
	record, seen, catchingUp := node.GetController(), survey.Node(node.GetName()), state.CurrentPhase(op).GetName() == task.CatchUp
	switch {
	case waits == nil:
		return ""
	case catchingUp && record.GetSetback() != nil:
		return rebuild.GetNode() + ": " + record.GetSetback().GetMessage() + "; " + again
	case catchingUp && record.GetEtcd() != nil && CatchesUp(seen):
		return ""
	}
	// FailedJoin removes a learner that is stuck sooner, but not while etcd has no quorum.
	began := slices.MaxFunc([]time.Time{op.GetWaveTime().AsTime(), survey.Since, seen.EtcdLost}, time.Time.Compare)
	if !operation.Stalled(rebuild.GetTimeout().AsDuration(), began, seen.Progressed, survey.Now) {
		return ""
	}
	if record.GetRebuilding().GetAside() != "" || state.CurrentPhase(op).GetName() == task.Serve {
		again = "once that is mended, the rest follows with no command"
	}
	return fmt.Sprintf("timed out after %s, waiting for %s; %s", survey.Now.Sub(began).Round(time.Second), waits, again)
}
