package nodelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// progressPause is the least time between two reports that differ only in how far some work has come.
	progressPause = 3 * time.Second
	// slowStart is many times what a server takes to print the kubelet's version. A whole start is ten times that work.
	slowStart = 3 * time.Second
)

// errDownloading is no fault: the host matches its bundle as far as it can, until the kubelet has come.
var errDownloading = errors.New("waiting for the kubelet's download")

// kubelets finds or downloads each version once, for all who need it. A download outlasts the bundle that
// asked for it, since on a slow link the next bundle may always come sooner than its end.
type kubelets struct {
	root string
	log  *slog.Logger
	// slow is true if a kubelet takes so long to start that a restart would cost more than any back-off.
	slow atomic.Bool

	mu       sync.Mutex
	searches map[string]*search
	running  sync.WaitGroup
}

type search struct {
	url    string
	cancel context.CancelFunc
	state  watch.Value[found]
}

// found is how a search stands. It is zero while the host's own binaries are tried.
type found struct {
	path string
	// step is the download under way.
	step string
	// err stands through the next try, until that gets some bytes.
	err error
}

// search returns the search for a kubelet, which goes on trying until it has one or is dropped.
func (k *kubelets) search(ctx context.Context, wanted *pb.Kubelet) *search {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := k.searches[wanted.GetVersion()]
	if s != nil && (s.url == wanted.GetDownloadUrl() || s.state.Get().path != "") {
		return s
	} else if s != nil {
		s.cancel()
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s = &search{url: wanted.GetDownloadUrl(), cancel: cancel}
	if k.searches == nil {
		k.searches = map[string]*search{}
	}
	k.searches[wanted.GetVersion()] = s
	k.running.Go(func() { k.run(ctx, s, wanted.GetVersion()) })
	return s
}

func (k *kubelets) run(ctx context.Context, s *search, version string) {
	for {
		var told time.Time
		asked := time.Now()
		path, err := kubelet.EnsureReporting(ctx, k.root, version, s.url, func(got, total int64) {
			if asked = time.Now(); time.Since(told) < progressPause || got == 0 && s.state.Get().err != nil {
				return
			}
			if told.IsZero() {
				k.log.Info("downloading the kubelet", "version", version)
			}
			told = time.Now()
			s.state.Set(found{step: downloading("the kubelet "+version, got, total)})
		})
		k.slow.Store(time.Since(asked) > slowStart)
		if s.state.Set(found{path: path, err: err}); err == nil || !watch.Sleep(ctx, prepareRetry) {
			return
		}
	}
}

// downloading describes a download. total is not positive if it is unknown.
func downloading(what string, got, total int64) string {
	const megabyte = 1e6
	switch what = "Downloading " + what; {
	case got == 0:
		return what
	case total <= 0:
		return fmt.Sprintf("%s: %.1f MB so far", what, float64(got)/megabyte)
	}
	return fmt.Sprintf("%s: %.1f of %.1f MB (%d%%)", what, float64(got)/megabyte, float64(total)/megabyte, 100*got/total)
}

// find returns a kubelet's path. It does not wait for a download.
func (k *kubelets) find(ctx context.Context, wanted *pb.Kubelet) (string, error) {
	state, err := k.search(ctx, wanted).state.Until(ctx, func(f found) bool { return f != found{} })
	switch {
	case err != nil:
		return "", err
	case state.step != "", errors.Is(state.err, context.Canceled):
		return "", errDownloading
	}
	return state.path, state.err
}

// ensure returns once the host has a kubelet, or a try at it has failed.
func (k *kubelets) ensure(ctx context.Context, wanted *pb.Kubelet, progress func(string)) error {
	for s := k.search(ctx, wanted); ; {
		state, changed := s.state.Watch()
		if state.path != "" || state.err != nil {
			return state.err
		}
		if state.step != "" {
			progress(state.step)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// forget has the next search for a version begin again.
func (k *kubelets) forget(version string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.searches[version]; s != nil {
		s.cancel()
		delete(k.searches, version)
	}
}

// keepOnly drops the searches for other versions.
func (k *kubelets) keepOnly(version string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for other, s := range k.searches {
		if other != version {
			s.cancel()
			delete(k.searches, other)
		}
	}
}

func (k *kubelets) close() {
	k.mu.Lock()
	for _, s := range k.searches {
		s.cancel()
	}
	k.mu.Unlock()
	k.running.Wait()
}

// findBinary keeps the machine's binary that of the wanted version, and one that is still there.
func (m *machine) findBinary(ctx context.Context, wanted *pb.Kubelet) error {
	if _, err := os.Stat(m.binary); m.binaryVersion != "" && errors.Is(err, fs.ErrNotExist) {
		m.mends.add(m.binary, "it was missing; looking for another, or downloading it")
		m.kubelets.forget(m.binaryVersion)
		m.binaryVersion = ""
	}
	if m.binaryVersion == wanted.GetVersion() {
		return nil
	}
	binary, err := m.kubelets.find(ctx, wanted)
	if err == nil {
		m.binary, m.binaryVersion = binary, wanted.GetVersion()
	}
	return err
}
