package nodelet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/facts"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// eagerCheck is the pace while something has just become unhealthy: a gate may be waiting on it.
	eagerCheck = 250 * time.Millisecond
	eagerFor   = 2 * time.Minute
	// idleCheck keeps an idle host idle.
	idleCheck = 3 * time.Second
)

// observe keeps the report current. Health and the applied hash come from one outcome, so a report
// never pairs a new bundle with the health of the old one's processes.
func (a *agent) observe(ctx context.Context) error {
	var last *desiredState
	judge, prover, served, way, watchers := &trial{}, &proving{}, sockets{}, &headway{}, watchers{}
	defer func() {
		watchers.close()
		judge.end(ctx)
		prover.end(ctx)
	}()
	lastGood, learner, oldHost := time.Now(), &intake{}, &lookout{}
	var pace patience.Pace
	for {
		o, changed := a.outcome.Watch()
		prepared, progressed := a.preparation.Watch()
		turn := patience.Begin()
		// Slow answers about one bundle must not hold up the report of the next, which may be the one that mends it.
		look, done := a.whileWritten(ctx, o.written)
		way.begin(a.desired.Get().spec.GetTrial().GetId())
		var seen []process
		var due time.Time
		report := &pb.Report{
			NodeletVersion: version.String(), BundleFormat: format.NewestBundle, FilesOnly: a.machine == nil, Boot: a.bootStatus(),
			ApplyError: cmp.Or(prepared.obstacle, message(o.err), o.retiring), FailedHash: prepared.failedHash,
			Working: prepared.working || prepared.obstacle == "" && (errors.Is(o.err, errDownloading) || o.err == nil && o.retiring != ""),
		}
		if o.written == nil {
			a.describeHost(look, report)
		} else {
			if o.written != last {
				a.applier.Set(bundle.VersionOf(o.written.bundle), o.written.spec.GetApplier())
				judge, prover = judge.next(ctx, a, o.written), prover.next(ctx, a, last, o.written)
				last, lastGood = o.written, time.Now()
				// The new bundle's credentials have yet to be tried.
				watchers.close()
			}
			if seen = a.components(look, o, watchers); look.Err() != nil && ctx.Err() == nil {
				done()
				continue
			}
			processes := judge.review(look, seen, o.written.spec.GetTrial().GetLeadThrough())
			report.Components, due = processes.statuses(seen), processes.due
			a.describeHost(look, report)
			report.AppliedHash, report.Applier = o.written.hash, a.applier.Status()
			trial := prover.review(look, report, processes)
			trial.progressed = way.last
			if a.standing.Set(trial); trial.failed && report.GetFailedHash() == "" {
				report.FailedHash = o.written.hash
				if prepared.obstacle == uncordonStep {
					// The gate ends on this report, and would give that as the cause.
					report.ApplyError, report.Working = message(o.err), false
				}
			}
			report.ResolverFault = o.resolverFault
			report.EtcdData = learner.review(a.Host, o.written.spec)
			report.EtcdHasData, _ = a.inspectData(bundle.EtcdLogDir)
			report.TokenId, report.Certificates = o.written.spec.GetKubelet().GetTokenId(), served.survey(look, o.written, a.machine == nil)
			report.Adoption = oldHost.review(look, a, o.written.spec)
			if a.machine != nil && !watches(o.written.spec) {
				report.JoinObstacle = a.machine.obstacle.Get()
				report.Certificates = append(report.Certificates,
					a.machine.kubeletCertificate(o.written.spec.GetKubelet(), a.link.State.Get().Now()))
				if served.kubeletOverdue(a.link.State.Get().Now()) && seen[0].GetHealthy() {
					a.log.Warn("restarting the kubelet, which still serves a certificate that is about to be refused")
					a.machine.kubelet.Restart()
				}
			}
		}
		address, moved := a.addressStatus()
		report.VirtualIp = address
		a.noteHeadway(look, way, report, seen)
		if link := a.link.State.Get(); link.Err == nil && link.Skew().Round(time.Minute).Abs() > time.Minute {
			report.ClockSkew = durationpb.New(link.Skew().Round(time.Minute))
		}
		report.Repairs = slices.Concat(o.repairs, a.applier.Repairs(), a.link.Misdated.Get())
		for _, component := range slices.Backward(report.GetComponents()) {
			if proto.Size(report) > rpc.MaxReport {
				component.Log = nil
			}
		}
		if !proto.Equal(report, a.report.Get()) && look.Err() == nil {
			a.report.Set(report)
		}
		done()

		pause, starting := idleCheck, []func(context.Context) error(nil)
		if !slices.ContainsFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool { return !c.GetHealthy() }) &&
			!slices.ContainsFunc(report.GetCertificates(), func(c *pb.CertificateStatus) bool {
				return c.GetState() == pb.CertificateState_CERTIFICATE_STATE_PENDING
			}) {
			lastGood = time.Now()
		} else if time.Since(lastGood) < eagerFor {
			pause, starting = eagerCheck, watchers.unanswered(a.Root)
		}
		// On a slow host the checks would otherwise take the CPU from what they wait for.
		rest := pace.Rest(turn.Rest(0))
		resting, done := a.whileWritten(ctx, o.written)
		resting, awake := untilNews(resting, due, starting)
		watch.Sleep(resting, rest)
		select {
		case <-changed:
		case <-progressed:
		case <-moved:
		case <-a.applier.Changed():
		case <-time.After(pause - rest):
		case <-resting.Done():
		}
		awake()
		done()
		if ctx.Err() != nil {
			return nil
		}
	}
}

