package nodelet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/probe"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/version"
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
	judge, prover, served := &trial{}, &proving{}, sockets{}
	defer func() {
		judge.end(ctx)
		prover.end(ctx)
	}()
	lastGood := time.Now()
	for {
		o, changed := a.outcome.Watch()
		prepared, progressed := a.preparation.Watch()
		report := &pb.Report{
			NodeletVersion: version.String(), BundleFormat: format.NewestBundle, FilesOnly: a.machine == nil,
			ApplyError: cmp.Or(prepared.obstacle, message(o.err), o.retiring), FailedHash: prepared.failedHash,
		}
		if o.written != nil {
			if o.written != last {
				a.applier.Set(bundle.VersionOf(o.written.bundle), o.written.spec.GetApplier())
				judge, prover = judge.next(ctx, a, o.written), prover.next(ctx, a, last, o.written)
				last, lastGood = o.written, time.Now()
			}
			seen := a.components(ctx, o)
			processes := judge.review(ctx, seen, o.written.spec.GetTrial().GetLeadThrough())
			for _, process := range seen {
				report.Components = append(report.Components, process.ComponentStatus)
			}
			report.AppliedHash, report.Applier = o.written.hash, a.applier.Status()
			trial := prover.review(ctx, report, processes)
			if a.standing.Set(trial); trial.failed && report.GetFailedHash() == "" {
				report.FailedHash = o.written.hash
			}
			report.EtcdHasData, _ = a.inspectData(bundle.EtcdLogDir)
			report.TokenId, report.Certificates = o.written.spec.GetKubelet().GetTokenId(), served.survey(ctx, o.written, a.machine == nil)
			if a.machine != nil {
				report.Certificates = append(report.Certificates, kubeletCertificate(o.written.spec.GetKubelet(), a.link.State.Get().Now()))
				if served.kubeletOverdue(a.link.State.Get().Now()) && seen[0].GetHealthy() {
					a.log.Warn("restarting the kubelet, which still serves a certificate that is about to be refused")
					a.machine.kubelet.Restart()
				}
			}
		}
		if link := a.link.State.Get(); link.Err == nil && link.Skew().Round(time.Minute).Abs() > time.Minute {
			report.ClockSkew = durationpb.New(link.Skew().Round(time.Minute))
		}
		report.Repairs = slices.Concat(o.repairs, a.applier.Repairs(), a.link.Misdated.Get())
		for _, component := range slices.Backward(report.GetComponents()) {
			if proto.Size(report) > rpc.MaxReport {
				component.Log = nil
			}
		}
		if !proto.Equal(report, a.report.Get()) && ctx.Err() == nil {
			a.report.Set(report)
		}

		pause := idleCheck
		if !slices.ContainsFunc(report.GetComponents(), func(c *pb.ComponentStatus) bool { return !c.GetHealthy() }) &&
			!slices.ContainsFunc(report.GetCertificates(), func(c *pb.CertificateStatus) bool {
				return c.GetState() == pb.CertificateState_CERTIFICATE_STATE_PENDING
			}) {
			lastGood = time.Now()
		} else if time.Since(lastGood) < eagerFor {
			pause = eagerCheck
		}
		select {
		case <-changed:
		case <-progressed:
		case <-a.applier.Changed():
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// process is a component as it was just seen.
type process struct {
	*pb.ComponentStatus
	exited bool
}

// components lists causes before their symptoms: the kubelet, then its pods in the bundle's order.
func (a *agent) components(ctx context.Context, o outcome) []process {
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
	}})
	if len(pods) == 0 {
		return components
	}
	running, err := a.machine.runtime.Get().PodHealth(ctx, a.self.Name, pods)
	for _, pod := range pods {
		h := running[pod.GetName()]
		component := &pb.ComponentStatus{Name: pod.GetName(), Message: h.Message, Restarts: uint32(h.Restarts), Log: h.Log}
		switch {
		case o.withheld[pod.GetName()] != "":
			component.Message = o.withheld[pod.GetName()]
		case err != nil:
			component.Message = err.Error()
		case h.Healthy && pod.GetProbe() != nil:
			component.Message = message(probe.Get(ctx, a.Root, pod.GetProbe(), ""))
			component.Healthy = component.GetMessage() == ""
		default:
			component.Healthy = h.Healthy
		}
		components = append(components, process{component, h.Exited})
	}
	return components
}
