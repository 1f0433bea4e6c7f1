package api_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestOnlyTheRecordedKeyOfDurableCredentialsIsReissued(t *testing.T) {
	c := start(t)
	newCSR := func() []byte { return testca.Must(pki.NewRequest(testca.Must(pki.NewKey()))) }
	csrs := map[string][]byte{"lasting": newCSR(), "plain": newCSR()}
	for name, csr := range csrs {
		testca.Must(c.admin.CreateAccess(c.ctx, &pb.CreateAccessRequest{
			RequestId: name, Name: name, Role: pb.AccessRole_ACCESS_ROLE_VIEWER, Csr: csr, Durable: name == "lasting",
		}))
	}
	_, err := c.admin.CreateAccess(c.ctx, &pb.CreateAccessRequest{
		RequestId: "lasting", Name: "lasting", Role: pb.AccessRole_ACCESS_ROLE_VIEWER, Csr: newCSR(), Durable: true,
	})
	c.wantRefusal(err, codes.Aborted, "durable for another key")

	service := pb.NewDurableServiceClient(c.anonymous(c.token()))
	reissue := func(name string, csr []byte) error {
		_, err := service.Reissue(c.ctx, &pb.ReissueRequest{Name: name, Csr: csr})
		return err
	}
	wrong := map[string][]byte{"lasting": newCSR(), "plain": csrs["plain"], "admin": csrs["lasting"], "nobody": csrs["lasting"]}
	for name, csr := range wrong {
		c.wantRefusal(reissue(name, csr), codes.Unauthenticated, "no durable credentials with that name and key")
	}
	c.wantRefusal(reissue("admin", nil), codes.Unauthenticated, "not valid DER")

	for tries := 0; status.Code(err) != codes.ResourceExhausted && tries < 200; tries++ {
		err = reissue("plain", csrs["plain"])
	}
	c.wantRefusal(err, codes.ResourceExhausted, "too many joins or renewals from 127.")
	if err := reissue("lasting", csrs["lasting"]); err != nil {
		t.Errorf("the recorded key from the same address: %v", err)
	}
}