// whileWritten returns a context that ends when another desired state has been written. done ends it too.
func (a *agent) whileWritten(ctx context.Context, written *desiredState) (while context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		_, _ = a.outcome.Until(ctx, func(o outcome) bool { return o.written != written })
	})
	return ctx, func() {
		cancel()
		watching.Wait()
	}
}

// noteHeadway adds the host's progress to a report.
func (a *agent) noteHeadway(ctx context.Context, way *headway, report *pb.Report, seen []process) {
	if a.machine == nil {
		return
	}
	way.review(report, seen)
	image, pulling := strings.CutPrefix(report.GetApplyError(), pullStep)
	if !pulling {
		image = ""
	}
	way.sample(ctx, a.machine.runtime.Get(), image, seen)
	report.Progress, report.ApplyError = way.count, cmp.Or(way.describePull(image), report.GetApplyError())
	for _, p := range seen {
		p.Message = cmp.Or(way.describePull(p.image), p.GetMessage())
	}
}

// process is a component as it was just seen.
type process struct {
	*pb.ComponentStatus
	exited bool
	// version tells it from the same component with other settings.
	version string
	// answers is its health before a trial has judged it. slow is true if its answers have lately been so.
	answers, slow bool
	// pid or container is set while it runs. Before that it may await the runtime, and the runtime an image.
	pid           int
	container     string
	awaitsRuntime bool
	image         string
}

// watchers probe the static pods, by name.
type watchers map[string]*podWatcher

type podWatcher struct {
	probe.Watcher
	container string
	// endpoint is where the container was last probed, and answered is true once it has been well there.
	endpoint *pb.Endpoint
	answered bool
}

// of returns the watcher of a pod, with no connection to an earlier container.
func (w watchers) of(name, container string) *podWatcher {
	if w[name] == nil {
		w[name] = &podWatcher{}
	}
	if w[name].container != container {
		w[name].container, w[name].endpoint, w[name].answered = container, nil, false
		w[name].Close()
	}
	return w[name]
}

func (w *podWatcher) ask(ctx context.Context, root string, endpoint *pb.Endpoint) error {
	err := w.Get(ctx, root, endpoint, "")
	w.endpoint, w.answered = endpoint, w.answered || err == nil
	return err
}

// unanswered returns a probe for each container that runs and has never been well.
func (w watchers) unanswered(root string) (probes []func(context.Context) error) {
	for _, watcher := range w {
		if watcher.endpoint != nil && !watcher.answered {
			probes = append(probes, func(ctx context.Context) error { return watcher.ask(ctx, root, watcher.endpoint) })
		}
	}
	return probes
}

func (w watchers) close() {
	for _, watcher := range w {
		watcher.endpoint = nil
		watcher.Close()
	}
}

// components lists causes before their symptoms: the kubelet, a control plane that is still the old tool's, then the bundle's pods.
func (a *agent) components(ctx context.Context, o outcome, watchers watchers) []process {
	spec := o.written.spec
	old := a.oldControlPlane(ctx, spec)
	switch {
	case a.machine == nil:
		return append(old, a.ownComponents(ctx, o, watchers)...)
	case watches(spec):
		return slices.Insert(old, 0, a.oldKubelet(ctx, spec.GetAdoption().GetTool()))
	}
	return slices.Insert(a.ownComponents(ctx, o, watchers), 1, old...)
}

func (a *agent) ownComponents(ctx context.Context, o outcome, watchers watchers) []process {
	pods := o.written.spec.GetStaticPods()
	var components []process
	if a.machine == nil {
		for _, pod := range pods {
			components = append(components, process{ComponentStatus: &pb.ComponentStatus{
				Name: pod.GetName(), Healthy: o.withheld[pod.GetName()] == "", Message: o.withheld[pod.GetName()],
			}})
		}
		return components
	}

	k := a.machine.kubelet.Health(ctx, o.kubeletHash)
	components = append(components, process{ComponentStatus: &pb.ComponentStatus{
		Name: bundle.Kubelet, Healthy: k.Healthy, Message: k.Message, Restarts: uint32(k.Restarts), Log: k.Log,
	}, version: o.kubeletHash, answers: k.Healthy, pid: k.PID})
	if len(pods) == 0 {
		return components
	}
	running, err := a.machine.runtime.Get().PodHealth(ctx, a.self.Name, pods)
	components = append(components, make([]process, len(pods))...)
	var probes sync.WaitGroup
	for i, pod := range pods {
		h, p := running[pod.GetName()], &components[1+i]
		*p = process{
			ComponentStatus: &pb.ComponentStatus{Name: pod.GetName(), Message: h.Message, Restarts: uint32(h.Restarts), Log: h.Log},
			exited:          h.Exited, version: pod.GetName() + " " + pod.GetHash(),
			container: h.Container, awaitsRuntime: h.Starting, image: h.Image,
		}
		switch watcher := watchers.of(pod.GetName(), h.Container); {
		case o.withheld[pod.GetName()] != "":
			p.Message, p.awaitsRuntime = o.withheld[pod.GetName()], false
		case err != nil:
			p.Message, p.awaitsRuntime = err.Error(), true
		case h.Starting:
			p.Message = cmp.Or(facts.Shortage(pod.GetManifest()), h.Message)
		case h.Healthy && pod.GetProbe() != nil:
			probes.Go(func() {
				p.Message = message(watcher.ask(ctx, a.Root, pod.GetProbe()))
				p.Healthy, p.answers, p.slow = p.GetMessage() == "", p.GetMessage() == "", watcher.Slow()
			})
		default:
			p.Healthy, p.answers = h.Healthy, h.Healthy
		}
	}
	probes.Wait()
	return components
}
