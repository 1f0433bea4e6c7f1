package api

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/desired"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/refusal"
	"github.com/eyewall-k8s/eyewall/pkg/state"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const accessTTL = 90 * 24 * time.Hour

// accessName admits an email address, and nothing that a certificate's URI would have to escape.
var accessName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

func accessRoles() map[pb.AccessRole]identity.Role {
	return map[pb.AccessRole]identity.Role{
		pb.AccessRole_ACCESS_ROLE_VIEWER: identity.Viewer, pb.AccessRole_ACCESS_ROLE_OPERATOR: identity.Operator,
		pb.AccessRole_ACCESS_ROLE_ADMIN: identity.Admin,
	}
}

func (c *clusterService) CreateAccess(ctx context.Context, request *pb.CreateAccessRequest) (*pb.CreateAccessResponse, error) {
	call, name, role, ttl := callOf(ctx), request.GetName(), accessRoles()[request.GetRole()], accessTTL
	if request.GetTtl() != nil {
		ttl = request.GetTtl().AsDuration()
	}
	csr, err := pki.ParseRequest(request.GetCsr())
	switch {
	case !accessName.MatchString(name):
		return nil, refusal.InvalidField("name", `a name has up to 64 letters, digits and ".-_@", and begins with a letter or a digit`)
	case role == "":
		return nil, refusal.InvalidField("role", "credentials need a role: viewer, operator or admin")
	case ttl <= 0:
		return nil, refusal.InvalidField("ttl", "the ttl must be more than zero")
	case err != nil:
		return nil, refusal.InvalidField("csr", "csr: %v", err)
	}
	if err := cmp.Or(checkKubernetesGroups(request.GetKubernetesGroups()), checkSoundCA(c.Store.State())); err != nil {
		return nil, err
	}
	now, what := time.Now(), "credentials"
	var durableKey []byte
	if request.GetDurable() {
		durableKey, what = csr.KeyHash, "durable credentials"
	}
	id, err := call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(request.GetRequestId()),
		Audit:      fmt.Sprintf("issue the %s %s/%s%s", what, role, name, inGroups(request.GetKubernetesGroups())),
		Action: &storage.Command_CreateAccess{CreateAccess: &storage.Access{
			Id: identity.NewID(), Name: name, Role: string(role), Creator: call.caller.String(),
			CreateTime: timestamppb.New(now), ExpireTime: timestamppb.New(now.Add(ttl)), DurableKeyHash: durableKey,
			KubernetesGroups: slices.Compact(slices.Sorted(slices.Values(request.GetKubernetesGroups()))),
		}},
	})
	if err != nil {
		return nil, err
	}
	s := c.Store.State()
	record := s.GetAccess()[name]
	if record.GetId() != id {
		return nil, refusal.Conflict.Errorf("the credentials that this request made have been revoked since; make a new request")
	}
	if state.Durable(record) && !bytes.Equal(record.GetDurableKeyHash(), csr.KeyHash) {
		return nil, refusal.Conflict.Errorf("an earlier attempt of this request made %s durable for another key; "+
			"repeat it with the same csr, or run `ctl access revoke %[1]s` and issue them again", name)
	}
	issued, err := c.renew(ctx, identity.Identity{Role: identity.Role(record.GetRole()), Name: name, ID: id}, csr)
	return &pb.CreateAccessResponse{
		Access: showAccess(record), Cluster: s.GetClusterName(), Certificate: issued.GetCertificate(), Ca: issued.GetCa(), Servers: s.Servers(),
	}, err
}

func (c *clusterService) ListAccess(_ context.Context, request *pb.ListAccessRequest) (*pb.ListAccessResponse, error) {
	all := c.Store.State().GetAccess()
	names, next := page(slices.Sorted(maps.Keys(all)), request, func(name string) string { return name })
	response := &pb.ListAccessResponse{NextPageToken: next}
	for _, name := range names {
		response.Access = append(response.Access, showAccess(all[name]))
	}
	return response, nil
}

