// Package quorum answers one question for rollouts, plans, removals and `ctl node ok-to-stop`: may
// these controllers restart, stop or go?
package quorum

import (
	"fmt"
	"slices"
	"strings"
)

// Vote is a controller's part in raft or in etcd.
type Vote int

// The votes.
const (
	// None is that of a learner, or of a controller that is no member.
	None Vote = iota
	Down
	Up
)

// VoteOf returns the vote of a controller that is a voter or not, and answers or not.
func VoteOf(voter, answers bool) Vote {
	switch {
	case !voter:
		return None
	case !answers:
		return Down
	}
	return Up
}

// Controller is one of a cluster's controllers.
type Controller struct {
	Name       string
	Raft, Etcd Vote
	// Leaving is true once its removal has begun. It then counts as gone.
	Leaving bool
}

// Action is what is to happen to a controller.
type Action int

// The actions.
const (
	// Stop leaves it a member, so it still counts towards the size of the quorum.
	Stop Action = iota
	// Restart is a Stop that a rollout needs. It is allowed where waiting could not make it safer: with
	// fewer than three voters, where any restart is an outage, and for a member that is down already.
	Restart
	// Remove makes the quorum smaller.
	Remove
)

// Loss is a quorum that would be lost.
type Loss struct {
	// System is raft or etcd.
	System string
	// Without are the controllers that the action is for.
	Without []string
	// Up of the Voters would answer.
	Up, Voters int
	// Down are the other voters that do not answer.
	Down []string
}

func (l Loss) String() string {
	text := fmt.Sprintf("%s would lose quorum without %s: %d of %d voters would answer",
		l.System, strings.Join(l.Without, ", "), l.Up, l.Voters)
	if len(l.Down) > 0 {
		text += " (down: " + strings.Join(l.Down, ", ") + ")"
	}
	return text
}

// Check returns the quorums that would be lost if the named controllers all underwent an action. They may if there is none.
func Check(controllers []Controller, action Action, names ...string) (losses []Loss) {
	for _, system := range []struct {
		name string
		vote func(Controller) Vote
	}{
		{"raft", func(c Controller) Vote { return c.Raft }},
		{"etcd", func(c Controller) Vote { return c.Etcd }},
	} {
		loss := Loss{System: system.name, Without: names}
		var takesVoter, takesLiveVoter bool
		for _, c := range controllers {
			switch vote := system.vote(c); {
			case vote == None:
			case slices.Contains(names, c.Name):
				takesVoter, takesLiveVoter = true, takesLiveVoter || vote == Up
				if action != Remove {
					loss.Voters++
				}
			case c.Leaving:
			case vote == Up:
				loss.Voters, loss.Up = loss.Voters+1, loss.Up+1
			default:
				loss.Voters, loss.Down = loss.Voters+1, append(loss.Down, c.Name)
			}
		}
		majorityRemains := loss.Up > loss.Voters/2
		noSaferLater := action == Restart && (loss.Voters < 3 || !takesLiveVoter)
		if takesVoter && !majorityRemains && !noSaferLater {
			losses = append(losses, loss)
		}
	}
	return losses
}
