package checks

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAHostThatIsBeingAdoptedWaitsForEachPodsFirstProbe(t *testing.T) {
	p := &prober{spec: &pb.Spec{Adoption: &pb.AdoptionOrder{}}}
	for period, want := range map[int32]time.Duration{1: firstSync, 10: 12 * time.Second, 600: longestFirstProbe} {
		pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}, {ReadinessProbe: &corev1.Probe{PeriodSeconds: period}}}}}
		if got := p.firstReports([]corev1.Pod{pod}); got != want {
			t.Errorf("with a period of %d seconds it waits %s, want %s", period, got, want)
		}
	}
}
