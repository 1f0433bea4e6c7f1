// Package regular reads files that others can replace, without hanging on a FIFO or filling memory.
package regular

import (
	"fmt"
	"io"
	"os"
	"syscall"
)

// Read returns a regular file's contents, or its last limit bytes if it is longer.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-limit), limit))
}
