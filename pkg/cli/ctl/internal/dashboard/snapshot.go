package dashboard

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// link is how the dashboard stands with a cluster.
type link string

const (
	connecting   link = "connecting"
	live         link = "live"
	reconnecting link = "reconnecting"
	noQuorum     link = "no-quorum"
	unreachable  link = "unreachable"
	// failed is for what waiting will not mend, such as credentials that are damaged or refused.
	failed link = "failed"
)

// snapshot is all that a feed knows at one moment. It is never changed.
type snapshot struct {
	link link
	// cause says why the link is not live.
	cause  string
	holder identity.Identity
	// overview and fleet are the last that were heard, at heard. Without quorum, the status is what one controller last knew.
	overview *pb.Overview
	fleet    *fleet
	heard    time.Time
	// session is nil unless the link is live.
	session *session
}

// session is a spell in which the link is live.
type session struct {
	// ctx ends with it, so no page waits for a cluster that is known to be lost.
	ctx    context.Context
	client *client.Client
	scrub  scrubber
	// older says that the leader is of a release without SurveyService.
	older bool
}

// at returns the snapshot as it counts now. Timers stand still while a laptop sleeps, so this goes by the wall clock.
func (s *snapshot) at(now time.Time) *snapshot {
	if s.link != live || now.Round(0).Sub(s.heard.Round(0)) < silence {
		return s
	}
	return s.lost(reconnecting, errSilent.Error())
}

func (s *snapshot) lost(how link, cause string) *snapshot {
	next := *s
	next.link, next.cause, next.session = how, cause, nil
	return &next
}

// fleet is the nodes at one moment. It is never changed.
type fleet struct {
	byName map[string]*pb.Node
	sorted []*pb.Node
}

// with returns the fleet after a message of the stream.
func (f *fleet) with(changed []*pb.Node, removed []string) *fleet {
	if len(changed)+len(removed) == 0 {
		return f
	}
	next := &fleet{byName: make(map[string]*pb.Node, len(f.byName))}
	maps.Copy(next.byName, f.byName)
	for _, name := range removed {
		delete(next.byName, name)
	}
	for _, node := range changed {
		next.byName[node.GetName()] = node
	}
	for _, name := range slices.Sorted(maps.Keys(next.byName)) {
		next.sorted = append(next.sorted, next.byName[name])
	}
	return next
}
