//go:build unix

package userfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// lockWait is far longer than a write takes, so only a program that was suspended in one uses it up.
const lockWait = 10 * time.Second

// lock takes the file itself, which leaves nothing behind. Its folder will not do: a daemon holds its own for as long as it runs.
func lock(path string) (unlock func(), err error) {
	for deadline := time.Now().Add(lockWait); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		// Any other error is that of a file system without locks, which must not make the file useless.
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			// The last holder may have put another file there.
			held, heldErr := file.Stat()
			if there, err := os.Stat(path); err == nil && heldErr == nil && os.SameFile(held, there) {
				return func() { _ = file.Close() }, nil
			}
		}
		_ = file.Close()
	}
	return nil, fmt.Errorf("another program has held %s for %s; let it finish, and try again", path, lockWait)
}

// keepOwner stops a run under sudo from taking a user's file away from them.
func keepOwner(replacement *os.File, original fs.FileInfo) error {
	stat := original.Sys().(*syscall.Stat_t)
	return replacement.Chown(int(stat.Uid), int(stat.Gid))
}
