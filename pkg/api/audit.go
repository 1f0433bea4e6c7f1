package api

import (
	"context"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const renewalAction = "renew its own credentials"

// note adds an action to the audit log. Nothing that the note describes should happen if it fails.
func (c *call) note(ctx context.Context, action, outcome string) error {
	_, err := c.write(ctx, &storage.Command{Audit: action, Action: &storage.Command_Note{Note: &storage.Note{Outcome: outcome}}})
	return err
}

// noteRead is note for a secret that must not leave without its entry.
func (c *call) noteRead(ctx context.Context, s state.State, action, outcome string) error {
	if !s.RecordsCalls() {
		return c.note(ctx, action, outcome)
	}
	_, err := c.write(ctx, recordCalls(c.entry(pb.AuditKind_AUDIT_KIND_READ, action, outcome)))
	return err
}

func recordCalls(entries ...*pb.AuditEntry) *storage.Command {
	return &storage.Command{Action: &storage.Command_RecordCalls{RecordCalls: &storage.RecordCalls{Entries: entries}}}
}

func (c *call) entry(kind pb.AuditKind, action, outcome string) *pb.AuditEntry {
	now := timestamppb.Now()
	return &pb.AuditEntry{
		Kind: kind, Actor: c.caller.String(), Source: c.source, Method: path.Base(c.method), Action: action, Outcome: outcome,
		Count: 1, Time: now, LastTime: now,
	}
}

// refusal records only the kind of refusal. Its message may quote what the caller sent.
func (c *call) refusal(err error) *pb.AuditEntry {
	return c.entry(pb.AuditKind_AUDIT_KIND_REFUSAL, path.Base(c.method), "refused: "+codeOf(err).String())
}

func codeOf(err error) codes.Code { return status.Code(rpc.Status(err)) }

// noteRefusal audits a call that this controller has ended with err, if that was a refusal.
func (g *gate) noteRefusal(ctx context.Context, c *call, err error) {
	rule, s := g.rules[c.method], g.Store.State()
	switch codeOf(err) {
	case codes.OK, codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
		// The client repeats these, and a write may have happened.
		return
	case codes.Unauthenticated:
		if host := c.caller.Role == identity.Node || c.caller.Role == identity.Controller; host && rule.local && !rpc.IsRemoved(err) {
			// This replica may not have heard yet of a host that has just joined.
			return
		}
	case codes.PermissionDenied, codes.ResourceExhausted:
	default:
		if !rule.audited {
			return
		}
	}
	if entry := c.refusal(err); s.RecordsCalls() {
		g.note(ctx, c, entry)
	} else if rule.audited && c.admitted {
		_ = c.note(ctx, entry.GetAction(), entry.GetOutcome())
	}
}

// noteAnswer audits an answer that holds a secret. These are the ones that a cluster with a full disk must still give.
func (g *gate) noteAnswer(ctx context.Context, c *call, request, response any) {
	if action := secretIn(request, response); action != "" {
		g.note(ctx, c, c.entry(pb.AuditKind_AUDIT_KIND_READ, action, "done"))
	}
}

// note has the entry written before the answer leaves, if it can. Hosts do not wait for that: raft may depend on their calls.
func (g *gate) note(ctx context.Context, c *call, entry *pb.AuditEntry) {
	if g.witness.add(entry) && c.caller.Role != identity.Node && c.caller.Role != identity.Controller {
		g.witness.tallyOf(entry).settle(ctx)
	}
}

// secretIn says what a response reveals, or returns "".
func secretIn(request, response any) string {
	switch response := response.(type) {
	case *pb.GetConfigResponse:
		if !response.GetRedacted() {
			return "read the config, with its secrets"
		}
	case *pb.PlanChangeResponse:
		if showsContents(response.GetPlan()) {
			return "read a plan, with the contents of files and objects"
		}
	case *pb.GetLogsResponse:
		return "read the logs of " + request.(*pb.GetLogsRequest).GetNode()
	case *pb.SignKubernetesCertificateResponse:
		return "get a short-lived Kubernetes certificate"
	case *pb.RenewCredentialsResponse:
		return renewalAction
	case *pb.ReissueResponse:
		return "renew the durable credentials " + request.(*pb.ReissueRequest).GetName()
	case *pb.SignAdminResponse:
		return "issue the credentials admin/admin"
	case *pb.GetSealingKeysResponse, *pb.ShareSealingKeysResponse:
		return "read the sealing keys"
	}
	return ""
}

// showsContents reports whether a plan has lines that a viewer's would lack, among which a secret can only be guessed at.
func showsContents(plan *pb.Plan) bool {
	private := func(field *pb.FieldChange) bool {
		return len(field.GetDiff()) > 0 && (strings.HasPrefix(field.GetOld(), "(") || strings.HasPrefix(field.GetNew(), "("))
	}
	return !plan.GetRedacted() && (slices.ContainsFunc(plan.GetFields(), private) ||
		slices.ContainsFunc(plan.GetObjects(), func(object *pb.ObjectChange) bool { return len(object.GetDiff()) > 0 }))
}

func (c *clusterService) GetAudit(ctx context.Context, request *pb.GetAuditRequest) (*pb.GetAuditResponse, error) {
	if request.GetPageToken() == "" {
		c.witness.reads.settle(ctx)
		c.witness.refusals.settle(ctx)
	}
	entries, next := page(c.Store.State().GetAudit(), request, func(entry *pb.AuditEntry) string { return numberKey(entry.GetSequence()) })
	return &pb.GetAuditResponse{Entries: entries, NextPageToken: next}, nil
}

type peerAuditService struct {
	pb.UnsafePeerAuditServiceServer
}

func (peerAuditService) ReportCalls(ctx context.Context, request *pb.ReportCallsRequest) (*pb.ReportCallsResponse, error) {
	entries := request.GetEntries()
	if len(entries) == 0 || len(entries) > maxTallied || slices.ContainsFunc(entries, func(entry *pb.AuditEntry) bool {
		return entry.GetKind() != pb.AuditKind_AUDIT_KIND_READ && entry.GetKind() != pb.AuditKind_AUDIT_KIND_REFUSAL
	}) {
		return nil, refusal.InvalidField("entries", "a report has from 1 to %d entries, each a read or a refusal", maxTallied)
	}
	_, err := callOf(ctx).write(ctx, recordCalls(entries...))
	return &pb.ReportCallsResponse{}, err
}
