//go:build unix

package ctl

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner stops a run under sudo from taking a user's file away from them.
func keepOwner(replacement *os.File, original fs.FileInfo) error {
	stat := original.Sys().(*syscall.Stat_t)
	return replacement.Chown(int(stat.Uid), int(stat.Gid))
}
