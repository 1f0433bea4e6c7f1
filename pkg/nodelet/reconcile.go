package nodelet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/host/routed"
	"github.com/eyewall-k8s/eyewall/pkg/internal/patience"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// resync catches the drift that raises no file event, such as a deleted route.
	resync = 10 * time.Second
	// resyncShare is the inverse of the part of its time that a slow host spends on that.
	resyncShare = 100
	// retry is the pause after a failure. At boot, the runtime may be a moment behind nodelet.
	retry = time.Second
	// keptRepairs is as many as a person reads.
	keptRepairs = 16
	// defaultMTU stands in when nodelet writes files only.
	defaultMTU = 1500
)

// outcome is the result of the latest attempt to make the host match.
type outcome struct {
	// written is the last desired state whose files were all written, or nil.
	written *desiredState
	// withheld says, by static pod, why its manifest was not written.
	withheld map[string]string
	// retiring names an old pod or kubelet that must end before the host can match.
	retiring string
	// departures is reconcile's alone.
	departures departures
	// kubeletHash identifies the kubelet process that should run.
	kubeletHash string
	// resolverFault says why CoreDNS cannot use the host's name servers.
	resolverFault string
	// err is why the host does not match what nodelet holds.
	err         error
	repairs     []*pb.Repair
	repairCount uint64
}

