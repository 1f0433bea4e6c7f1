// Package rehearsal tries the control plane's new command lines in throwaway containers, while the old pods still run.
//
// It refuses a change only on proof: the new command line exits, and the one that runs gets through the same rehearsal.
// Whatever it cannot imitate, or cannot decide in time, it lets pass to the gate.
package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// stageDir is in memory, so the keys in it do not outlast a crash of the host.
	stageDir = "/run/eyewall-nodelet/rehearsal"
	// removeLimit is all that a runtime that hangs can add to a change, or to its revert.
	removeLimit = 5 * time.Second
	// removeRetry is for a container that the runtime is still starting, and will not remove meanwhile.
	removeRetry = 100 * time.Millisecond
)

// Runtime runs the containers.
type Runtime interface {
	RunGuest(ctx context.Context, guest cri.Guest) (cri.GuestExit, error)
	RemoveGuests(ctx context.Context) error
}

// Host rehearses on one host, one change at a time.
type Host struct {
	Root, NodeName string
	Log            *slog.Logger
	busy           sync.Mutex
}

// Bundle is a desired state with its certificates.
type Bundle struct {
	Spec *pb.Spec
	// Certificates are the Spec's, as the files that they become.
	Certificates []*pb.File
}

func (b Bundle) files() []*pb.File { return slices.Concat(b.Spec.GetFiles(), b.Certificates) }

func (b Bundle) pod(name string) *pb.StaticPod {
	for _, pod := range b.Spec.GetStaticPods() {
		if pod.GetName() == name {
			return pod
		}
	}
	return nil
}

// Change leads from the bundle that runs to the next.
type Change struct {
	Before, Next Bundle
	// Healthy names the pods that work. No other has anything to lose, so the change that mends one is never held up.
	Healthy []string
	// Limit bounds each run.
	Limit time.Duration
}

// refusal is an exit that the command line or its files have caused.
type refusal struct{ said string }

func (r *refusal) Error() string { return r.said }

// Try returns an error only if a pod that the change replaces would not start.
func (h *Host) Try(ctx context.Context, runtime Runtime, change Change) error {
	var names []string
	for _, name := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		was, next := change.Before.pod(name), change.Next.pod(name)
		if was != nil && next != nil && was.GetHash() != next.GetHash() && slices.Contains(change.Healthy, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	h.busy.Lock()
	defer h.busy.Unlock()
	defer h.clear(context.WithoutCancel(ctx), runtime)
	var group errgroup.Group
	for _, name := range names {
		group.Go(func() error { return h.judge(ctx, runtime, change, name) })
	}
	return group.Wait()
}

func (h *Host) judge(ctx context.Context, runtime Runtime, change Change, name string) error {
	began := time.Now()
	err := h.run(ctx, runtime, change, name)
	if refused, ok := errors.AsType[*refusal](err); ok {
		change.Next = change.Before
		if err = h.run(ctx, runtime, change, name); err == nil {
			return fmt.Errorf("%s does not start with the new settings, so the old one was left running: %w", name, refused)
		}
		err = fmt.Errorf("the one that runs does not get through a rehearsal either: %w", err)
	}
	if err == nil {
		h.Log.Info("the new command line starts", "pod", name, "took", time.Since(began).Round(time.Millisecond))
	} else if ctx.Err() == nil {
		h.Log.Warn("the new command line could not be tried, so the gate alone judges it", "pod", name, "cause", err)
	}
	return nil
}

// run returns nil if the next version of a pod starts, a refusal if it does not, and any other error if it cannot tell.
func (h *Host) run(ctx context.Context, runtime Runtime, change Change, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, change.Limit, fmt.Errorf("it had not decided after %s", change.Limit))
	defer cancel()
	pod, err := parse(change.Next.pod(name))
	if err != nil {
		return err
	}
	config, err := containerOf(pod, name)
	if err != nil {
		return err
	}
	s, err := newStage(h.Root, name, change)
	if err != nil {
		return err
	}
	config.Metadata.Name = "rehearsal-" + filepath.Base(s.dir)
	if config.Mounts, err = s.mount(pod); err != nil {
		return err
	}
	ctx, reached := context.WithCancelCause(ctx)
	defer reached(nil)
	p, err := defuse(config, s.writable, func() { reached(errStarted) })
	if err != nil {
		return err
	}
	defer p.close()

	exit, err := runtime.RunGuest(ctx, cri.Guest{
		NodeName: h.NodeName, Hosts: hosts(change.Before), Config: config, LogDir: s.dir, Hide: hider(config.GetEnvs(), s.shown),
	})
	said := lastWords(exit)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errStarted), err == nil && p.started(exit):
		return nil
	case cause != nil:
		return cause
	case err != nil:
		return err
	case !p.refused(exit) || s.mayHaveCaused(said):
		return fmt.Errorf("it exited with code %d, which may be the rehearsal's doing: %s", exit.Code, said)
	}
	return &refusal{said}
}

// lastWords returns the cause of an exit, with the lines over which klog has spread it.
func lastWords(exit cri.GuestExit) string {
	if i := slices.Index(exit.Log, exit.Cause); i >= 0 && strings.HasSuffix(exit.Cause, "=<") {
		return strings.Join(exit.Log[i:], " ")
	}
	return exit.Cause
}

// Clear removes what a rehearsal has left, as one does whose nodelet was killed.
func (h *Host) Clear(ctx context.Context, runtime Runtime) {
	h.busy.Lock()
	defer h.busy.Unlock()
	h.clear(ctx, runtime)
}

func (h *Host) clear(ctx context.Context, runtime Runtime) {
	ctx, cancel := context.WithTimeout(ctx, removeLimit)
	defer cancel()
	err := runtime.RemoveGuests(ctx)
	for err != nil && watch.Sleep(ctx, removeRetry) {
		err = runtime.RemoveGuests(ctx)
	}
	if err = errors.Join(err, RemoveFiles(h.Root)); err != nil {
		h.Log.Warn("cannot clear up after a rehearsal; the next one tries again, and so does nodelet when it starts", "cause", err)
	}
}

// RemoveFiles removes the copies of keys that a rehearsal may have left.
func RemoveFiles(root string) error { return os.RemoveAll(filepath.Join(root, stageDir)) }
