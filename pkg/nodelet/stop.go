package nodelet

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/eyewall-k8s/eyewall/pkg/host/kubelet"
)

// StopKubelet stops the kubelet that Run left running, and no pod. It reports whether there was one.
// It refuses while Run runs, which would start another.
func StopKubelet(ctx context.Context, host Host) (stopped bool, err error) {
	// Without the directory no nodelet runs, and the lock would create it.
	if _, err := os.Stat(host.path(stateDir)); !errors.Is(err, os.ErrNotExist) {
		lock, err := host.lock()
		if err != nil {
			return false, err
		}
		defer lock.Close()
	}
	return host.stopKubelet(ctx)
}

// stopKubelet is for the holder of the lock.
func (h Host) stopKubelet(ctx context.Context) (stopped bool, err error) {
	return kubelet.StopDetached(ctx, slog.New(slog.DiscardHandler), h.Root)
}
