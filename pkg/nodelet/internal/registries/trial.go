package registries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// pullLimit is long for the sandbox image, which is tiny, and short of a gate's default time-out.
const pullLimit = 90 * time.Second

// Prepare gives the runtime the registries of the next bundle, so that its images can be pulled. Under a
// trial it proves them too. If it fails, or the host does not take that bundle, call Abandon.
// runtime is nil if there is none, and Sync then writes them.
func (k *Keeper) Prepare(ctx context.Context, runtime *cri.Runtime, before, next *pb.Spec, progress func(string)) error {
	was, now := registry.Set(before.GetRegistries()), registry.Set(next.GetRegistries())
	if runtime == nil || same(was, now) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.staged = now
		return nil
	}
	kind, err := k.kindOf(ctx, runtime)
	if err != nil {
		return err
	}
	if next.GetTrial() == nil {
		return k.stage(kind, now)
	}
	settings, err := runtime.Settings(ctx)
	if err != nil {
		return err
	}
	for _, host := range changedHosts(was, now) {
		progress("trying the registry " + host)
		if err := tryHost(ctx, now, host, settings); err != nil {
			return err
		}
	}
	if err := k.stage(kind, now); err != nil {
		return err
	}
	if len(now) > 0 {
		if _, err := k.inspect(ctx, runtime); err != nil {
			return err
		}
	}
	sandbox := sandboxOf(settings, next.GetRequirements().GetSandboxImage())
	if host := registry.HostOf(sandbox); sandbox == "" || slices.EqualFunc(was.Sources(host), now.Sources(host), sameSource) {
		return nil
	}
	progress("pulling " + sandbox)
	return k.tryPull(ctx, runtime, kind, was, now, sandbox)
}

// MustTry reports whether Prepare has something to prove, for which it needs the runtime.
func MustTry(before, next *pb.Spec) bool {
	return next.GetTrial() != nil && !same(before.GetRegistries(), next.GetRegistries())
}

// Abandon gives the runtime the registries of the bundle that the host keeps. A failure is Sync's to report.
func (k *Keeper) Abandon(kept *pb.Spec) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if set := registry.Set(kept.GetRegistries()); !same(k.staged, set) {
		if k.staged = set; k.tree != nil {
			_, _ = k.write()
		}
	}
}

// tryPull fails if the runtime could pull an image before the change, and cannot after it.
func (k *Keeper) tryPull(ctx context.Context, runtime *cri.Runtime, kind string, was, now registry.Set, image string) error {
	pull := func(set registry.Set) error {
		ctx, cancel := context.WithTimeout(ctx, pullLimit)
		defer cancel()
		if err := k.stage(kind, set); err != nil {
			return err
		}
		err := runtime.Pull(ctx, image, k.authFor(image))
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("timed out after %v", pullLimit)
		}
		return err
	}
	if pull(now) == nil {
		return nil
	}
	if pull(was) != nil {
		return errors.Join(ctx.Err(), k.stage(kind, now))
	}
	// Once more, since the registry may only have been away.
	if err := pull(now); err != nil {
		return fmt.Errorf("the runtime pulls %s with the old `registries` and not with the new, so check the entries of %s and its mirrors: %w",
			image, registry.HostOf(image), err)
	}
	return nil
}

// tryHost fails if a host refuses what the cluster file says of it, or the runtime could not use that.
func tryHost(ctx context.Context, set registry.Set, host string, runtime runtimeconf.Settings) error {
	r, header := set.Get(host), runtime.Runtime == runtimeconf.Containerd && set.UsesHeader(host)
	needsToken, err := loginPatiently(ctx, r, header)
	switch {
	case errors.Is(err, errUnreachable) && len(r.GetMirrors()) > 0 && !set.IsMirror(host):
		// Its mirrors may be there because hosts cannot reach it.
		return nil
	case errors.Is(err, errWantsLogin) && !set.IsMirror(host):
		// Pods may bring their own.
		return nil
	case err != nil:
		return fmt.Errorf("the registry %s %w", host, err)
	case needsToken && header && !runtime.AtLeast(2, 1):
		return fmt.Errorf("the registry %s takes its password only in exchange for a token, which containerd %s cannot do for a mirror "+
			"or a registry that has mirrors; install containerd 2.1 or later, or name the registry itself in images and give it no mirrors",
			host, runtime.Version)
	}
	return nil
}

// changedHosts lists those that are new, reached in a new way, or newly a mirror, and of which something can be proved.
func changedHosts(was, now registry.Set) (hosts []string) {
	for _, r := range now {
		for _, source := range now.Sources(r.GetName()) {
			host := source.GetName()
			listed := slices.ContainsFunc(was, func(old *pb.Registry) bool { return old.GetName() == host })
			unchanged := (listed || was.IsMirror(host)) && sameAccess(was.Get(host), source.Registry) &&
				(was.IsMirror(host) || !now.IsMirror(host)) && (was.UsesHeader(host) || !now.UsesHeader(host))
			bare := !now.IsMirror(host) && sameAccess(source.Registry, &pb.Registry{})
			if !unchanged && !bare && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

func same(a, b registry.Set) bool {
	return slices.EqualFunc(a, b, func(a, b *pb.Registry) bool { return proto.Equal(a, b) })
}

func sameAccess(a, b *pb.Registry) bool {
	return slices.Equal(a.GetCa(), b.GetCa()) && a.GetUsername() == b.GetUsername() && a.GetPassword() == b.GetPassword() &&
		a.GetPlainHttp() == b.GetPlainHttp()
}

func sameSource(a, b registry.Source) bool {
	return a.GetName() == b.GetName() && a.Path == b.Path && sameAccess(a.Registry, b.Registry)
}
