package nodelet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func up(name string, restarts uint32) process {
	return process{ComponentStatus: &pb.ComponentStatus{Name: name, Healthy: true, Restarts: restarts}}
}

func exited(name string, restarts uint32) process {
	return process{ComponentStatus: &pb.ComponentStatus{Name: name, Restarts: restarts}, exited: true}
}

func slow(name string) process {
	p := up(name, 0)
	p.slow = true
	return p
}

func TestTrial(t *testing.T) {
	const etcd, api, manager = bundle.Etcd, bundle.APIServer, bundle.ControllerManager
	type look struct {
		after          time.Duration
		seen           []process
		passed, failed bool
	}
	for name, test := range map[string]struct {
		changed string
		stood   bool
		looks   []look
	}{
		"a new process passes only after its probation": {changed: api, looks: []look{
			{seen: []process{up(etcd, 0), up(api, 0)}},
			{after: podProbation, seen: []process{up(etcd, 0), up(api, 0)}, passed: true},
		}},
		"a restart begins the probation again": {changed: api, looks: []look{
			{seen: []process{up(api, 0)}},
			{after: podProbation, seen: []process{up(api, 1)}},
			{after: podProbation, seen: []process{up(api, 1)}, passed: true},
		}},
		"the second exit is final": {changed: api, looks: []look{
			{seen: []process{up(etcd, 0), exited(api, 0)}},
			{seen: []process{up(etcd, 0), exited(api, 1)}, failed: true},
		}},
		"exits are excused while what it needs is down": {changed: api, looks: []look{
			{seen: []process{exited(etcd, 0), exited(api, 3)}},
			{seen: []process{up(etcd, 1), exited(api, 3)}},
			{seen: []process{up(etcd, 1), exited(api, 4)}, failed: true},
		}},
		"and while it is slow": {changed: manager, stood: true, looks: []look{
			{seen: []process{slow(api), exited(manager, 0)}},
			{seen: []process{slow(api), exited(manager, 3)}},
		}},
		"what did not change is not judged": {changed: etcd, looks: []look{
			{seen: []process{up(etcd, 0), exited(api, 9)}},
			{after: podProbation, seen: []process{up(etcd, 0), exited(api, 9)}, passed: true},
		}},
		"a controller manager that restarts on winning has failed, however healthy it looks": {changed: manager, stood: true, looks: []look{
			{seen: []process{up(api, 0), up(manager, 1)}, failed: true},
			{after: time.Minute, seen: []process{up(api, 0), up(manager, 1)}, failed: true},
		}},
		"a controller manager that exits for want of its apiserver is not": {changed: manager, stood: true, looks: []look{
			{seen: []process{exited(api, 0), exited(manager, 0)}},
			{seen: []process{up(api, 1), up(manager, 1)}},
			{after: podProbation, seen: []process{up(api, 1), up(manager, 1)}, passed: true},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &subject{}
				if test.stood {
					s.stood = time.Now()
				}
				judge := &trial{began: time.Now(), subjects: map[string]*subject{test.changed: s}}
				for i, look := range test.looks {
					time.Sleep(look.after)
					got := judge.review(t.Context(), look.seen, nil)
					if got.pending == look.passed || got.failed != look.failed {
						t.Fatalf("look %d gave %+v, want passed %t and failed %t", i, got, look.passed, look.failed)
					}
				}
			})
		})
	}
}

func TestTheProcessThatFailedIsReportedBeforeThoseOnProbation(t *testing.T) {
	judge := &trial{began: time.Now(), subjects: map[string]*subject{bundle.APIServer: {}, bundle.ControllerManager: {}, bundle.Scheduler: {}}}
	seen := []process{up(bundle.APIServer, 0), up(bundle.ControllerManager, 0), exited(bundle.Scheduler, 1)}
	statuses := judge.review(t.Context(), seen, nil).statuses(seen)
	if len(statuses) != len(seen) || statuses[0].GetName() != bundle.Scheduler || statuses[1].GetHealthy() {
		t.Errorf("the report has %v", statuses)
	}
}
