package dashboard

import (
	"context"
	"fmt"
	"math"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// horizon is the right edge of a time line, a little past the ten years of a new authority.
	horizon = 16 * year
)

// timeline has a logarithmic axis, on which a token's day and an authority's decade can both be read.
type timeline struct{ Rows []lifeRow }

type tick struct {
	Label string
	At    float64
}

// Ticks returns the marks of the axis.
func (timeline) Ticks() []tick {
	return []tick{
		{"now", 0}, {"1 day", along(day)}, {"1 month", along(30 * day)}, {"1 year", along(year)}, {"10 years", along(10 * year)},
	}
}

// along returns where a time that is so far ahead lies, in percent.
func along(ahead time.Duration) float64 {
	return math.Round(1000*math.Log1p(min(max(ahead, 0), horizon).Hours())/math.Log1p(horizon.Hours())) / 10
}

// lifeRow is one key or certificate. A row with Rest set only counts those that are not listed.
type lifeRow struct {
	Name, Detail, Hint string
	// Path leads to its node or its operation.
	Path        string
	Badge       badge
	End, Rotate *timestamppb.Timestamp
	// Unscheduled says what replaces it, if there is no time for that.
	Unscheduled     string
	EndAt, RotateAt float64
	Rest            string
}

func (r lifeRow) placed(now time.Time) lifeRow {
	r.EndAt, r.RotateAt = 100, along(r.Rotate.AsTime().Sub(now))
	if r.End != nil {
		r.EndAt = along(r.End.AsTime().Sub(now))
	}
	switch {
	case r.End != nil && r.End.AsTime().Before(now):
		r.Badge = badge{bad, "Expired"}
	case r.Badge.Tone == good && r.Rotate != nil && r.Rotate.AsTime().Before(now):
		r.Badge = badge{warning, "Due"}
	}
	return r
}

type secrets struct {
	Search             string
	Keys, Certificates timeline
	Count              string
}

func secretsPage(v *visit) (any, error) {
	type version struct {
		written uint64
		second  int64
	}
	now, page := time.Now(), secrets{Search: strings.TrimSpace(v.query("q"))}
	moment := version{v.written(), now.Unix()}
	answer, err := ask(v, "lifetimes", moment, func(ctx context.Context, s *session) (*pb.GetLifetimesResponse, error) {
		return s.lifetimes(ctx, page.Search)
	})
	for _, key := range answer.GetKeys() {
		page.Keys.Rows = append(page.Keys.Rows, v.keyRow(key, now))
	}
	var total uint32
	for _, group := range answer.GetCertificates() {
		total += group.GetCount()
		for _, certificate := range group.GetFirst() {
			row := v.certificateRow(certificate, now)
			row.Detail, row.Path = certificate.GetNode(), v.path("/nodes/"+pathSegment(certificate.GetNode()))
			page.Certificates.Rows = append(page.Certificates.Rows, row)
		}
		if rest := int(group.GetCount()) - len(group.GetFirst()); rest > 0 {
			page.Certificates.Rows = append(page.Certificates.Rows, lifeRow{Rest: fmt.Sprintf(
				"%s more: those that need attention or end first are above, and a search finds any host's", count(rest, "host"))})
		}
	}
	page.Count = count(total, "certificate")
	return page, err
}

func (v *visit) keyRow(key *pb.KeyLifetime, now time.Time) lifeRow {
	row := lifeRow{
		Name: strings.TrimPrefix(keys.Named(key.GetName()).Title, "the "), Detail: fmt.Sprint("generation ", key.GetGeneration()),
		Badge: badge{good, "In use"}, End: key.GetEndTime(), Rotate: key.GetRotateTime(), Unscheduled: "when you ask",
	}
	if row.Name == "" {
		row.Name = key.GetName() // It is of a later release.
	}
	if key.GetCreateTime() != nil {
		row.Hint = "Made " + relative(key.GetCreateTime().AsTime())
	}
	if !key.GetCurrent() {
		row.Badge, row.Unscheduled = badge{waiting, "Accepted"}, "replaced"
	}
	if id := key.GetOperation(); id != 0 {
		if row.Unscheduled, row.Path = "under way", v.path(fmt.Sprint("/operations/", id)); key.GetCurrent() {
			row.Badge = badge{busy, "Rotating"}
		}
	}
	row = row.placed(now)
	row.Badge = v.now(row.Badge)
	return row
}

func (v *visit) certificateRow(c *pb.CertificateStatus, now time.Time) lifeRow {
	row := lifeRow{
		Name: path.Base(c.GetPath()), Detail: c.GetComponent(), End: c.GetExpireTime(), Rotate: c.GetRenewTime(), Unscheduled: "not known",
		Hint:  fmt.Sprintf("%s, for %s, from %s", c.GetPath(), c.GetComponent(), c.GetIssuer()),
		Badge: badge{warning, capital(describe.Word(c.GetState()))},
	}
	// The files of two components may have one name.
	if folder := path.Base(path.Dir(c.GetPath())); folder != "pki" && folder != "." {
		row.Name = folder + "/" + row.Name
	}
	if c.GetPath() == bundle.KubeletClientCertificate {
		row.Unscheduled = "by the kubelet"
	}
	switch c.GetState() {
	case pb.CertificateState_CERTIFICATE_STATE_SERVED, pb.CertificateState_CERTIFICATE_STATE_STORED:
		row.Badge.Tone = good
	case pb.CertificateState_CERTIFICATE_STATE_PENDING:
		row.Badge.Tone = busy
	default:
	}
	row = row.placed(now)
	if row.Badge = v.now(row.Badge); row.End == nil {
		// It cannot be seen yet, which is not to say that it never ends.
		row.EndAt = 0
	}
	return row
}
