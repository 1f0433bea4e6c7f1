package kubelet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	releaseSite = "https://dl.k8s.io/release/{version}/bin/linux/{arch}/kubelet"
	// downloadTimeout allows for about 100 kB/s.
	downloadTimeout = 15 * time.Minute
	// maxBinary is many times a kubelet's size. It keeps a wrong URL from filling the disk.
	maxBinary   = 1 << 30
	maxChecksum = 1024
)

// Ensure is Find, but downloads a kubelet that the host lacks into InstallDir. mirror has {version}
// and {arch}, and is empty for the official release site. The SHA-256 must be at the same URL with
// ".sha256" added. Downloads honour HTTPS_PROXY.
func Ensure(ctx context.Context, root, version, mirror string) (string, error) {
	path, missing := Find(ctx, root, version)
	if missing == nil || strings.Contains(version, "/") || version == "" {
		return path, missing
	}
	source, err := url.Parse(strings.NewReplacer("{version}", version, "{arch}", runtime.GOARCH).Replace(cmp.Or(mirror, releaseSite)))
	if err != nil {
		return "", errors.New("kubelet.downloadURL is not a URL")
	}
	if err := download(ctx, source, filepath.Join(root, InstallDir, version, "kubelet")); err != nil {
		// The URL may hold a password or a signed query, so only its host and path are shown.
		return "", fmt.Errorf("%w; it could not be downloaded from %s%s either: %w", missing, source.Host, source.Path, err)
	}
	return Find(ctx, root, version)
}

func download(ctx context.Context, source *url.URL, path string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	checksumURL := *source
	checksumURL.Path, checksumURL.RawPath = source.Path+".sha256", ""
	var checksum strings.Builder
	if err := fetch(ctx, &checksumURL, &checksum, maxChecksum); err != nil {
		return fmt.Errorf("get its .sha256: %w", err)
	}
	// sha256sum puts the file's name after the digest.
	want := append(strings.Fields(checksum.String()), "")[0]

	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	sum := sha256.New()
	if err := fetch(ctx, source, io.MultiWriter(file, sum), maxBinary); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("its SHA-256 checksum is %s, and the .sha256 beside it says %.64q", got, want)
	}
	return file.CloseAtomicallyReplace()
}

func fetch(ctx context.Context, source *url.URL, w io.Writer, limit int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the server says " + response.Status)
	}
	_, err = io.Copy(w, io.LimitReader(response.Body, limit))
	return err
}
