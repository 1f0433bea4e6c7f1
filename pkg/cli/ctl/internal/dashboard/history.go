package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownEntries of the audit log are on its page. A search finds the older ones.
const shownEntries = 200

type history struct {
	// Revisions are newest first.
	Revisions []revisionRow
	// Diff is nil while there is only one revision.
	Diff *diff
}

type revisionRow struct {
	*pb.Revision
	Badge badge
	// Against is the revision to compare it with, or 0.
	Against uint32
	// Restorable says that it once worked, and is not the current one.
	Restorable bool
}

type diff struct {
	From, To uint32
	Fields   []field
	Error    string
}

type field struct {
	Path  string
	Lines []diffLine
}

type diffLine struct {
	// Sign is "+", "-" or empty.
	Sign, Text string
}

func readHistory(ctx context.Context, s *session) (*pb.GetHistoryResponse, error) {
	revisions, err := s.client.History(ctx)
	slices.Reverse(revisions)
	return &pb.GetHistoryResponse{Revisions: revisions}, err
}

func historyPage(v *visit) (any, error) {
	answer, err := ask(v, "history", v.written(), readHistory)
	if err != nil {
		return nil, err
	}
	var h history
	revisions := answer.GetRevisions()
	for _, r := range revisions {
		row := revisionRow{Revision: r, Restorable: !r.GetCurrent() && r.GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED}
		if row.Badge = operationBadge(r.GetState()); !ended(r.GetState()) {
			row.Badge = v.now(row.Badge)
		}
		if slices.ContainsFunc(revisions, func(other *pb.Revision) bool { return other.GetNumber() == r.GetBase() }) {
			row.Against = r.GetBase()
		}
		h.Revisions = append(h.Revisions, row)
	}
	var from, to uint32
	if v.query("from") != "" || v.query("to") != "" {
		var fromErr, toErr error
		from, fromErr = number(v.query("from"))
		if to, toErr = number(v.query("to")); fromErr != nil || toErr != nil {
			return nil, notFound("To compare revisions, the address needs the numbers of both.")
		}
	} else if len(revisions) > 1 {
		if from, to = h.Revisions[0].Against, revisions[0].GetNumber(); from == 0 {
			from = revisions[1].GetNumber()
		}
	}
	if to != 0 {
		h.Diff = v.diff(from, to)
	}
	return h, nil
}

func (v *visit) diff(from, to uint32) *diff {
	answer, err := ask(v, fmt.Sprint("diff ", from, " ", to), nil, func(ctx context.Context, s *session) (*pb.GetDiffResponse, error) {
		return s.diff(ctx, from, to)
	})
	d := &diff{From: from, To: to, Fields: fieldsOf(answer.GetFields())}
	if err != nil {
		d.Error = sentence(status.Convert(err).Message())
	}
	return d
}

func fieldsOf(changes []*pb.FieldChange) (fields []field) {
	for _, change := range changes {
		f := field{Path: change.GetPath()}
		for _, line := range change.GetDiff() {
			if rest := strings.TrimLeft(line, " "); strings.HasPrefix(rest, "+ ") || strings.HasPrefix(rest, "- ") {
				f.Lines = append(f.Lines, diffLine{rest[:1], line[:len(line)-len(rest)] + rest[2:]})
			} else {
				f.Lines = append(f.Lines, diffLine{Text: line})
			}
		}
		if len(f.Lines) == 0 {
			f.Lines = slices.DeleteFunc([]diffLine{{"-", change.GetOld()}, {"+", change.GetNew()}}, func(l diffLine) bool { return l.Text == "" })
		}
		fields = append(fields, f)
	}
	return fields
}

type audit struct {
	Search, Kind string
	// Entries are newest first. Older counts those that match and are not among them.
	Entries []auditRow
	Older   int
}

type auditRow struct {
	*pb.AuditEntry
	Kind string
}

func auditPage(v *visit) (any, error) {
	v.title = "Audit log"
	answer, err := ask(v, "audit", v.written(), func(ctx context.Context, s *session) (*pb.GetAuditResponse, error) {
		entries, err := s.client.Audit(ctx)
		return &pb.GetAuditResponse{Entries: entries}, err
	})
	a := audit{Search: strings.TrimSpace(v.query("q")), Kind: v.query("kind")}
	for _, entry := range slices.Backward(answer.GetEntries()) {
		row := auditRow{entry, "action"}
		if entry.GetKind() != pb.AuditKind_AUDIT_KIND_UNSPECIFIED {
			row.Kind = describe.Word(entry.GetKind())
		}
		text := strings.ToLower(entry.GetActor() + " " + entry.GetSource() + " " + entry.GetAction() + " " + entry.GetOutcome())
		switch {
		case a.Kind != "" && a.Kind != row.Kind, !strings.Contains(text, strings.ToLower(a.Search)):
		case len(a.Entries) == shownEntries:
			a.Older++
		default:
			a.Entries = append(a.Entries, row)
		}
	}
	return a, err
}
