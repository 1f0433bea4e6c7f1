package api_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/eyewall-k8s/eyewall/pkg/api"
	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// audience says whom a method is for, without looking at the role table.
func audience(method protoreflect.MethodDescriptor) []identity.Role {
	name := string(method.Name())
	begins := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	switch {
	case name == "Inspect" || name == "Enroll" || method.Parent().Name() == "DurableService":
		return []identity.Role{identity.Anonymous}
	case slices.Contains([]protoreflect.Name{"NodeService", "CheckService", "StandbyService"}, method.Parent().Name()):
		return []identity.Role{identity.Node}
	case strings.HasPrefix(string(method.Parent().Name()), "Peer"):
		return []identity.Role{identity.Controller}
	case begins("Backup", "Issue", "CreateAccess", "RevokeAccess", "RotateAll", "Adopt"):
		return []identity.Role{identity.Admin}
	case begins("Get", "List", "Watch", "Check", "Plan", "RenewCredentials", "SignKubernetesCertificate") && name != "GetLogs":
		return []identity.Role{identity.Admin, identity.Operator, identity.Viewer}
	}
	return []identity.Role{identity.Admin, identity.Operator}
}

// callEmpty sends an empty request, which is the same on the wire for every method, unary or not.
func callEmpty(ctx context.Context, conn *rpc.Conn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	// RecvMsg has the reason for a failure of either.
	_, _ = stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()
	return stream.RecvMsg(&emptypb.Empty{})
}

func TestEachMethodAdmitsOnlyItsAudience(t *testing.T) {
	c := start(t)
	for role, conn := range map[identity.Role]*rpc.Conn{
		identity.Admin: c.as(layout.AdminFile), identity.Node: c.as(layout.EnrolmentFile),
		identity.Controller: c.as("controller.yaml"), identity.Anonymous: c.anonymous(c.token()),
		identity.Operator: c.issue("o", pb.AccessRole_ACCESS_ROLE_OPERATOR, time.Hour),
		identity.Viewer:   c.issue("v", pb.AccessRole_ACCESS_ROLE_VIEWER, time.Hour),
	} {
		code, text := codes.PermissionDenied, "may not call"
		if role == identity.Anonymous {
			code, text = codes.Unauthenticated, "needs a client certificate"
		}
		for name, method := range api.Methods() {
			err := callEmpty(c.ctx, conn, name)
			shutOut := status.Code(err) == code && strings.Contains(err.Error(), text)
			if shutOut == slices.Contains(audience(method), role) || status.Code(err) == codes.Internal || status.Code(err) == codes.Unimplemented {
				t.Errorf("%s as %s: %v", name, role, err)
			}
		}
	}
}

func TestANodeCannotSpeakForAnother(t *testing.T) {
	c := start(t)
	w1 := c.join("w1")
	c.join("w2")
	w2 := identity.Identity{
		Role: identity.Node, Name: "w2", ID: testca.Must(c.admin.GetNode(c.ctx, &pb.GetNodeRequest{Name: "w2"})).GetNode().GetId(),
	}
	_, err := w1.Leave(metadata.AppendToOutgoingContext(c.ctx, "eyewall-caller", w2.URI().String()), &pb.LeaveRequest{})
	c.wantRefusal(err, codes.PermissionDenied, "only a controller")
}

func TestANodeGetsOnlyTheCertificatesOfItsBundle(t *testing.T) {
	c := start(t)
	described := func(node pb.NodeServiceClient) *pb.Certificate {
		_, b := c.connect(node)
		return testca.Must(bundle.Open(b.GetParts())).GetCertificates()[0]
	}
	w1 := c.join("w1")
	sign := func(description *pb.Certificate) (*pb.SignCertificatesResponse, error) {
		csr := testca.Must(pki.NewRequest(testca.Must(pki.NewKey())))
		return w1.SignCertificates(c.ctx, &pb.SignCertificatesRequest{Requests: []*pb.CertificateRequest{{Description: description, Csr: csr}}})
	}
	own := described(w1)
	cert := testca.Must(pki.ParseCertificates(testca.Must(sign(own)).GetCertificates()[own.GetPath()]))[0]
	if got, want := fmt.Sprint(cert.IPAddresses), fmt.Sprint(own.GetIpAddresses()); got != want {
		t.Errorf("the certificate has %s, want %s", got, want)
	}
	widened := proto.CloneOf(own)
	widened.Client = true
	for _, description := range []*pb.Certificate{widened, described(c.join("w2")),
		described(pb.NewNodeServiceClient(c.as(layout.EnrolmentFile))), nil} {
		_, err := sign(description)
		c.wantRefusal(err, codes.PermissionDenied, "no such certificate")
	}
}

func TestARetriedCreateJoinTokenReturnsTheSameToken(t *testing.T) {
	c := start(t)
	create := func(id string) string {
		return testca.Must(c.admin.CreateJoinToken(c.ctx,
			&pb.CreateJoinTokenRequest{RequestId: id, Role: pb.NodeRole_NODE_ROLE_WORKER})).GetToken()
	}
	first, other, retried := create("a"), create("b"), create("a")
	if stored := testca.Must(c.admin.JoinTokens(c.ctx)); retried != first || other == first || len(stored) != 2 {
		t.Errorf("got %s, %s and %s, and %d are stored", first, other, retried, len(stored))
	}
}

