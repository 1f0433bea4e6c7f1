// Package verdict reads a cluster's status for a person, so that ctl's commands and its dashboard say the same.
package verdict

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// FreshWait covers an election.
const FreshWait = 3 * time.Second

// ReadStatus takes a stale answer only as the last resort: one controller may be cut off while the others have a leader.
func ReadStatus(ctx context.Context, c *client.Client) (*pb.Status, error) {
	fresh, cancel := context.WithTimeout(ctx, FreshWait)
	defer cancel()
	response, err := c.GetStatus(fresh, &pb.GetStatusRequest{})
	if Unanswered(err) {
		last, cancel := context.WithTimeout(ctx, FreshWait)
		defer cancel()
		response, err = c.GetStatus(last, &pb.GetStatusRequest{AllowStale: true})
	}
	return response.GetStatus(), err
}

// Unanswered reports whether a call failed for want of a controller that could answer it.
func Unanswered(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

// Health is the verdict on a cluster in a word, or why there is none.
type Health string

// The verdicts.
const (
	Ready        Health = "ready"
	Problems     Health = "problems"
	NotReady     Health = "not-ready"
	NotConverged Health = "not-converged"
	NoAPI        Health = "no-api"
	NoQuorum     Health = "no-quorum"
	Unreachable  Health = "unreachable"
	// Error is that of credentials that are damaged or refused.
	Error Health = "error"
)

// Of returns the verdict on a status.
func Of(s *pb.Status) Health {
	switch problems, _ := SplitAdvice(s); {
	case s.GetStale():
		return NoQuorum
	case s.GetReady() && len(problems) > 0:
		return Problems
	case s.GetReady():
		return Ready
	case !s.GetApi():
		return NoAPI
	case s.GetConverged():
		return NotReady
	}
	return NotConverged
}

// SplitAdvice sets apart the problems that only advise.
func SplitAdvice(s *pb.Status) (problems, advice []*pb.Problem) {
	for _, p := range s.GetProblems() {
		if p.GetAdvice() {
			advice = append(advice, p)
		} else {
			problems = append(problems, p)
		}
	}
	return problems, advice
}

// Cause is one fault, and the nodes that are listed as having it. A status lists only the first of a large cluster.
type Cause struct {
	// Problem is that of the first node.
	*pb.Problem
	Nodes []string
}

// Causes says once what is wrong with several nodes. While a host is unhealthy or Kubernetes is down, it leaves out the
// addons that are not available, and counts them as symptoms.
func Causes(problems []*pb.Problem) (causes []Cause, symptoms int) {
	explained := slices.ContainsFunc(problems, func(p *pb.Problem) bool {
		return p.GetBlocks() == pb.Condition_CONDITION_API || p.GetBlocks() == pb.Condition_CONDITION_CONVERGED && p.GetNode() != ""
	})
	for _, p := range problems {
		if explained && p.GetBlocks() == pb.Condition_CONDITION_READY && p.GetNode() == "" {
			symptoms++
			continue
		}
		i := slices.IndexFunc(causes, func(c Cause) bool { return c.GetComponent() == p.GetComponent() && c.GetMessage() == p.GetMessage() })
		if i < 0 {
			i, causes = len(causes), append(causes, Cause{Problem: p})
		}
		if p.GetNode() != "" {
			causes[i].Nodes = append(causes[i].Nodes, p.GetNode())
		}
	}
	return causes, symptoms
}

// Releases returns those of Eyewall on the controllers, each once.
func Releases(s *pb.Status) []string {
	releases := []string{}
	for _, c := range s.GetControllers() {
		if release := c.GetVersion(); release != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	return releases
}
