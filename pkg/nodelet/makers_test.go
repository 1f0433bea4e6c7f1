package nodelet

import (
	"fmt"
	"os"
	"testing"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestANetworkThatWasSwitchedOffIsStillCleanedUpAfter(t *testing.T) {
	h := Host{Root: t.TempDir()}
	if err := os.MkdirAll(h.path(stateDir), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		needs *pb.Requirements
		want  string
	}{
		{nil, "[]"},
		{&pb.Requirements{NetworkProvider: "flannel"}, "[flannel]"},
		{&pb.Requirements{ProxyMode: "ipvs"}, "[flannel kube-proxy]"},
		{&pb.Requirements{NetworkProvider: "flannel", ProxyMode: "nftables"}, "[flannel kube-proxy]"},
	} {
		if err := h.recordMakers(&pb.Spec{Requirements: step.needs}); err != nil {
			t.Fatal(err)
		}
		if got, _, err := h.makers(nil); fmt.Sprint(got) != step.want || err != nil {
			t.Errorf("after %v: %v, %v", step.needs, got, err)
		}
	}
}
