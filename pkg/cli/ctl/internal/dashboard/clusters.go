package dashboard

import (
	"context"
	"strings"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

type clusterCard struct {
	Name, Path string
	Verdict    badge
	Live       bool
	// Status is nil until a controller has answered.
	Status   *pb.Status
	Releases string
	// Trouble is the likeliest cause of any other verdict than ready.
	Trouble string
}

func clustersPage(v *visit) (any, error) {
	v.title = "Clusters"
	clusters := v.server.clusters()
	first := len(v.feeds) == 0
	for _, cluster := range clusters {
		v.feedOf(cluster)
	}
	// Those that answer at once are on the first page, and one that does not holds up no other.
	ctx, cancel := context.WithTimeout(v.request.Context(), connectWait/2)
	defer cancel()
	var cards []clusterCard
	for _, cluster := range clusters {
		if first {
			_, _ = v.feedOf(cluster).latest.Until(ctx, func(s *snapshot) bool { return s.link != connecting })
		}
		s := v.feedOf(cluster).latest.Get().at(time.Now())
		card := clusterCard{
			Name: cluster.Name, Path: v.server.clusterPath(cluster.Name), Verdict: verdictOf(s), Live: s.link == live,
			Status: s.overview.GetStatus(), Releases: strings.Join(verdict.Releases(s.overview.GetStatus()), ", "), Trouble: s.cause,
		}
		if problems := withoutRunning(card.Status); card.Live && len(problems) > 0 {
			card.Trouble = health.Describe(problems[0])
		}
		cards = append(cards, card)
	}
	return cards, nil
}
