package api_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (c *cluster) issue(name string, role pb.AccessRole, ttl time.Duration) *rpc.Conn {
	credentials, _, err := c.admin.NewCredentials(c.ctx, &pb.CreateAccessRequest{Name: name, Role: role, Ttl: durationpb.New(ttl)})
	if err != nil {
		c.t.Fatal(err)
	}
	return c.dial(testca.Must(credentials.ClientTLS()))
}

func TestCredentialsEndAtOnceAndTheirNameDoesNotReviveThem(t *testing.T) {
	c := start(t)
	look := func(conn *rpc.Conn) error {
		_, err := pb.NewClusterServiceClient(conn).GetStatus(c.ctx, &pb.GetStatusRequest{})
		return err
	}
	expired := c.issue("a@example.org", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Nanosecond)
	c.wantRefusal(look(expired), codes.Unauthenticated, "expired at")

	revoked := c.issue("a@example.org", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour)
	// With no nodelet, the first operation never ends.
	watch := testca.Must(pb.NewClusterServiceClient(revoked).WatchOperation(c.ctx, &pb.WatchOperationRequest{Id: 1}))
	_, err := watch.Recv()
	if err != nil {
		t.Fatal(err)
	}
	testca.Must(c.admin.RevokeAccess(c.ctx, &pb.RevokeAccessRequest{Name: "a@example.org"}))
	for err == nil {
		_, err = watch.Recv()
	}
	c.wantRefusal(err, codes.Unauthenticated, "revoked")

	if err := look(c.issue("a@example.org", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour)); err != nil {
		t.Error(err)
	}
	c.wantRefusal(look(expired), codes.Unauthenticated, "revoked")
	c.wantRefusal(look(revoked), codes.Unauthenticated, "revoked")
	_, _, err = c.admin.NewCredentials(c.ctx, &pb.CreateAccessRequest{Name: "admin", Role: pb.AccessRole_ACCESS_ROLE_VIEWER})
	c.wantRefusal(err, codes.AlreadyExists, "named admin")
}

func TestAnOpenStreamEndsWithItsCredentials(t *testing.T) {
	c := start(t)
	conn := c.issue("v", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour)
	stream := testca.Must(grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(c.ctx))
	ask := func() error {
		_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
		_, err := stream.Recv()
		return err
	}
	if err := ask(); err != nil {
		t.Fatal(err)
	}
	testca.Must(c.admin.RevokeAccess(c.ctx, &pb.RevokeAccessRequest{Name: "v"}))
	c.wantRefusal(rpc.Readable(ask()), codes.Unauthenticated, "revoked")
}

func TestAnOperatorAdmitsNoControllerAndKeepsEyewallsOwnKeys(t *testing.T) {
	c := start(t)
	operator := pb.NewClusterServiceClient(c.issue("o", pb.AccessRole_ACCESS_ROLE_OPERATOR, time.Hour))
	_, err := operator.CreateJoinToken(c.ctx, &pb.CreateJoinTokenRequest{Role: pb.NodeRole_NODE_ROLE_CONTROLLER})
	c.wantRefusal(err, codes.PermissionDenied, "only an admin")
	for _, secret := range []pb.Secret{pb.Secret_SECRET_EYEWALL_CA, pb.Secret_SECRET_SEALING_KEY} {
		_, err := operator.Rotate(c.ctx, &pb.RotateRequest{Secret: secret})
		c.wantRefusal(err, codes.PermissionDenied, "only an admin")
	}
}

func TestABadRequestNamesItsField(t *testing.T) {
	c := start(t)
	for field, request := range map[string]*pb.CreateAccessRequest{
		"name": {Name: "a/b"},
		"role": {Name: "a", Role: 9},
		"ttl":  {Name: "a", Role: pb.AccessRole_ACCESS_ROLE_ADMIN, Ttl: durationpb.New(-time.Hour)},
		"csr":  {Name: "a", Role: pb.AccessRole_ACCESS_ROLE_ADMIN},
	} {
		_, err := c.admin.CreateAccess(c.ctx, request)
		details := status.Convert(err).Details()
		if status.Code(err) != codes.InvalidArgument || len(details) != 1 ||
			details[0].(*errdetails.BadRequest).GetFieldViolations()[0].GetField() != field {
			t.Errorf("a bad %s gives %v, with %v", field, err, details)
		}
	}
}

func TestPagesGiveEachEntryOnce(t *testing.T) {
	c := start(t)
	for range 11 {
		c.token()
	}
	var paged, whole []uint64
	for request := (&pb.GetAuditRequest{PageSize: 4}); ; {
		page := testca.Must(c.admin.GetAudit(c.ctx, request))
		if len(page.GetEntries()) > 4 {
			t.Fatalf("a page has %d entries", len(page.GetEntries()))
		}
		for _, entry := range page.GetEntries() {
			paged = append(paged, entry.GetSequence())
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			break
		}
	}
	for i := range testca.Must(c.admin.Audit(c.ctx)) {
		whole = append(whole, uint64(i+1))
	}
	if len(whole) < 11 || !slices.Equal(paged, whole) {
		t.Errorf("the pages have %v, want %v", paged, whole)
	}
}

func TestHealthNeedsNoCertificate(t *testing.T) {
	c := start(t)
	response, err := grpc_health_v1.NewHealthClient(c.anonymous(c.token())).Check(c.ctx, &grpc_health_v1.HealthCheckRequest{})
	if response.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestOnlyTheNodeThatWasAskedAnswersForALog(t *testing.T) {
	c := start(t)
	asked, other := c.join("w1"), c.join("w2")
	stream, _ := c.connect(asked)
	got := make(chan string)
	go func() {
		response, err := c.admin.GetLogs(c.ctx, &pb.GetLogsRequest{Node: "w1", Component: "kubelet"})
		got <- fmt.Sprint(response.GetLines(), err)
	}()
	id := testca.Must(stream.Recv()).GetLogRequest().GetId()
	testca.Must(other.SendLogs(c.ctx, &pb.SendLogsRequest{Id: id, Lines: []string{"of w2"}}))
	testca.Must(asked.SendLogs(c.ctx, &pb.SendLogsRequest{Id: id, Lines: []string{"of w1"}}))
	if got := <-got; got != "[of w1] <nil>" {
		t.Errorf("got %s", got)
	}
	_, err := c.admin.GetLogs(c.ctx, &pb.GetLogsRequest{Node: "w2", Component: "kubelet"})
	c.wantRefusal(err, codes.FailedPrecondition, "not connected")
}