func (a *agent) reconcile(ctx context.Context) error {
	var retiring patience.Pace
	for {
		prepared, changed := a.preparation.Watch()
		held, pause := prepared.ready, resync
		var registered <-chan struct{}
		if a.machine != nil {
			_, registered = a.machine.nodeUID.Watch()
		}
		if held.spec != nil {
			before := a.outcome.Get()
			began, turn := time.Now(), patience.Begin()
			after := a.apply(ctx, held, before)
			switch {
			case after.retiring != "":
				// The runtime is slow to answer just as a container ends.
				pause = retiring.Rest(patience.Rest(retirePoll, time.Since(began)))
			case after.err != nil:
				pause = turn.Rest(retry)
				if message(after.err) != message(before.err) && !errors.Is(after.err, errDownloading) && ctx.Err() == nil {
					a.log.Error("the host does not match its bundle", "cause", after.err)
				}
			case before.written == held && before.err == nil:
				// Only a pass that had nothing new to write shows how slow the host is.
				pause = min(max(resync, resyncShare*time.Since(began)), patience.Most*resync)
			}
			a.outcome.Set(after)
		}
		select {
		case <-changed:
		case <-registered:
		case <-a.tree.Changed():
		case <-a.registries.Changed():
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// apply goes as far as it can: a missing runtime or a bad route does not stop files being repaired.
func (a *agent) apply(ctx context.Context, held *desiredState, before outcome) outcome {
	tool := a.oldTool(held.spec)
	if watches(held.spec) {
		return a.applyWatching(ctx, held, tool, before)
	}
	after := before
	facts, factsErr := hostFacts{mtu: defaultMTU}, error(nil)
	if a.machine != nil {
		facts, factsErr = a.machine.inspect(ctx, held.spec)
	} else {
		facts.Host = kubelet.Inspect(a.Root)
	}
	if after.err = a.plantEtcdSeed(held.spec); after.err != nil {
		return after
	}
	want, withheld, err := a.want(held, facts, factsErr == nil)
	if err == nil && tool != "" {
		err = a.takeOver(ctx, held, tool, &want, before, factsErr)
	}
	if err != nil {
		after.err = err
		return after
	}
	var memberErr error
	after.retiring, memberErr = a.tendMember(ctx, held, &after, &want, withheld)
	if after.retiring == "" && memberErr == nil && a.machine != nil && factsErr == nil && before.written != held {
		after.retiring = a.machine.retire(ctx, held.spec, before.kubeletHash, &want)
	}
	registriesErr := a.syncRegistries(ctx, held, &after)
	result, err := a.tree.Sync(want)
	if len(result.Written) > 0 {
		a.log.Info("wrote files", "paths", result.Written)
	}
	if a.machine != nil && after.retiring == "" {
		a.reloadKubeletClient(ctx, result.Written)
	}
	for _, repair := range result.Repaired {
		a.noteRepair(&after, repair.Path, repair.What)
	}
	if after.err = cmp.Or(err, factsErr, memberErr); after.err != nil || after.retiring != "" {
		return after
	}

	after.written, after.withheld = held, withheld
	if a.machine != nil {
		changed, networkErr := a.machine.syncNetwork(held.spec)
		if before.written == held && before.err == nil {
			for _, what := range changed {
				a.noteRepair(&after, "pod network", what)
			}
		}
		var kubeletErr error
		after.kubeletHash, kubeletErr = a.machine.start(ctx, held.spec, facts, a.link.State.Get().Now())
		after.err = cmp.Or(kubeletErr, networkErr)
		after.resolverFault = validText(kubelet.ResolverFault(a.Root, held.spec.GetKubelet().GetArgs()))
		for _, repair := range a.machine.mends.take() {
			a.noteRepair(&after, repair.GetObject(), repair.GetDetail())
		}
	}
	if after.err == nil && tool != "" && held.spec.GetAdoption() == nil {
		after.err = a.endAdoption(ctx, held.spec)
	}
	if after.err = cmp.Or(after.err, registriesErr, a.registries.Problem()); after.err == nil {
		after.retiring = a.registries.Waiting()
	}
	return after
}

func (a *agent) noteRepair(o *outcome, object, detail string) {
	a.log.Warn("repaired drift", "object", object, "detail", detail)
	o.repairCount++
	kept := o.repairs[max(0, len(o.repairs)-keptRepairs+1):]
	o.repairs = append(slices.Clip(kept), &pb.Repair{Time: timestamppb.Now(), Object: validText(object), Detail: validText(detail)})
}

// want lists the files in the order in which they are written: nodelet's own, so that a reboot finds
// the new bundle; then secrets; and last the pods that use them. Without known facts, the files that
// depend on them stay as they are.
func (a *agent) want(held *desiredState, facts hostFacts, known bool) (want files.Want, withheld map[string]string, err error) {
	spec := held.spec
	want.Directories = spec.GetDirectories()
	want.Files = slices.Concat([]*pb.File{
		{Path: credentialsPath, Content: a.link.Wallet.Credentials().Marshal(), Mode: 0o600},
		{Path: cachePath, Content: held.encoded, Mode: 0o600},
	}, spec.GetFiles())
	for _, c := range spec.GetCertificates() {
		want.Files = append(want.Files, &pb.File{
			Path: c.GetPath(), Content: held.certificates[c.GetPath()].GetPem(), Mode: 0o600, Owner: c.GetOwner(),
		})
	}

	if network := spec.GetNetwork(); network.GetKeep() {
		want.Release = append(want.Release, routed.ConfigPath)
	} else if network != nil && known {
		want.Files = append(want.Files, routed.CNIConfig(network, facts.mtu))
	} else if network != nil {
		want.Hold = append(want.Hold, routed.ConfigPath)
	}
	if known {
		config, err := kubelet.Fit(spec.GetKubelet().GetConfig(), facts.Host)
		if err != nil {
			return want, nil, err
		}
		if facts.ResolvText != "" {
			want.Files = append(want.Files, &pb.File{Path: facts.ResolvConf, Content: []byte(facts.ResolvText), Mode: 0o644})
		}
		want.Files = append(want.Files, &pb.File{Path: bundle.KubeletConfig, Content: config, Mode: 0o600})
	} else {
		want.Hold = append(want.Hold, bundle.KubeletConfig, bundle.PodResolvConf)
	}

	withheld = map[string]string{}
	for _, pod := range spec.GetStaticPods() {
		if dir := pod.GetRequiresData(); dir != "" {
			if _, gone := a.inspectData(dir); gone {
				withheld[pod.GetName()] = "not started, because its data in " + dir + " is gone and it would begin again with none; " +
					"put the data back, or have it copied from the other members with `ctl etcd rebuild " + a.self.Name + "`"
				continue
			}
		}
		want.Files = append(want.Files, &pb.File{Path: bundle.ManifestPath(pod.GetName()), Content: pod.GetManifest(), Mode: 0o600})
	}
	return want, withheld, nil
}
