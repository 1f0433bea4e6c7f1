package nodelet

import (
	"bytes"
	"context"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// podProbation keeps a process that answers once and then exits from passing a gate.
	podProbation = 2 * time.Second
	// longProbation is for processes that answer before they start their real work: the kubelet, and
	// a controller manager that has just begun to lead.
	longProbation = 5 * time.Second
)

// standing is how a host stands in a trial.
type standing struct {
	// id and began are zero outside a trial.
	id    string
	began time.Time
	// pending is true while something has yet to pass, and failed if waiting will not help.
	pending, failed bool
	// culprit is the first process that has failed.
	culprit string
	// passed is when the host passed its checks, if it has.
	passed time.Time
	// progressed is when the host last made headway.
	progressed time.Time
	// due is when the first probation that is under way ends, or zero.
	due time.Time
}

// trial judges the processes that a bundle has changed, until each has passed. Its zero value judges none.
type trial struct {
	id, root string
	began    time.Time
	// subjects are by component.
	subjects map[string]*subject
	election *kube.Election
}

type subject struct {
	// excused counts the restarts from before the processes that it needs were healthy.
	excused uint32
	// steady is since when it has been healthy with this many restarts.
	steady   time.Time
	restarts uint32
	// due is when its probation ends, if that is all that it waits for.
	due time.Time
	// mustLead is true for a controller manager that has yet to. stood is when it began to try.
	mustLead bool
	stood    time.Time
	// exited is how it ended, if it did after that.
	exited *pb.ComponentStatus
}

// next returns the trial of a desired state: t itself, if that is the same trial.
func (t *trial) next(ctx context.Context, a *agent, held *desiredState) *trial {
	id := held.spec.GetTrial().GetId()
	if id == t.id {
		return t
	}
	t.end(ctx)
	if id == "" || held.fallback == nil || a.machine == nil {
		return &trial{}
	}
	t = &trial{id: id, root: a.Root, began: time.Now(), subjects: map[string]*subject{}}
	before := held.fallback.spec
	was, now := before.GetKubelet(), held.spec.GetKubelet()
	if was.GetRestartHash() != now.GetRestartHash() || !bytes.Equal(was.GetClientIssuers(), now.GetClientIssuers()) {
		t.subjects[bundle.Kubelet] = &subject{}
	}
	for _, pod := range held.spec.GetStaticPods() {
		if !slices.ContainsFunc(before.GetStaticPods(), func(old *pb.StaticPod) bool { return old.GetHash() == pod.GetHash() }) {
			t.subjects[pod.GetName()] = &subject{mustLead: pod.GetName() == bundle.ControllerManager && usesDefaultLease(pod)}
		}
	}
	return t
}

func usesDefaultLease(pod *pb.StaticPod) bool {
	manifest := pod.GetManifest()
	return bytes.Contains(manifest, []byte("--leader-elect=true")) && !bytes.Contains(manifest, []byte("--leader-elect-resource-"))
}

func (t *trial) end(ctx context.Context) {
	if t.election != nil {
		t.election.Close(ctx)
		t.election = nil
	}
}

// review marks as unhealthy what has not yet passed. seen lists causes before their symptoms.
func (t *trial) review(ctx context.Context, seen []process, leadThrough *pb.Endpoint) standing {
	state, causesHealthy, causesSlow := standing{id: t.id, began: t.began}, true, false
	for _, p := range seen {
		healthy := p.GetHealthy()
		if s := t.subjects[p.GetName()]; s != nil {
			if causesSlow || !causesHealthy {
				t.excuse(ctx, s, p)
			}
			if !causesHealthy {
				// Nothing that it does says anything about the change, until what it needs is there.
				s.stood = time.Time{}
				if p.GetHealthy() {
					p.Healthy, p.Message = false, "waits for the processes that it needs"
				}
			}
			failed := t.judge(ctx, s, p, leadThrough)
			if !s.due.IsZero() && (state.due.IsZero() || s.due.Before(state.due)) {
				state.due = s.due
			}
			if p.GetHealthy() {
				delete(t.subjects, p.GetName())
			} else {
				state.pending, state.failed = true, state.failed || failed && causesHealthy
				if state.failed && state.culprit == "" {
					state.culprit = p.GetName()
				}
			}
		}
		if name := p.GetName(); name == bundle.Kubelet || name == bundle.Etcd || name == bundle.APIServer {
			causesHealthy, causesSlow = causesHealthy && healthy, causesSlow || p.slow
		}
	}
	return state
}