func (c *clusterService) RevokeAccess(ctx context.Context, request *pb.RevokeAccessRequest) (*pb.RevokeAccessResponse, error) {
	call, revoke := callOf(ctx), &storage.RevokeAccess{Name: request.GetName()}
	if !accessName.MatchString(revoke.GetName()) {
		return nil, refusal.InvalidField("name", "no credentials can have that name; `ctl access list` shows them")
	}
	// The first credentials keep a record, so that a cluster never locks out root on its controllers.
	if revoke.GetName() == desired.AdminName {
		revoke.NextId = identity.NewID()
	}
	revoked := c.Store.State().GetAccess()[revoke.GetName()]
	_, err := call.write(ctx, &storage.Command{
		ReceiptKey: call.receiptKey(request.GetRequestId()),
		Audit:      "revoke the credentials " + revoke.GetName(),
		Action:     &storage.Command_RevokeAccess{RevokeAccess: revoke},
	})
	return survivors(c.Store.State(), revoke.GetName(), revoked, time.Now()), err
}

func showAccess(record *storage.Access) *pb.Access {
	shown := &pb.Access{
		Name: record.GetName(), Creator: record.GetCreator(), CreateTime: record.GetCreateTime(), ExpireTime: record.GetExpireTime(),
		AwaitsRenewal: record.GetAwaitsRenewal(), Durable: state.Durable(record), KubernetesGroups: kubernetesGroups(record),
	}
	for value, role := range accessRoles() {
		if string(role) == record.GetRole() {
			shown.Role = value
		}
	}
	return shown
}

func (c *clusterService) RenewCredentials(ctx context.Context, request *pb.RenewCredentialsRequest) (*pb.RenewCredentialsResponse, error) {
	csr, err := parseCSR("csr", request.GetCsr())
	if err != nil {
		return nil, err
	}
	if err := checkSoundCA(c.Store.State()); err != nil {
		return nil, err
	}
	call := callOf(ctx)
	// Where reads have room of their own, the gate audits this as one. Elsewhere a viewer could push everything else out of the log.
	if call.caller.Role == identity.Viewer || c.Store.State().RecordsCalls() {
		c.Log.Info("renewing credentials", "caller", call.caller)
	} else if err := call.note(ctx, renewalAction, ""); err != nil {
		return nil, err
	}
	// The rotation may begin at any moment, and only a certificate that was signed afterwards outlasts it.
	before := c.Store.State()
	awaited := before.AwaitedHolder(before.Rotating(state.EyewallCA))
	renewed, err := c.renew(ctx, call.caller, csr)
	if err == nil && awaited != nil && bytes.Equal(awaited.GetKeyHash(), callerChain(ctx).Key()) {
		err = c.noteRenewed(ctx)
	}
	return renewed, err
}

func (c *clusterService) renew(ctx context.Context, who identity.Identity, csr pki.Request) (*pb.RenewCredentialsResponse, error) {
	s := c.Store.State()
	// The call may have been admitted before a leak was reported, or be the one that reported it and named this key.
	reported := bytes.Equal(csr.KeyHash, s.GetDistrust().GetHolder().GetKeyHash()) && who.ID == s.GetDistrust().GetHolder().GetId()
	if err := checkCaller(ctx, s, callOf(ctx).caller); err != nil && !reported {
		return nil, err
	}
	certificate, err := c.Resolver.SignIdentity(s, who, csr, time.Now())
	// The record comes before the certificate leaves, since its holder will not ask again.
	if err == nil && s.GetAccess()[who.Name].GetAwaitsRenewal() {
		_, err = callOf(ctx).write(ctx, &storage.Command{
			Action: &storage.Command_RenewAccess{RenewAccess: &storage.RenewAccess{Name: who.Name, Id: who.ID}},
		})
	}
	return &pb.RenewCredentialsResponse{Certificate: certificate, Ca: desired.Trusted(s, state.EyewallCA)}, err
}

func parseCSR(field string, der []byte) (pki.Request, error) {
	request, err := pki.ParseRequest(der)
	if err != nil {
		return request, refusal.InvalidField(field, "%s: %v", field, err)
	}
	return request, nil
}
