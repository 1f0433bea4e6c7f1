package api_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func set(assignment string) *pb.Change {
	return &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: []string{assignment}}}}
}

func TestARequestWithAFieldOfANewerReleaseIsRefused(t *testing.T) {
	c, change := start(t), set("rollout.timeout=9m")
	change.GetSet().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	_, err := c.admin.ApplyChange(c.ctx, &pb.ApplyChangeRequest{Change: change})
	c.wantRefusal(err, codes.InvalidArgument, "upgrade the controllers")
}

func TestAControllerOfAnOlderReleaseCannotJoin(t *testing.T) {
	c := start(t)
	token := testca.Must(c.admin.CreateJoinToken(c.ctx, &pb.CreateJoinTokenRequest{Role: pb.NodeRole_NODE_ROLE_CONTROLLER})).GetToken()
	candidate, _ := c.candidate(token, "c2")
	candidate.Role, candidate.Port = pb.NodeRole_NODE_ROLE_CONTROLLER, 7443
	candidate.ControllerCsr = testca.Must(pki.NewRequest(testca.Must(pki.NewKey())))
	_, err := c.enroll(candidate)
	c.wantRefusal(err, codes.FailedPrecondition, "upgrade its package")
}

func TestAnOldNodeletIsNeverSentWhatItWouldHalfObey(t *testing.T) {
	c := start(t)
	node := c.join("w1")
	stream, _ := c.connect(node)
	_, err := c.admin.PlanChange(c.ctx, &pb.PlanChangeRequest{Change: set("rollout.soak=1m")})
	c.wantRefusal(err, codes.FailedPrecondition, "the nodelet on w1 is too old")
	_ = stream.CloseSend()

	// A cluster that has the setting from the start.
	c = startWith(t, "rollout: {soak: 1m}")
	stream = testca.Must(c.join("w1").Connect(c.ctx))
	say := func(request *pb.ConnectRequest) {
		if err := stream.Send(request); err != nil {
			t.Fatal(err)
		}
	}
	say(&pb.ConnectRequest{})
	testca.Must(stream.Recv())
	// The server would send a bundle before it passed on a request for a log.
	go func() { _, _ = c.admin.GetLogs(c.ctx, &pb.GetLogsRequest{Node: "w1", Component: bundle.Kubelet}) }()
	if first := testca.Must(stream.Recv()); first.GetLogRequest() == nil {
		t.Fatal("an old nodelet was sent a bundle")
	}
	say(&pb.ConnectRequest{Report: &pb.Report{BundleFormat: 2}})
	if spec := testca.Must(bundle.Open(testca.Must(stream.Recv()).GetBundle().GetParts())); spec.GetSoak() == nil {
		t.Errorf("a new one got %v", spec)
	}
}
