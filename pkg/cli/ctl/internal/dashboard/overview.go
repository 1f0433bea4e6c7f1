package dashboard

import (
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/internal/quota"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownProblems are in sight. The rest, which most likely follow from them, are folded away.
const shownProblems = 3

type overview struct {
	Releases       string
	Problems, More []problem
	Advice         []problem
	Symptoms       int
	Controllers    []controllerCard
	Hosts          hostMap
}

type controllerCard struct {
	*pb.Controller
	Raft, Etcd badge
	// Member is nil unless its etcd answers. Percent is its file's share of the quota.
	Member  *pb.EtcdMemberStatus
	Percent uint64
	Fill    tone
}

func overviewPage(v *visit) (any, error) {
	if v.status() == nil {
		return nil, errNotLive
	}
	o := overview{Releases: strings.Join(verdict.Releases(v.status()), ", ")}
	if v.live() || v.snapshot.link == noQuorum {
		_, advice := verdict.SplitAdvice(v.status())
		o.Advice, _ = v.problems(advice)
		all, symptoms := v.problems(withoutRunning(v.status()))
		cut := min(len(all), shownProblems)
		o.Problems, o.More, o.Symptoms = all[:cut], all[cut:], symptoms
	}
	for _, controller := range v.status().GetControllers() {
		o.Controllers = append(o.Controllers, v.controllerCard(controller))
	}
	var legend []badge
	for _, state := range []string{
		verdict.AllWell, verdict.Applying, verdict.NodeNotReady, verdict.Degraded, verdict.Unhealthy, verdict.Absent,
	} {
		legend = append(legend, nodeBadge(state))
	}
	byState := map[string]badge{}
	o.Hosts = v.hostMap("", legend, func(n *pb.Node) (badge, bool) {
		state := verdict.NodeState(n)
		if _, known := byState[state]; !known {
			byState[state] = nodeBadge(state)
		}
		return byState[state], true
	})
	return o, nil
}

func (v *visit) controllerCard(c *pb.Controller) controllerCard {
	card := controllerCard{Controller: c, Raft: badge{good, "Follower"}, Etcd: unknownBadge(), Fill: busy}
	switch {
	case !v.live() && v.snapshot.link != noQuorum:
		card.Raft = unknownBadge()
	case !c.GetReachable():
		card.Raft = badge{bad, "Unreachable"}
	case c.GetDiskFault() != "":
		card.Raft = badge{bad, "Disk fault"}
	case !c.GetVoter():
		card.Raft = badge{waiting, "No vote yet"}
	case !v.live():
		card.Raft = badge{warning, "No leader"}
	case c.GetName() == v.status().GetLeader():
		card.Raft = badge{good, "Leader"}
	}
	etcd := v.snapshot.overview.GetEtcd()
	if !v.live() || etcd == nil {
		return card
	}
	i := slices.IndexFunc(etcd.GetMembers(), func(m *pb.EtcdMemberStatus) bool { return m.GetName() == c.GetName() })
	if i < 0 {
		card.Etcd = badge{waiting, "No member yet"}
		return card
	}
	member := etcd.GetMembers()[i]
	switch {
	case member.GetError() != "":
		card.Etcd = badge{bad, "Does not answer"}
		return card
	case len(member.GetAlarms()) > 0:
		card.Etcd = badge{bad, "Alarm " + strings.Join(member.GetAlarms(), ", ")}
	case member.GetLearner():
		card.Etcd = badge{waiting, "Learner"}
	case member.GetLeader():
		card.Etcd = badge{good, "Leader"}
	default:
		card.Etcd = badge{good, "Follower"}
	}
	if card.Member, card.Percent = member, quota.Percent(member, member.GetSizeBytes()); quota.NearlyFull(member) {
		card.Fill = warning
	}
	return card
}
