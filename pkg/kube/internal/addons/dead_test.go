package addons

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/nodes"
)

// podsOf reads pods such as "a old ready, x new down, y old deleted". The Nodes x, y and z are dead.
func podsOf(text string) (pods []corev1.Pod, dead map[string]bool) {
	for one := range strings.SplitSeq(text, ",") {
		words := strings.Fields(one)
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: words[0]}}
		pod.Labels = map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: words[1]}
		switch words[2] {
		case "ready":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case "deleted":
			pod.DeletionTimestamp = &metav1.Time{}
		case "unschedulable":
			pod.Spec.NodeName = ""
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		case "failed":
			pod.Status.Phase = corev1.PodFailed
		}
		pods = append(pods, pod)
	}
	return pods, map[string]bool{"x": true, "y": true, "z": true}
}

func TestAStalledRolloutGoesOnWithinItsBudget(t *testing.T) {
	for name, test := range map[string]struct {
		maxUnavailable, maxSurge string
		desired                  int32
		pods, want               string
	}{
		"one dead":                  {"10%", "0", 2, "b old ready, a old ready, x old deleted", "a"},
		"more dead than the budget": {"2", "0", 3, "a old ready, b old ready, c old ready, x old down, y old down, z new down", "a b"},
		"a share of the live Nodes": {"50%", "0", 3, "a old ready, b old ready, c old ready, x old down, y old down", "a b"},
		"the next one":              {"1", "0", 2, "a new ready, b old ready, x old deleted", "b"},
		"a pod is stopping":         {"1", "0", 2, "a old deleted, b old ready, x old deleted", ""},
		"a pod is not made yet":     {"1", "0", 2, "b old ready, x old deleted", ""},
		"a new pod is broken":       {"1", "0", 2, "a new down, b old ready, x old deleted", ""},
		"an old pod is broken":      {"1", "0", 2, "a old down, b old ready, x old deleted", ""},
		"Kubernetes has room":       {"2", "0", 3, "a old ready, b old ready, c old ready, x old deleted", ""},
		"Kubernetes has used it":    {"2", "0", 3, "a old deleted, b old ready, c old ready, x old deleted", "b"},
		"no dead Node has a pod":    {"1", "0", 2, "a old ready, b old ready", ""},
		"a sick Node's pod works":   {"1", "0", 1, "a old ready, x old ready", ""},
		"all are up to date":        {"1", "0", 1, "a new ready, x old deleted", ""},
		"a surge needs no help":     {"0", "1", 1, "a old ready, x old down, x new down, y old deleted", ""},
	} {
		pods, dead := podsOf(test.pods)
		d := daemons{set: &appsv1.DaemonSet{}, hash: "new", pods: pods}
		d.set.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: test.desired, NumberMisscheduled: int32(len(d.nodesAmong(dead)))}
		d.set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
			MaxUnavailable: new(intstr.Parse(test.maxUnavailable)), MaxSurge: new(intstr.Parse(test.maxSurge)),
		}
		var got []string
		for _, pod := range d.stalled(dead) {
			got = append(got, nodeOf(pod))
		}
		if !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: deletes the pods on %q, want %q", name, got, test.want)
		}

		d.set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		if pods := d.stalled(dead); len(pods) > 0 {
			t.Errorf("%s: deletes %d pods of a DaemonSet that updates on delete", name, len(pods))
		}
	}
}

func TestOnlyReplicasOnDeadNodesAreExcused(t *testing.T) {
	for name, test := range map[string]struct {
		pods             string
		keepsNames, want bool
	}{
		"one on a dead Node":       {"a new ready, x new down", false, true},
		"all on dead Nodes":        {"x new ready, y new down", false, false},
		"one broken":               {"a new ready, b new down", false, false},
		"its successor is broken":  {"a new ready, b new down, x new deleted", false, false},
		"it had failed":            {"a new ready, b new down, x new failed", false, false},
		"it can have no successor": {"a new ready, x new deleted", true, true},
	} {
		pods, dead := podsOf(test.pods)
		if got := (replicas{wanted: 2, keepsNames: test.keepsNames}).availableBut(dead, pods, time.Time{}); got != test.want {
			t.Errorf("%s: available = %t, want %t", name, got, test.want)
		}
	}
}

func TestAPodThatWaitsForASecondNodeIsExcusedOnlyIfItIsKeptApart(t *testing.T) {
	for text, want := range map[string]bool{
		"a new ready, - new unschedulable":         true,
		"- new unschedulable, - new unschedulable": false,
		"a new down, - new unschedulable":          false,
		"a new ready, b new down":                  false,
	} {
		pods, _ := podsOf(text)
		for _, apart := range []bool{true, false} {
			if got := (replicas{wanted: 2, keptApart: apart}).availableBut(nil, pods, time.Time{}); got != (want && apart) {
				t.Errorf("%s, kept apart %t: available = %t", text, apart, got)
			}
		}
	}
}

func TestANodeIsLostOnlyDuringARollout(t *testing.T) {
	began := time.Unix(1e9, 0)
	before, after := began.Add(-time.Minute), began.Add(time.Minute)
	inherited, over := rollout{}.at(began), rollout{began: began, stage: rolloutOver}
	underWay := rollout{began: before, stage: rolloutOver}.at(began)
	fell := nodes.State{Created: before, DownSince: after}
	for name, test := range map[string]struct {
		rollout    rollout
		node       nodes.State
		dead, lost bool
	}{
		"Ready":                       {underWay, nodes.State{Ready: true, DownSince: after}, false, false},
		"down before":                 {underWay, nodes.State{DownSince: before}, true, false},
		"down in the same second":     {underWay, nodes.State{DownSince: began.Add(time.Second / 2)}, true, false},
		"down after":                  {underWay, fell, false, true},
		"joined after":                {underWay, nodes.State{Created: after, DownSince: after}, true, false},
		"the rollout is over":         {over.at(began), fell, true, false},
		"then pods are missing again": {over.unfinished(after), fell, true, false},
		"a new applier":               {inherited.at(began), fell, true, false},
		"that finds old pods":         {inherited.unfinished(after), fell, false, true},
		"of a change long past":       {inherited.unfinished(began.Add(takeoverWindow)), fell, true, false},
	} {
		dead, lost := test.rollout.downNodes(map[string]nodes.State{"n": test.node})
		if dead["n"] != test.dead || lost["n"] != test.lost {
			t.Errorf("%s: dead = %t and lost = %t, want %t and %t", name, dead["n"], lost["n"], test.dead, test.lost)
		}
	}
}
