package nodelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/host/logs"
	"github.com/eyewall-k8s/eyewall/pkg/host/shutdown"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/grace"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/registries"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/rehearsal"
	"github.com/eyewall-k8s/eyewall/pkg/rpc"
	"github.com/eyewall-k8s/eyewall/pkg/uplink"
	"github.com/eyewall-k8s/eyewall/pkg/version"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shutdownDrain leaves time to delete the Node within the 30 seconds of notice that clouds give.
const shutdownDrain = 20 * time.Second

// RunOptions are the settings of Run.
type RunOptions struct {
	Host
	// Servers are tried as well as those that nodelet knows.
	Servers []string
	// LeaveOnShutdown makes a worker leave the cluster when ctx ends because the host is powering off.
	LeaveOnShutdown bool
	// MetricsAddress is empty to serve none.
	MetricsAddress string
	Log            *slog.Logger
	// KubeletOutput gets the kubelet's own log.
	KubeletOutput io.Writer
}

// agent is a running nodelet. Its loops share only the watched values, each of which has one writer.
type agent struct {
	RunOptions
	log     *slog.Logger
	self    identity.Identity
	link    *uplink.Link
	tree    *files.Tree
	applier *kube.Applier
	// registries keeps files of its own.
	registries *registries.Keeper
	// These are for `ctl logs`.
	ownLog, kubeletLog *logs.Recent
	// machine is nil when nodelet writes files only.
	machine    *machine
	rehearsals rehearsal.Host
	// cached is the bundle that was on the disk at the start.
	cached *pb.Bundle

	// link writes these. abandoned is the ID of the last trial from which the host went back by itself.
	desired   watch.Value[*desiredState]
	abandoned watch.Value[string]
	outage    outage
	// prepare writes these.
	preparation watch.Value[preparation]
	lastTrial   struct {
		id       string
		baseline *storage.Baseline
	}
	// reconcile writes this.
	outcome watch.Value[outcome]
	// obeyReboots writes this.
	failedReboot watch.Value[failedReboot]
	// observe writes these.
	standing watch.Value[standing]
	report   watch.Value[*pb.Report]
}

// Run keeps the host at its desired state until ctx ends or the node is removed. It stops pods only
// if the host is shutting down. Unless it is, or the node is removed, the kubelet runs on for the next Run to adopt.
func Run(ctx context.Context, options RunOptions) error {
	if options.Kubelet && !options.whole() {
		return errors.New("a kubelet cannot run beneath --root, since the runtime mounts real host paths; " +
			"add --kubelet=false to write files only")
	}
	credentials, self, err := options.credentials()
	if err != nil {
		return err
	}
	if reason := options.removed(); reason != "" {
		_, err := StopKubelet(ctx, options.Host)
		return errors.Join(fmt.Errorf("%s; run `nodelet join` to come back, or `nodelet reset` to clean the host", reason), err)
	}
	lock, err := options.lock()
	if err != nil {
		return err
	}
	defer lock.Close()

	ownLog, kubeletLog := &logs.Recent{}, &logs.Recent{}
	options.Log = slog.New(slog.NewMultiHandler(options.Log.Handler(), slog.NewTextHandler(ownLog, nil)))
	options.KubeletOutput = io.MultiWriter(kubeletLog, cmp.Or(options.KubeletOutput, io.Discard))
	a := &agent{
		RunOptions: options, log: options.Log, self: self, applier: kube.NewApplier(options.Root, options.Log),
		ownLog: ownLog, kubeletLog: kubeletLog, rehearsals: rehearsal.Host{Root: options.Root, NodeName: self.Name, Log: options.Log},
	}
	held, err := options.readCache(self.ID)
	if errors.Is(err, errDamagedCache) {
		a.log.Warn("the cached bundle is damaged; the host stays as it is until the leader sends it again")
	} else if err != nil {
		return err
	}
	a.cached = held.bundle
	a.desired.Set(held)
	a.preparation.Set(preparation{ready: held})
	a.report.Set(&pb.Report{
		NodeletVersion: version.String(), BundleFormat: format.NewestBundle, FilesOnly: !options.Kubelet, Boot: a.bootStatus(),
	})

	if a.link, err = uplink.New(credentials, append(options.movedServer(held.spec), options.Servers...), a, a.log); err != nil {
		return err
	}
	defer a.link.Close()
	if a.tree, err = files.Open(options.Root, inventoryPath); err != nil {
		return err
	}
	defer a.tree.Close()
	a.registries = registries.New(options.Root, held.spec, a.kubeletAge)
	defer a.registries.Close()
	// One without a certificate serves no Service, and may have read a token that has since been replaced.
	if !options.Kubelet || kubelet.ClientCertificate() == nil {
		a.endKubelet(ctx, "it is not to be adopted")
	}
	if options.Kubelet {
		a.machine = newMachine(options, self, credentials.Addresses)
		defer a.machine.close()
	}
	a.log.Info("running", "cluster", credentials.Cluster, "name", self.Name, "version", version.String())
	return a.run(ctx)
}

