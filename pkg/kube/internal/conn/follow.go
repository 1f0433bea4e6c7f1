package conn

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubewatch "k8s.io/apimachinery/pkg/watch"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/loop"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

const (
	// PageSize bounds the memory that one answer to a list takes.
	PageSize = 500
	// watchLifetime moves each watch to a connection with current credentials now and then.
	watchLifetime = 5 * time.Minute
	// relistLimit keeps drift within its five seconds even when a collection cannot be watched.
	relistLimit = 2 * time.Second
)

// Follower keeps up with a collection of objects of type O, of which it passes on only a summary T.
// An informer would do, but after an outage it backs off for up to a minute.
type Follower[O metav1.Object, T any] struct {
	List  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch func(context.Context, metav1.ListOptions) (kubewatch.Interface, error)
	// Trim summarises an object.
	Trim func(O) T
	// Listed receives the whole collection, or the reason why it is unknown.
	Listed func([]T, error)
	// Changed receives each later change.
	Changed func(item T, deleted bool)
}

// Run follows the collection until ctx ends.
func (f Follower[O, T]) Run(ctx context.Context) {
	lastWatched := time.Now()
	for {
		items, version, err := f.list(ctx)
		if ctx.Err() != nil {
			return
		}
		f.Listed(items, err)
		for version != "" {
			began := time.Now()
			version = f.watch(ctx, version)
			if time.Since(began) < relistLimit {
				// A watch that ends this soon is broken, and resuming it would spin.
				break
			}
			lastWatched = time.Now()
		}
		if !watch.Sleep(ctx, loop.Backoff(time.Since(lastWatched), relistLimit)) {
			return
		}
	}
}

func (f Follower[O, T]) list(ctx context.Context) (items []T, version string, err error) {
	options := metav1.ListOptions{Limit: PageSize}
	for {
		page, err := f.List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			object, ok := item.(O)
			if !ok {
				return fmt.Errorf("the apiserver listed an unexpected %T", item)
			}
			items = append(items, f.Trim(object))
			return nil
		})
		if err != nil {
			return nil, "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return items, list.GetResourceVersion(), nil
		}
	}
}

// watch returns the version to resume from, or "" if the collection must be listed again.
func (f Follower[O, T]) watch(ctx context.Context, version string) string {
	w, err := f.Watch(ctx, metav1.ListOptions{
		Watch:               true,
		ResourceVersion:     version,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(watchLifetime.Seconds())),
	})
	if err != nil {
		return ""
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		object, ok := event.Object.(O)
		if !ok || event.Type == kubewatch.Error {
			return ""
		}
		version = object.GetResourceVersion()
		if event.Type != kubewatch.Bookmark {
			f.Changed(f.Trim(object), event.Type == kubewatch.Deleted)
		}
	}
	return version
}
