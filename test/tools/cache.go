// Package tools provides the pinned programs that the tests, the lab and the Makefile run.
//
// Each function returns a program from the cache, and first fetches or builds it if it is missing.
// The cache lies outside the checkout and is keyed by version. None of this needs root, any number
// of processes may ask at once, and an interrupted fetch leaves no entry. Progress goes to stderr.
package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// heartbeat is how often a long build shows that it is alive.
const heartbeat = 30 * time.Second

// CacheDir returns $EYEWALL_CACHE, or else "eyewall" in the user's cache directory.
func CacheDir() (string, error) {
	if dir := os.Getenv("EYEWALL_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache for tools: %w; set EYEWALL_CACHE to a directory", err)
	}
	return filepath.Join(dir, "eyewall"), nil
}

// cached returns the cache's directory for key. If there is none, fill makes it in an empty one.
func cached(ctx context.Context, key string, fill func(dir string) error) (string, error) {
	root, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, key)
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", fmt.Errorf("create the tool cache: %w; set EYEWALL_CACHE to a writable directory", err)
	}
	defer announce(key)()
	unlock, err := files.Lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}

	// The lock makes a fixed name safe, and a fixed name lets the next run clear a killed run's files.
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", errors.Join(fmt.Errorf("get %s: %w", key, err), os.RemoveAll(partial))
	}
	return dir, os.Rename(partial, dir)
}

// cachedProgram is cached for an entry of which the caller wants one program.
func cachedProgram(ctx context.Context, key, name string, fill func(dir string) error) (string, error) {
	dir, err := cached(ctx, key, fill)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
}

// announce reports work on key until the returned function is called.
func announce(key string) (stop func()) {
	progress("getting %s (once; it is cached afterwards)", key)
	start := time.Now()
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				progress("still getting %s (%s)", key, time.Since(start).Round(time.Second))
			case <-quit:
				return
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "tools: "+format+"\n", args...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Cached is the cache for a package that makes a tool of its own. If key has no directory, fill makes it in an empty one.
func Cached(ctx context.Context, key string, fill func(dir string) error) (string, error) {
	return cached(ctx, key, fill)
}
