package ctl

import (
	"context"
	"fmt"
	"path"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/cli/ctl/internal/verdict"
	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/health"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// summary is one cluster among many.
type summary struct {
	Cluster string         `json:"cluster"`
	Health  verdict.Health `json:"health"`
	// Problem is the likeliest cause of any other health than ready.
	Problem           string `json:"problem,omitempty"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// Releases are those of Eyewall on the controllers, each once.
	Releases   []string           `json:"releases"`
	Operations []operationSummary `json:"operations"`
	BackupTime *time.Time         `json:"backupTime,omitempty"`
	// NearestExpiry is absent unless all that can expire is known.
	NearestExpiry *ending `json:"nearestExpiry,omitempty"`
}

type operationSummary struct {
	ID      uint32 `json:"id"`
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
	State   string `json:"state"`
}

type ending struct {
	What string    `json:"what"`
	Time time.Time `json:"time"`
}

// answered reports whether the summary is of a status, and not of the failure to get one.
func (s *summary) answered() bool {
	return s.Health != verdict.Unreachable && s.Health != verdict.Error
}

// summarize asks only what a viewer may ask a controller of any release. holder is the name of c's credentials.
// It takes as long as `ctl status`, and at most verdict.FreshWait more.
func summarize(ctx context.Context, c *client.Client, holder string) summary {
	s, err := verdict.ReadStatus(ctx, c)
	if err != nil {
		return failedSummary(c.Cluster, err)
	}
	sum := summarizeStatus(s)
	if !s.GetStale() {
		ctx, cancel := context.WithTimeout(ctx, verdict.FreshWait)
		defer cancel()
		certificates, certificatesErr := c.Certificates(ctx)
		if access, err := c.AllAccess(ctx); err == nil && certificatesErr == nil {
			sum.NearestExpiry = nearestExpiry(certificates, access, holder)
		}
	}
	return sum
}

func failedSummary(cluster string, err error) summary {
	sum := summary{Cluster: cluster, Health: verdict.Error, Problem: err.Error(), Releases: []string{}, Operations: []operationSummary{}}
	if verdict.Unanswered(err) {
		sum.Health = verdict.Unreachable
	}
	return sum
}

func summarizeStatus(s *pb.Status) summary {
	sum := summary{
		Cluster: s.GetName(), Health: verdict.Of(s), KubernetesVersion: s.GetKubernetesVersion(),
		Releases: verdict.Releases(s), Operations: []operationSummary{},
	}
	if problems, _ := verdict.SplitAdvice(s); len(problems) > 0 {
		sum.Problem = health.Describe(problems[0])
	}
	for _, op := range s.GetOperations() {
		sum.Operations = append(sum.Operations, operationSummary{op.GetId(), op.GetKind(), op.GetSummary(), cli.Word(op.GetState())})
	}
	if s.GetBackupTime() != nil {
		sum.BackupTime = new(s.GetBackupTime().AsTime())
	}
	return sum
}

// nearestExpiry leaves out other people's credentials, which are meant to end.
func nearestExpiry(list *pb.ListCertificatesResponse, access []*pb.Access, holder string) (nearest *ending) {
	consider := func(end *timestamppb.Timestamp, what string) {
		if end != nil && (nearest == nil || end.AsTime().Before(nearest.Time)) {
			nearest = &ending{what, end.AsTime()}
		}
	}
	for _, ca := range list.GetAuthorities() {
		consider(ca.GetExpireTime(), "the "+ca.GetName()+" CA")
	}
	for _, c := range list.GetCertificates() {
		consider(c.GetExpireTime(), fmt.Sprintf("%s on %s", path.Base(c.GetPath()), c.GetNode()))
	}
	for _, credentials := range access {
		if credentials.GetName() == holder {
			consider(credentials.GetExpireTime(), "your credentials")
		}
	}
	return nearest
}
