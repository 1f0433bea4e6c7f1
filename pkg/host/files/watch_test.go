package files

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestEventsAloneDriveRepair(t *testing.T) {
	h := newHost(t)
	h.sync(controller())
	edit := func() { h.put(secret, "edited") }
	for i, change := range []func(){
		edit,
		func() { h.put(manifest+".bak", "copy") },
		func() { h.must(os.RemoveAll(h.at(bundle.KubernetesDir))) },
		edit,
		func() { h.must(os.Rename(h.at("/etc"), h.at("/etc.old"))) },
		edit,
		func() { h.must(os.Chmod(h.at(secretDir), 0o777)) },
	} {
		// Drop the signal of our own writes, so that it cannot stand in for the change's.
		for h.sync(controller()); len(h.tree.Changed()) > 0; h.sync(controller()) {
			<-h.tree.Changed()
		}
		change()
		select {
		case <-h.tree.Changed():
		case <-time.After(time.Minute):
			t.Fatalf("no signal for change %d", i)
		}
		if len(h.sync(controller()).Repaired) == 0 {
			t.Errorf("no repair of change %d", i)
		}
	}
}

func TestBusyPathsAreNotWatched(t *testing.T) {
	h := newHost(t)
	h.sync(controller())
	w := h.tree.watcher
	if list := w.notify.WatchList(); slices.Contains(list, h.at(bundle.EtcdDataDir)) || !slices.Contains(list, h.at(secretDir)) {
		t.Errorf("watching %q", list)
	}
	for _, path := range []string{"/etc/hosts", bundle.ManifestDir + "/" + tempPrefix + "X", inventoryPath} {
		if w.matters(h.at(path)) {
			t.Errorf("%s would signal", path)
		}
	}
	h.sync(Want{})
	if list := w.notify.WatchList(); len(list) > 0 {
		t.Errorf("still watching %q", list)
	}
}

func TestOurManifestIsAnnouncedAfterItsCopyIsSetAside(t *testing.T) {
	h := newHost(t)
	h.sync(controller())
	h.put(manifest+".bak", pod("kube-system", "kube-apiserver"))
	kubelet, err := fsnotify.NewWatcher()
	h.must(err)
	defer kubelet.Close()
	h.must(kubelet.Add(h.at(bundle.ManifestDir)))

	h.sync(controller())
	for _, want := range []string{manifest + ".bak", manifest} {
		select {
		case event := <-kubelet.Events:
			if event.Name != h.at(want) {
				t.Fatalf("got %v, want an event for %s", event, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("no event for %s", want)
		}
	}
}
