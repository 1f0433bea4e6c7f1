package nodelet

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestABlockedBundleStillRenewsTheCertificatesThatFit(t *testing.T) {
	hold := func(serial uint64, pem, changedName string) *desiredState {
		return newDesiredState(&pb.Bundle{Serial: serial}, &pb.Spec{}, map[string]*storage.IssuedCertificate{
			"same":    {Description: &pb.Certificate{CommonName: "same"}, Pem: []byte(pem)},
			"changed": {Description: &pb.Certificate{CommonName: changedName}, Pem: []byte(pem)},
		})
	}
	enforced := hold(1, "old", "before")
	renewed := enforced.renewedFrom(hold(2, "new", "after"), "id")
	same, changed := string(renewed.certificates["same"].GetPem()), string(renewed.certificates["changed"].GetPem())
	if same != "new" || changed != "old" || renewed.bundle != enforced.bundle || len(renewed.encoded) == 0 {
		t.Errorf("the certificates are %s and %s, in bundle %v", same, changed, renewed.bundle)
	}
}

func TestATrialKeepsWhatCameBeforeIt(t *testing.T) {
	step := func(before *desiredState, serial uint64, trial *pb.Trial) *desiredState {
		next, err := newDesiredState(&pb.Bundle{Serial: serial}, &pb.Spec{Trial: trial}, nil).after(before, nil, "id")
		if err != nil {
			t.Fatal(err)
		}
		return next
	}
	settled := step(&desiredState{}, 1, nil)
	sameTrial := step(step(settled, 2, &pb.Trial{Id: "a"}), 3, &pb.Trial{Id: "a"})
	nextTrial := step(sameTrial, 4, &pb.Trial{Id: "b"})
	if first, second := sameTrial.fallback.bundle.GetSerial(), nextTrial.fallback.bundle.GetSerial(); first != 1 || second != 3 {
		t.Errorf("the trials fall back to %d and %d, want 1 and 3", first, second)
	}
	if step(nextTrial, 5, nil).fallback != nil {
		t.Error("a fallback outlives its trial")
	}
}

func TestAHostThatWentBackHasNoWayForwardToWhatItLeft(t *testing.T) {
	left := newDesiredState(&pb.Bundle{}, &pb.Spec{Trial: &pb.Trial{Id: "b"}}, nil)
	back := newDesiredState(&pb.Bundle{}, &pb.Spec{Trial: &pb.Trial{Id: "a"}}, nil)
	back.wentBack = true
	if next, err := back.after(left, nil, "id"); err != nil || next.fallback != nil {
		t.Errorf("got %+v, %v", next, err)
	}
}

func TestTheCacheHasANewFormatOnlyIfItsBundleNeedsOne(t *testing.T) {
	before, baseline := newDesiredState(&pb.Bundle{}, &pb.Spec{}, nil), &storage.Baseline{Checks: []string{"lease"}}
	for want, spec := range map[uint32]*pb.Spec{1: {}, 2: {Soak: durationpb.New(time.Minute)}} {
		spec.Trial = &pb.Trial{Id: "a"}
		next, err := newDesiredState(&pb.Bundle{}, spec, nil).after(before, baseline, "id")
		if err != nil {
			t.Fatal(err)
		}
		cache := &storage.NodeCache{}
		if err := proto.Unmarshal(next.encoded, cache); err != nil || cache.GetFormat() != want || !proto.Equal(cache.GetBaseline(), baseline) {
			t.Errorf("got %v and %v, want format %d and the baseline", cache, err, want)
		}
	}
}

func TestABundleWithAnUnknownFieldIsRefused(t *testing.T) {
	spec := &pb.Spec{Kubelet: &pb.Kubelet{}}
	if err := (&agent{}).refuse(newDesiredState(nil, spec, nil)); err != nil {
		t.Fatal(err)
	}
	spec.Kubelet.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	if err := (&agent{}).refuse(newDesiredState(nil, spec, nil)); err == nil || !strings.Contains(err.Error(), "upgrade its package") {
		t.Errorf("got %v", err)
	}
}
