package tools

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Checkout returns the root of the repository: the one that holds the working directory, or else
// the one that this program was compiled in.
func Checkout() (string, error) {
	var starts []string
	if dir, err := os.Getwd(); err == nil {
		starts = append(starts, dir)
	}
	if _, file, _, ok := runtime.Caller(0); ok && filepath.IsAbs(file) {
		starts = append(starts, filepath.Dir(file))
	}
	for _, start := range starts {
		for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "test", "tools", "modules")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("cannot find the pinned tool modules; run this from inside the Eyewall checkout")
}
