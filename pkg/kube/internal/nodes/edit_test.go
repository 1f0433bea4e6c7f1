package nodes

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestANewGoalIsNoDrift(t *testing.T) {
	live := &corev1.Node{}
	live.Annotations = map[string]string{
		shareAnnotation: `{"labels":{"lost":"","changed":"old","dropped":"x"},"taints":{"gpu:NoSchedule":"a"}}`,
	}
	live.Spec.Taints = []corev1.Taint{{Key: "gpu", Value: "edited", Effect: corev1.TaintEffectNoSchedule}}
	got := trim(live).drift(goalOf(&pb.NodeObject{
		Labels: map[string]string{"lost": "", "changed": "new", "added": "x"},
		Taints: []*pb.Taint{{Key: "gpu", Value: "a", Effect: "NoSchedule"}},
	}))
	if want := []string{"label lost", "taint gpu:NoSchedule"}; !slices.Equal(got, want) {
		t.Errorf("drift is %v, want %v", got, want)
	}
}

func TestAPatchIsConditionalAndTrustsNoDamagedRecord(t *testing.T) {
	live := &corev1.Node{}
	live.ResourceVersion = "7"
	live.Labels = map[string]string{"theirs": "x"}
	live.Annotations = map[string]string{shareAnnotation: `{"labels":{"theirs":"x"},"taints":3}`}
	got, err := trim(live).patch(goalOf(&pb.NodeObject{Labels: map[string]string{"a": "b"}}))
	want := `{"metadata":{"annotations":{"eyewall.io/managed":"{\"labels\":{\"a\":\"b\"}}"},` +
		`"labels":{"a":"b"},"resourceVersion":"7"},"spec":{"taints":null}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
