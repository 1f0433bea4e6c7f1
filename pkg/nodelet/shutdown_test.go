package nodelet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestPodsStopInStagesWithBoundedGrace(t *testing.T) {
	const s = time.Second
	running := []cri.Container{
		{ID: "etcd", Namespace: "kube-system", Pod: "etcd-c1", Grace: 30 * s},
		{ID: "api", Namespace: "kube-system", Pod: "kube-apiserver-c1", Grace: 30 * s},
		{ID: "dns", Namespace: "kube-system", Pod: "coredns-x", Grace: 30 * s},
		{ID: "namesake", Namespace: "default", Pod: "etcd-c1", Grace: time.Hour},
		{ID: "brief", Namespace: "default", Pod: "web", Grace: 2 * s},
	}
	defaults := grace.Periods{Ordinary: grace.DefaultOrdinary, Critical: grace.DefaultCritical}
	for _, test := range []struct {
		by      stage
		periods grace.Periods
		want    string
	}{
		{workloadStage, defaults, "namesake=15s brief=2s"},
		{systemStage, defaults, "api=10s dns=10s namesake=15s brief=2s"},
		{etcdStage, defaults, "etcd=10s api=10s dns=10s namesake=15s brief=2s"},
		{etcdStage, grace.Periods{}, "etcd=10s api=10s dns=30s namesake=1m30s brief=2s"},
		{etcdStage, grace.Periods{Ordinary: 120 * s, Critical: 20 * s}, "etcd=20s api=20s dns=20s namesake=2m0s brief=2s"},
	} {
		var got []string
		for _, c := range due(running, test.by, "c1", test.periods) {
			got = append(got, fmt.Sprint(c.ID, "=", c.Grace))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("by stage %d with %v: got %v, want %s", test.by, test.periods, got, test.want)
		}
	}
}

func TestADrainReplacesOnlyTheDefaultGracefulShutdown(t *testing.T) {
	for _, test := range []struct {
		leaves, controller bool
		total              string
		kept               bool
	}{
		{false, false, "25s", true}, {true, false, "25s", false}, {true, false, "20s", true}, {true, true, "25s", true},
	} {
		config := []byte(`{"shutdownGracePeriod": "` + test.total + `", "shutdownGracePeriodCriticalPods": "10s"}`)
		spec := &pb.Spec{Kubelet: &pb.Kubelet{Config: config}, Requirements: &pb.Requirements{Controller: test.controller}}
		fitted, err := kubelet.Fit(config, kubelet.Host{Drains: (&machine{leaves: test.leaves}).drainsInstead(spec)})
		if err != nil || strings.Contains(string(fitted), "shutdownGracePeriod") != test.kept {
			t.Errorf("%+v: got %s, %v", test, fitted, err)
		}
	}
}