// statuses returns those of seen, with the culprit first.
// The leader blames the first that is not healthy, and the others may only be on probation.
func (s standing) statuses(seen []process) (all []*pb.ComponentStatus) {
	for _, p := range seen {
		if p.GetName() == s.culprit {
			all = slices.Insert(all, 0, p.ComponentStatus)
		} else {
			all = append(all, p.ComponentStatus)
		}
	}
	return all
}

// excuse holds nothing against a process while what it needs is down or slow: a controller manager exits when its
// apiserver is late to renew its Lease. It must still pass, so one that has exited must lead again.
func (t *trial) excuse(ctx context.Context, s *subject, p process) {
	s.excused = p.GetRestarts()
	if !s.stood.IsZero() && (p.exited || p.GetRestarts() != s.restarts || s.mustLead && time.Since(s.stood) > 2*t.election.Window()) {
		t.end(ctx)
		s.mustLead, s.stood = true, time.Time{}
	}
}

// judge reports whether a process has failed for good: it has exited twice with no excuse.
func (t *trial) judge(ctx context.Context, s *subject, p process, leadThrough *pb.Endpoint) (failed bool) {
	s.due = time.Time{}
	exits := p.GetRestarts() - min(s.excused, p.GetRestarts())
	if p.exited {
		exits++
	}
	// A controller manager with a bad flag exits once, on winning, and is a healthy standby ever after.
	if !s.stood.IsZero() && (p.exited || p.GetRestarts() != s.restarts) && s.exited == nil {
		t.end(ctx)
		s.exited = &pb.ComponentStatus{Message: "it exited once it led; see its log"}
	}
	if s.exited != nil {
		if p.exited {
			s.exited = proto.CloneOf(p.ComponentStatus)
		}
		p.Healthy, p.Message, p.Log = false, s.exited.GetMessage(), s.exited.GetLog()
		return true
	}
	if !p.GetHealthy() {
		s.steady = time.Time{}
		return exits >= 2
	}
	if s.steady.IsZero() || p.GetRestarts() != s.restarts {
		s.steady, s.restarts = time.Now(), p.GetRestarts()
	}

	probation := podProbation
	if p.GetName() == bundle.Kubelet || !s.stood.IsZero() {
		probation = longProbation
	}
	if s.mustLead && leadThrough != nil {
		p.Healthy, p.Message = false, t.stand(ctx, s, leadThrough)
		return s.mustLead && time.Since(s.stood) > 2*t.election.Window()
	}
	if time.Since(s.steady) < probation {
		p.Healthy, p.Message, s.due = false, "has only just started", s.steady.Add(probation)
	}
	return false
}

// stand takes a controller manager a step towards leading, and says where it is.
func (t *trial) stand(ctx context.Context, s *subject, through *pb.Endpoint) string {
	if s.stood.IsZero() {
		s.stood = time.Now()
	}
	if t.election == nil {
		// The pod is on the host's network, and so has the host's name.
		hostname, err := os.Hostname()
		if err != nil {
			return err.Error()
		}
		election, err := kube.NewElection(t.root, through, hostname)
		if err != nil {
			return err.Error()
		}
		t.election = election
	}
	won, err := t.election.Won(ctx)
	switch {
	case err != nil:
		return err.Error()
	case !won:
		return "has yet to lead, which alone shows that its flags work"
	}
	t.end(ctx)
	s.mustLead, s.steady = false, time.Now()
	return "has only just begun to lead"
}
