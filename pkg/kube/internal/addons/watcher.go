package addons

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kubewatch "k8s.io/apimachinery/pkg/watch"

	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/conn"
	"github.com/eyewall-k8s/eyewall/pkg/kube/internal/inventory"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// watcher follows the metadata of one addon's objects. An object that loses its label looks deleted.
type watcher struct {
	client   *conn.Client
	selector string
	wake     watch.Signal
	running  sync.WaitGroup
	followed map[schema.GroupVersionKind]following

	mu     sync.Mutex
	events events
}

type following struct {
	resource conn.Resource
	stop     context.CancelFunc
}

// events is what the watches have seen since the worker last asked.
type events map[schema.GroupVersionKind]*kindEvents

type kindEvents struct {
	marks map[types.NamespacedName]mark
	// whole says that an object which is not in marks was not seen to exist.
	whole bool
}

type observation struct {
	name types.NamespacedName
	mark mark
}

// about returns the latest mark of an object, if there is an event for it.
func (e events) about(kind schema.GroupVersionKind, ref inventory.Ref) (mark, bool) {
	if e[kind] == nil {
		return mark{}, false
	}
	m, ok := e[kind].marks[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}]
	return m, ok || e[kind].whole
}

func newWatcher(client *conn.Client, addon string, wake watch.Signal) *watcher {
	return &watcher{
		client: client, selector: Label + "=" + addon, wake: wake,
		followed: map[schema.GroupVersionKind]following{}, events: events{},
	}
}

// follow starts watching those of resources that are not watched yet, until ctx ends.
func (w *watcher) follow(ctx context.Context, resources map[schema.GroupVersionKind]conn.Resource) {
	for kind, resource := range resources {
		if old, ok := w.followed[kind]; ok {
			if old.resource == resource {
				continue
			}
			old.stop()
		}
		ctx, stop := context.WithCancel(ctx)
		w.followed[kind] = following{resource, stop}
		w.running.Go(func() {
			defer stop()
			w.follower(kind, resource).Run(ctx)
		})
	}
}

func (w *watcher) follower(kind schema.GroupVersionKind, resource conn.Resource) conn.Follower[*metav1.PartialObjectMetadata, observation] {
	collection := w.client.Metadata.Resource(resource.GroupVersionResource)
	return conn.Follower[*metav1.PartialObjectMetadata, observation]{
		List: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = w.selector
			return collection.List(ctx, options)
		},
		Watch: func(ctx context.Context, options metav1.ListOptions) (kubewatch.Interface, error) {
			options.LabelSelector = w.selector
			return collection.Watch(ctx, options)
		},
		Trim: func(live *metav1.PartialObjectMetadata) observation {
			return observation{types.NamespacedName{Namespace: live.Namespace, Name: live.Name}, markOf(live)}
		},
		// A failed list makes every object suspect, so the worker polls for as long as it fails.
		Listed: func(all []observation, _ error) { w.add(kind, true, all...) },
		Changed: func(s observation, deleted bool) {
			if deleted {
				s.mark = mark{}
			}
			w.add(kind, false, s)
		},
	}
}

func (w *watcher) add(kind schema.GroupVersionKind, whole bool, observations ...observation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if whole || w.events[kind] == nil {
		w.events[kind] = &kindEvents{marks: map[types.NamespacedName]mark{}, whole: whole}
	}
	for _, s := range observations {
		w.events[kind].marks[s.name] = s.mark
	}
	w.wake.Raise()
}

func (w *watcher) take() events {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.events
	w.events = events{}
	return taken
}

func (w *watcher) wait() { w.running.Wait() }