func TestAOneUseTokenEnrolsOneOfManyAndLetsItRetry(t *testing.T) {
	c := start(t)
	token := c.token()
	winners := make(chan *pb.Candidate, 8)
	var joins sync.WaitGroup
	for i := range cap(winners) {
		joins.Go(func() {
			candidate, _ := c.candidate(token, fmt.Sprint("w", i))
			if _, err := c.enroll(candidate); err != nil {
				c.wantRefusal(err, codes.Unauthenticated, "used up")
			} else {
				winners <- candidate
			}
		})
	}
	joins.Wait()
	if len(winners) != 1 {
		t.Fatalf("%d hosts joined", len(winners))
	}
	if _, err := c.enroll(<-winners); err != nil {
		t.Errorf("a host whose answer was lost cannot finish: %v", err)
	}
	if nodes := testca.Must(c.admin.Nodes(c.ctx)); len(nodes) != 2 {
		t.Errorf("the cluster has %v", nodes)
	}
}

func TestARefusedJoinSaysWhyAndLeavesNothing(t *testing.T) {
	c := start(t)
	token := c.token()
	wrong, revoked := testca.Must(identity.ParseJoinToken(token)), testca.Must(identity.ParseJoinToken(c.token()))
	wrong.Secret[0]++
	testca.Must(c.admin.RevokeJoinToken(c.ctx, &pb.RevokeJoinTokenRequest{Id: revoked.ID}))
	for text, r := range map[string]struct {
		code codes.Code
		edit func(*pb.Candidate)
	}{
		"wrong token": {codes.Unauthenticated, func(h *pb.Candidate) { h.Token = wrong.Reveal() }},
		"was revoked": {codes.Unauthenticated, func(h *pb.Candidate) { h.Token = revoked.Reveal() }},
		"wrong role": {codes.PermissionDenied, func(h *pb.Candidate) {
			h.Role, h.ControllerCsr, h.Port = pb.NodeRole_NODE_ROLE_CONTROLLER, h.Csr, 1
		}},
		"the name c1":     {codes.AlreadyExists, func(h *pb.Candidate) { h.Name = "c1" }},
		"the address":     {codes.AlreadyExists, func(h *pb.Candidate) { h.Addresses = []string{host} }},
		"valid node name": {codes.InvalidArgument, func(h *pb.Candidate) { h.Name = "a/b" }},
		"csr":             {codes.InvalidArgument, func(h *pb.Candidate) { h.Csr = nil }},
	} {
		candidate, _ := c.candidate(token, "w1")
		r.edit(candidate)
		_, err := c.enroll(candidate)
		c.wantRefusal(err, r.code, text)
	}
	candidate, _ := c.candidate(token, "w1")
	if _, err := c.enroll(candidate); err != nil {
		t.Errorf("a refusal spent the token or the name: %v", err)
	}
}

func TestNoTokenOrKeyReachesRaftOrTheLog(t *testing.T) {
	c := start(t)
	token := c.token()
	candidate, _ := c.candidate(token, "the-worker")
	testca.Must(c.enroll(candidate))
	_, err := c.admin.RevokeJoinToken(c.ctx, &pb.RevokeJoinTokenRequest{Id: token})
	c.wantRefusal(err, codes.NotFound, "no join token")

	secret := testca.Must(identity.ParseJoinToken(token)).Secret
	searched := 0
	err = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		// The credentials files hold their own keys.
		if err != nil || entry.IsDir() || filepath.Ext(path) == ".yaml" {
			return err
		}
		data, err := os.ReadFile(path)
		for _, leak := range []string{token, string(secret[:]), "PRIVATE KEY"} {
			if bytes.Contains(data, []byte(leak)) {
				t.Errorf("%s holds %q", path, leak)
			}
		}
		if bytes.Contains(data, []byte("the-worker")) {
			searched++
		}
		return err
	})
	if err != nil || searched < 2 {
		t.Errorf("%d files show the join, and both logs should: %v", searched, err)
	}
}

func TestASlowNodeSkipsVersions(t *testing.T) {
	c := start(t)
	stream, first := c.connect(c.join("slow"))
	for i := range 3 {
		c.join(fmt.Sprint("w", i))
	}
	if err := stream.Send(&pb.ConnectRequest{HeldParts: bundle.PartHashes(first), Received: 1}); err != nil {
		t.Fatal(err)
	}
	next := testca.Must(stream.Recv()).GetBundle()
	if len(next.GetParts()[0].GetData()) > 0 {
		t.Error("a part that the node holds was sent again")
	}
	bundle.Fill(next, first)
	if routes := testca.Must(bundle.Open(next.GetParts())).GetNetwork().GetRoutes(); len(routes) != 5 ||
		!bundle.VersionOf(first).Before(bundle.VersionOf(next)) {
		t.Errorf("after %s came %s with the routes %v, want all five", bundle.VersionOf(first), bundle.VersionOf(next), routes)
	}
}

func TestANodeThatLeftLosesItsStreamAndItsName(t *testing.T) {
	c := start(t)
	old := c.join("w1")
	stream, _ := c.connect(old)
	testca.Must(old.Leave(c.ctx, &pb.LeaveRequest{}))
	if _, err := stream.Recv(); !rpc.IsRemoved(err) {
		t.Errorf("the stream: %v", err)
	}
	c.join("w1")
	if _, err := old.Leave(c.ctx, &pb.LeaveRequest{}); !rpc.IsRemoved(err) {
		t.Errorf("a call once a namesake has joined: %v", err)
	}
}

func TestANewerStreamReplacesTheOlder(t *testing.T) {
	c := start(t)
	node := c.join("w1")
	older, _ := c.connect(node)
	c.connect(node)
	_, err := older.Recv()
	c.wantRefusal(err, codes.Aborted, "another nodelet")
	if !testca.Must(c.admin.GetNode(c.ctx, &pb.GetNodeRequest{Name: "w1"})).GetNode().GetConnected() {
		t.Error("the end of the older stream disconnected the node")
	}
}