func (a *agent) run(stop context.Context) error {
	// The loops outlast a stop signal for as long as leaving takes, which needs the kubelet and the proxy.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	loops := []func(context.Context) error{
		a.link.Run, a.prepare, a.reconcile, a.observe, a.serveStatus, a.serveMetrics, a.applier.Run, a.obeyReboots,
	}
	if a.machine != nil {
		loops = append(loops, a.machine.runKubelet, a.machine.runProxy, a.machine.cutBackOffs, a.machine.serveEtcdHook, a.watchRegistries)
		loops = append(loops, a.keepRegistered, a.keepAddress, a.clearRehearsals)
	}
	for _, loop := range loops {
		group.Go(func() error { return loop(ctx) })
	}

	var leaveErr error
	select {
	case <-ctx.Done():
	case <-stop.Done():
		if a.LeaveOnShutdown && !a.canGoBack(a.self.ID) && shutdown.PoweringOff(ctx) {
			a.log.Info("the host is powering off; leaving the cluster")
			leaveErr = leave(context.WithoutCancel(ctx), LeaveOptions{
				Host: a.Host, DrainTimeout: shutdownDrain, Force: true, Progress: func(step string) { a.log.Info(step) },
			})
		}
		cancel()
	}
	err := group.Wait()
	if a.machine != nil && !a.runsOldKubelet() && shutdown.UnderWay(ctx) {
		// It would start each container again.
		a.endKubelet(ctx, "the host is shutting down")
		// This comes last, since the power may be cut before it ends.
		defer a.machine.stopPods(context.WithoutCancel(ctx), grace.Of(a.machine.started.Get().GetKubelet().GetConfig()))
	}
	if rpc.IsRemoved(err) {
		a.log.Info(err.Error())
		a.endKubelet(ctx, "the node is removed")
		if a.canGoBack(a.self.ID) {
			// First, since no nodelet runs once the host is marked.
			if _, err := a.endTakeover(context.WithoutCancel(ctx), func(step string) { a.log.Info(step) }); err != nil {
				return err
			}
		}
		return a.markRemoved(err.Error())
	}
	if a.removed() != "" {
		a.endKubelet(ctx, "the node has left")
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(leaveErr, err)
}

// endKubelet is for when no supervisor runs. It works even if ctx has ended.
func (a *agent) endKubelet(ctx context.Context, why string) {
	if stopped, err := a.stopKubelet(context.WithoutCancel(ctx)); err != nil {
		a.log.Error("a kubelet may still be running", "cause", err)
	} else if stopped {
		a.log.Info("stopped the kubelet", "cause", why)
	}
}

// message returns the text of an error as a report may carry it, or "" for nil.
func message(err error) string {
	if err == nil {
		return ""
	}
	return validText(err.Error())
}

// validText keeps a file's name from making the whole report impossible to encode.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }
