// Package files locks and copies files for the caches that several test processes share.
package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// lockPoll is the pause between tries. A blocking flock could not be cancelled.
const lockPoll = 25 * time.Millisecond

// Lock takes an exclusive lock on path, creating the file if needed. It excludes goroutines as
// well as processes, and the kernel releases it if the holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	// Read-only, so that a lock file which root created does not shut its directory's owner out.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(lockPoll):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
}
