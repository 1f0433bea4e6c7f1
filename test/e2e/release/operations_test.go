//go:build lab

package release

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// begin starts an operation and returns its ID.
func (s *scenario) begin(t *testing.T, command ...string) uint32 {
	t.Helper()
	s.Change(t, append(command, "--no-wait")...)
	status, err := s.TryStatus(t.Context())
	cluster.Check(t, err)
	var id uint32
	for _, op := range status.GetOperations() {
		id = max(id, op.GetId())
	}
	if id <= s.rotation {
		t.Fatalf("ctl %v left no operation under way: %v", command, status)
	}
	return id
}

// watch follows an operation until it ends or has a long wait before it.
func (s *scenario) watch(t *testing.T, id uint32) *pb.Operation {
	t.Helper()
	op := &pb.Operation{}
	cluster.Check(t, protojson.Unmarshal([]byte(s.Ctl(t, "operation", "watch", fmt.Sprint(id), "-o", "json")), op))
	return op
}

func (s *scenario) expectSuccess(t *testing.T, id uint32) *pb.Operation {
	t.Helper()
	op := s.watch(t, id)
	if op.GetState() != pb.OperationState_OPERATION_STATE_SUCCEEDED {
		t.Fatalf("the operation did not succeed: %v", op)
	}
	return op
}

// beginRotation leaves a rotation in its overlap, where one may be for days. That of this authority restarts nothing.
func (s *scenario) beginRotation(t *testing.T) {
	s.rotation = s.begin(t, "rotate", "ca", "aggregation", "--keep-old", "24h")
	s.expectOverlap(t)
}

func (s *scenario) endRotation(t *testing.T) {
	s.expectOverlap(t)
	s.Change(t, "rotate", "ca", "aggregation", "--keep-old", "0")
	if op := s.expectSuccess(t, s.rotation); op.GetKind() != "rotation" {
		t.Errorf("the operation is of the kind %q", op.GetKind())
	}
	s.expectAuthorities(t, 1)
}

func (s *scenario) expectOverlap(t *testing.T) {
	t.Helper()
	if op := s.watch(t, s.rotation); op.GetResumeTime() == nil {
		t.Fatalf("the rotation is not in its overlap: %v", op)
	}
	s.expectAuthorities(t, 2)
}

func (s *scenario) expectAuthorities(t *testing.T, want int) {
	t.Helper()
	const trusted = bundle.PKIDir + "/kube-apiserver/front-proxy-ca.crt"
	for _, n := range s.Controllers() {
		if got := strings.Count(n.ReadFile(t, trusted), "BEGIN CERTIFICATE"); got != want {
			t.Errorf("%s trusts %d authorities for aggregation, want %d", n.Name, got, want)
		}
	}
}
