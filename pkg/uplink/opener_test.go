package uplink

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func somePart(t *rapid.T) *pb.Part {
	var pieces []*pb.Part
	for _, word := range rapid.SliceOfN(rapid.StringMatching("[a-c]{0,2}"), 0, 5).Draw(t, "words") {
		pieces = append(pieces, testca.Must(bundle.NewPart(rapid.SampledFrom([]*pb.Spec{
			{Certificates: []*pb.Certificate{{Path: word}}}, {Files: []*pb.File{{Path: word}}}, {Servers: []string{word}},
			{Kubelet: &pb.Kubelet{TokenId: word}}, {Kubelet: &pb.Kubelet{Server: word}},
		}).Draw(t, "piece"))))
	}
	return bundle.Join(pieces)
}

func TestWhatAnOpenerRemembersNeverChangesASpec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var o opener
		var got, want []*pb.Spec
		stock := rapid.SliceOfN(rapid.Custom(somePart), 1, 4).Draw(t, "stock")
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(stock), 0, 4), 1, 5).Draw(t, "bundles") {
			got, want = append(got, testca.Must(o.open(parts))), append(want, testca.Must(bundle.Open(parts)))
		}
		if !slices.EqualFunc(got, want, func(a, b *pb.Spec) bool { return proto.Equal(a, b) }) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAnOpenerKeepsCertificatesAndChecksAllThatIsNew(t *testing.T) {
	var o opener
	part := testca.Must(bundle.NewPart(&pb.Spec{Certificates: []*pb.Certificate{{Path: "a"}}}))
	first, second := testca.Must(o.open([]*pb.Part{part})), testca.Must(o.open([]*pb.Part{part}))
	if first.GetCertificates()[0] != second.GetCertificates()[0] {
		t.Error("the certificates were decoded again")
	}
	other := testca.Must(bundle.NewPart(&pb.Spec{Certificates: []*pb.Certificate{{Path: "b"}}}))
	for name, bad := range map[string]*pb.Part{
		"other data under a known hash": {Hash: part.GetHash(), Data: other.GetData()},
		"known data under another hash": {Hash: other.GetHash(), Data: part.GetData()},
		"no data":                       {Hash: part.GetHash()},
		"data that does not decode":     bundle.Join([]*pb.Part{{Data: []byte{0xff}}}),
	} {
		if _, err := o.open([]*pb.Part{bad}); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
