package registries

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/registry"
	"github.com/eyewall-k8s/eyewall/pkg/internal/runtimeconf"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// recheck is how soon a restart of the runtime, or the loss of the sandbox image, is noticed.
	recheck = 10 * time.Second
	// checkLimit ends a pull that hangs, which containerd 1.6 never would.
	checkLimit = 10 * time.Minute
)

// inspection is what has been learnt of the runtime's process. Its settings last as long as it does.
type inspection struct {
	mu       sync.Mutex
	process  int
	settings *runtimeconf.Settings
}

// Sync makes the files match, for the bundle that the host now has. runtime is nil when nodelet writes files only.
func (k *Keeper) Sync(ctx context.Context, runtime *cri.Runtime, spec *pb.Spec) (files.Result, error) {
	kind, err := k.kindOf(ctx, runtime)
	if err != nil {
		return files.Result{}, err
	}
	return k.sync(kind, spec)
}

func (k *Keeper) kindOf(ctx context.Context, runtime *cri.Runtime) (string, error) {
	k.mu.Lock()
	kind := k.kind
	k.mu.Unlock()
	if kind != "" || runtime == nil {
		return kind, nil
	}
	version, err := runtime.Version(ctx)
	kind, _, _ = strings.Cut(version, " ")
	return kind, err
}

// Problem returns why the host cannot pull as its registries say, or nil.
func (k *Keeper) Problem() error {
	if set, _ := k.current(); len(set) == 0 {
		return nil
	}
	return k.problem.Get()
}

func (k *Keeper) current() (set registry.Set, sandbox string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tree == nil {
		return nil, ""
	}
	return k.staged, k.sandbox
}

// Run keeps Problem current, and the sandbox image on the host: a runtime pulls that with no password from the kubelet.
// runtime returns nil until there is one.
func (k *Keeper) Run(ctx context.Context, runtime func() *cri.Runtime) {
	for ctx.Err() == nil {
		var err error
		if set, sandbox := k.current(); len(set) > 0 && runtime() != nil {
			err = k.check(ctx, runtime(), sandbox)
		}
		if ctx.Err() == nil && fmt.Sprint(err) != fmt.Sprint(k.problem.Get()) {
			k.problem.Set(err)
			k.changed.Raise()
		}
		select {
		case <-k.wake:
		case <-time.After(recheck):
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) check(ctx context.Context, runtime *cri.Runtime, sandbox string) error {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	settings, err := k.inspect(ctx, runtime)
	if err != nil {
		return err
	}
	if sandbox = sandboxOf(settings, sandbox); sandbox == "" {
		return nil
	}
	if err := k.EnsureImage(ctx, runtime, sandbox); err != nil {
		return fmt.Errorf("no pod can start without the runtime's sandbox image: %w", err)
	}
	return nil
}

func sandboxOf(settings runtimeconf.Settings, clusters string) string {
	if settings.SandboxImage != "" {
		return settings.SandboxImage
	}
	return clusters
}

// inspect returns the runtime's settings, and an error with the fix if it does not read our files.
func (k *Keeper) inspect(ctx context.Context, runtime *cri.Runtime) (runtimeconf.Settings, error) {
	in := &k.runtime
	in.mu.Lock()
	defer in.mu.Unlock()
	// Where the process cannot be seen, only a pass is kept.
	process, _ := runtimeconf.Process(ctx, runtime.Socket())
	if in.settings == nil || process != in.process || process == 0 && in.settings.RegistriesGap != "" {
		settings, err := runtime.Settings(ctx)
		if err == nil {
			err = k.probe(ctx, runtime, &settings)
		}
		if err != nil {
			return settings, err
		}
		in.process, in.settings = process, &settings
	}
	if s := *in.settings; s.RegistriesGap != "" {
		return s, errors.New(s.RegistriesCause() + "; " + s.SetRegistries())
	}
	return *in.settings, nil
}

// probe corrects RegistriesGap by what containerd does, since its file may not be the one that it started with.
func (k *Keeper) probe(ctx context.Context, runtime *cri.Runtime, s *runtimeconf.Settings) error {
	if s.Runtime == runtimeconf.CRIO && s.Unread != nil {
		return fmt.Errorf("cannot tell whether CRI-O reads the files that `registries` needs: %w; check its log", s.Unread)
	}
	if s.Runtime != runtimeconf.Containerd {
		return nil
	}
	switch err := runtime.Pull(ctx, registry.ProbeImage, nil); {
	case strings.Contains(fmt.Sprint(err), registry.ProbeMark):
		s.RegistriesGap = ""
	case ctx.Err() != nil || !k.hasProbe():
		return errors.New("the files that `registries` needs have yet to be tried")
	case s.RegistriesGap != "":
	case strings.Contains(fmt.Sprint(err), "/v2/"):
		s.RegistriesGap = "it was not started with that setting"
	default:
		// It came neither to our file nor past it, so this says nothing of its settings.
		return fmt.Errorf("cannot tell whether containerd reads the files that `registries` needs: %w; check its log", err)
	}
	return nil
}

func (k *Keeper) hasProbe() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.tree != nil && k.tree.Has(registry.ContainerdProbe().GetPath())
}

// EnsureImage pulls an image unless the host has it, with the password of its registry.
func (k *Keeper) EnsureImage(ctx context.Context, runtime *cri.Runtime, image string) error {
	auth := k.authFor(image)
	if auth == nil {
		return runtime.EnsureImage(ctx, image)
	}
	if present, err := runtime.HasImage(ctx, image); present || err != nil {
		return err
	}
	if err := runtime.Pull(ctx, image, auth); err != nil {
		return fmt.Errorf("cannot pull the image %s; check its name, and its host's entry in `registries`: %w", image, err)
	}
	return nil
}

// authFor names the server, which keeps containerd from offering the password to a mirror.
// It goes by the files that the runtime has, in which a registry's mirrors may be yet to come.
func (k *Keeper) authFor(image string) *runtimeapi.AuthConfig {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.safe().ForKubelet().Get(registry.HostOf(image))
	if r.GetPassword() == "" {
		return nil
	}
	return &runtimeapi.AuthConfig{Username: r.GetUsername(), Password: r.GetPassword(), ServerAddress: registry.URL(r)}
}
