package files

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
)

// watcher turns file events into one coalesced signal.
type watcher struct {
	root    string
	notify  *fsnotify.Watcher
	changed watch.Signal
	// paths holds the managed files and directories and their ancestors, joined to the root.
	paths atomic.Pointer[map[string]bool]
	wg    sync.WaitGroup
}

func newWatcher(root string) (*watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch files (raising the sysctl fs.inotify.max_user_instances may help): %w", err)
	}
	w := &watcher{root: root, notify: notify, changed: watch.NewSignal()}
	w.paths.Store(&map[string]bool{})
	w.wg.Go(w.run)
	return w, nil
}

func (w *watcher) run() {
	for {
		select {
		case event, ok := <-w.notify.Events:
			if !ok {
				return
			}
			if w.matters(filepath.Clean(event.Name)) {
				w.changed.Raise()
			}
		case _, ok := <-w.notify.Errors:
			if !ok {
				return
			}
			// The kernel's queue overflowed, so anything may have changed.
			w.changed.Raise()
		}
	}
}

func (w *watcher) matters(name string) bool {
	return (*w.paths.Load())[name] ||
		filepath.Dir(name) == filepath.Join(w.root, bundle.ManifestDir) && !strings.HasPrefix(filepath.Base(name), ".")
}

// watch covers the directories above each managed file, since moving any of them takes the file
// away. It leaves out those with no managed file, where etcd or an audit log writes all the time.
// It returns how many it could not watch: those wait for the caller's periodic Sync.
func (w *watcher) watch(want Want) (missing int) {
	paths, dirs := map[string]bool{}, map[string]bool{}
	for _, file := range want.kept() {
		paths[filepath.Join(w.root, file)] = true
		for _, parent := range ancestors(file) {
			paths[filepath.Join(w.root, parent)] = true
			dirs[filepath.Join(w.root, parent)] = true
		}
	}
	for _, d := range want.Directories {
		if !d.GetForeign() {
			paths[filepath.Join(w.root, d.GetPath())] = true
		}
	}
	w.paths.Store(&paths)
	for _, old := range w.notify.WatchList() {
		if !dirs[old] {
			// This fails only if the watch has gone with its directory.
			_ = w.notify.Remove(old)
		}
	}
	for d := range dirs {
		if w.notify.Add(d) != nil {
			missing++
		}
	}
	return missing
}

func (w *watcher) close() error {
	err := w.notify.Close()
	w.wg.Wait()
	return err
}
