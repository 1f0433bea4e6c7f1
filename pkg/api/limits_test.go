package api_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAnAddressThatKeepsFailingIsTurnedAwayButNotItsGoodTokens(t *testing.T) {
	c := start(t)
	token := c.token()
	wrong := testca.Must(identity.ParseJoinToken(token))
	wrong.Secret[0]++
	bad, _ := c.candidate(wrong.Reveal(), "w1")
	stranger := pb.NewNodeServiceClient(c.anonymous(token))
	var err error
	tries := 0
	for ; status.Code(err) != codes.ResourceExhausted && tries < 200; tries++ {
		_, err = stranger.Inspect(c.ctx, &pb.InspectRequest{Candidate: bad})
	}
	if c.wantRefusal(err, codes.ResourceExhausted, "too many joins from 127."); tries <= 20 {
		t.Errorf("it was turned away at try %d", tries)
	}
	good, _ := c.candidate(token, "w1")
	if _, err := c.enroll(good); err != nil {
		t.Errorf("a good token from the same address: %v", err)
	}
}

func TestWhatANodeSendsIsBounded(t *testing.T) {
	c := start(t)
	node := c.join("w1")
	for size, phrase := range map[int]string{rpc.MaxReport: "a worker's may have 65536", 1 << 20: "larger than max"} {
		stream, _ := c.connect(node)
		_ = stream.Send(&pb.ConnectRequest{Report: &pb.Report{ApplyError: strings.Repeat("x", size)}})
		_, err := stream.Recv()
		c.wantRefusal(err, codes.ResourceExhausted, phrase)
	}

	// Streams that never speak would otherwise pile up.
	idler, refused := c.join("w2"), make(chan error, 9)
	for range cap(refused) {
		stream := testca.Must(idler.Connect(c.ctx))
		go func() {
			_, err := stream.Recv()
			refused <- err
		}()
	}
	c.wantRefusal(<-refused, codes.ResourceExhausted, "node/w2 has 8 calls and streams open")
}

func TestAPoolHasABoundedNumberOfLabels(t *testing.T) {
	c := start(t)
	var labels []string
	for i := range 65 {
		labels = append(labels, fmt.Sprintf("nodePools.default.labels.l%d=x", i))
	}
	_, err := c.admin.PlanChange(c.ctx, &pb.PlanChangeRequest{
		Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{Assignments: labels}}},
	})
	c.wantRefusal(err, codes.InvalidArgument, "a node may have 64, and this pool has 65")
}

func TestAStalledReaderHoldsUpNoOtherNode(t *testing.T) {
	c := start(t)
	c.connect(c.join("stalled"))
	stream, held := c.connect(c.join("brisk"))
	for received := range uint64(20) {
		if err := stream.Send(&pb.ConnectRequest{HeldParts: bundle.PartHashes(held), Received: received + 1}); err != nil {
			t.Fatal(err)
		}
		c.join(fmt.Sprint("w", received))
		next := testca.Must(stream.Recv()).GetBundle()
		if !bundle.VersionOf(held).Before(bundle.VersionOf(next)) {
			t.Fatalf("after %s came %s", bundle.VersionOf(held), bundle.VersionOf(next))
		}
		held = next
	}
}

func TestANodeCannotRenewItsIdentityWithAnotherKey(t *testing.T) {
	c := start(t)
	_, err := c.join("w1").RenewIdentity(c.ctx, &pb.RenewIdentityRequest{Csr: testca.Must(pki.NewRequest(testca.Must(pki.NewKey())))})
	c.wantRefusal(err, codes.PermissionDenied, "not the key with which w1 enrolled")
}
