package addons

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOldPodsDoNotMakeADeploymentAvailable(t *testing.T) {
	d := &appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1, AvailableReplicas: 1}}
	if got, want := deploymentMissing(d), "1 of 2 pods still to be replaced"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAStatefulSetIsUpdatedAsFarAsItsStrategyGoes(t *testing.T) {
	for _, test := range []struct {
		strategy appsv1.StatefulSetUpdateStrategy
		want     string
	}{
		{appsv1.StatefulSetUpdateStrategy{}, "1 of 3 updated"},
		{appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))}}, ""},
		{appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}, ""},
	} {
		got := statefulSetMissing(&appsv1.StatefulSet{
			Spec:   appsv1.StatefulSetSpec{Replicas: new(int32(3)), UpdateStrategy: test.strategy},
			Status: appsv1.StatefulSetStatus{UpdatedReplicas: 1, AvailableReplicas: 3},
		})
		if got != test.want {
			t.Errorf("%v: got %q, want %q", test.strategy, got, test.want)
		}
	}
}

func TestOnlyDaemonsOnDownNodesAreExcused(t *testing.T) {
	for name, test := range map[string]struct {
		desired, misscheduled int32
		// Each pod is "NODE REVISION READY".
		pods []string
		want string
	}{
		"old pod on a down node":            {2, 0, []string{"a new True", "down old False"}, ""},
		"broken pod on a live node":         {2, 0, []string{"a new False", "down new True"}, "0 of 1 available"},
		"old pod on a live node":            {2, 0, []string{"a old True", "down new False"}, "0 of 1 updated"},
		"surge pod not yet ready":           {2, 0, []string{"a old True", "a new False", "down old False"}, "0 of 1 available"},
		"pod not yet made":                  {3, 0, []string{"a new True", "down old False"}, "1 of 2 updated"},
		"down node that is not even wanted": {2, 1, []string{"a new True", "down old False"}, "1 of 2 updated"},
	} {
		d := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: test.desired, NumberMisscheduled: test.misscheduled}}
		var pods []corev1.Pod
		for _, text := range test.pods {
			words := strings.Fields(text)
			pods = append(pods, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Labels:          map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: words[1]},
					OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}},
				},
				Spec:   corev1.PodSpec{NodeName: words[0]},
				Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionStatus(words[2])}}},
			})
		}
		if got := (daemons{set: d, hash: "new", pods: pods}).missing(map[string]bool{"down": true}); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
