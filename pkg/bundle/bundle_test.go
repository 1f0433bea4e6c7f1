package bundle_test

import (
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func parts(servers ...string) (parts []*pb.Part) {
	for _, server := range servers {
		parts = append(parts, testca.Must(bundle.NewPart(&pb.Spec{Servers: []string{server}})))
	}
	return parts
}

func TestAThinBundleOpensOnlyWithWhatTheNodeHolds(t *testing.T) {
	held, full := &pb.Bundle{Parts: parts("shared", "old")}, parts("shared", "new")
	thin := &pb.Bundle{Parts: bundle.Thin(full, bundle.PartHashes(held))}
	if full[0].GetData() == nil {
		t.Error("Thin modified a part that other nodes share")
	}
	if _, err := bundle.Open(thin.GetParts()); err == nil {
		t.Error("a part with no data opened")
	}
	bundle.Fill(thin, held)
	if spec, err := bundle.Open(thin.GetParts()); !slices.Equal(spec.GetServers(), []string{"shared", "new"}) {
		t.Errorf("got %v, %v", spec, err)
	}
}

func TestTheHashFollowsContentsAndOrder(t *testing.T) {
	hash := bundle.Hash(parts("a", "b"))
	for i, other := range [][]*pb.Part{parts("a", "b"), parts("b", "a"), parts("a"), parts("a", "c"), nil} {
		if same := bundle.Hash(other) == hash; same != (i == 0) {
			t.Errorf("bundle %d: equal is %v", i, same)
		}
	}
}

func TestVersionsAreOrderedByEpochThenSerial(t *testing.T) {
	ordered := []bundle.Version{bundle.VersionOf(nil), {Epoch: 1, Serial: 1}, {Epoch: 1, Serial: 9}, {Epoch: 2, Serial: 1}}
	for i, a := range ordered {
		for j, b := range ordered {
			if a.Before(b) != (i < j) {
				t.Errorf("%s before %s is %v", a, b, a.Before(b))
			}
		}
	}
}

func TestALeafWithABadAddressIsRefused(t *testing.T) {
	if _, err := bundle.Leaf(&pb.Certificate{IpAddresses: []string{"192.0.2.1", "host"}}); err == nil {
		t.Error("a name passed for an address")
	}
}
