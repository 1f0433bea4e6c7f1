package integration

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
)

const (
	manifestDir     = "/etc/kubernetes/manifests/"
	kubeletCert     = "/etc/kubernetes/pki/kubelet-server.pem"
	nodeletCache    = "/var/lib/eyewall/nodelet/cache.pb"
	nodeletIdentity = "/var/lib/eyewall/nodelet/credentials.yaml"
)

// snapshot tells the files beneath a directory apart, down to a rewrite with the same content.
type snapshot map[string]string

func takeSnapshot(t *testing.T, dir string) snapshot {
	t.Helper()
	files := snapshot{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		files[strings.TrimPrefix(path, dir)] = fmt.Sprintf("%x %s %d %d",
			sha256.Sum256([]byte(expect.File(t, path))), info.Mode(), info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano())
		return nil
	}))
	if len(files) == 0 {
		t.Fatalf("%s holds no file to compare", dir)
	}
	return files
}

// unchanged takes a snapshot, and returns a check that the directory still matches it.
func unchanged(t *testing.T, dir string) func() {
	t.Helper()
	before := takeSnapshot(t, dir)
	return func() {
		t.Helper()
		after := takeSnapshot(t, dir)
		all := maps.Clone(before)
		maps.Copy(all, after)
		for _, path := range slices.Sorted(maps.Keys(all)) {
			if before[path] != after[path] {
				t.Errorf("%s was written, made or removed", dir+path)
			}
		}
	}
}

func expectEmpty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	if len(entries) > 0 {
		t.Errorf("%s holds %v, want nothing", dir, entries)
	}
}

// loadPair reads a file that must hold a certificate and its key.
func loadPair(path string) (*x509.Certificate, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(content, content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return pair.Leaf, nil
}

// leaves returns the files of the certificates that a host was issued.
func leaves(t *testing.T, root string) []string {
	t.Helper()
	var paths []string
	for _, pattern := range []string{"*.pem", "*/*.pem"} {
		matches, err := filepath.Glob(filepath.Join(root, "etc/kubernetes/pki", pattern))
		check(t, err)
		paths = append(paths, matches...)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "signer.pem" })
	if len(paths) == 0 {
		t.Fatalf("%s has no certificates", root)
	}
	return paths
}
