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

	"github.com/eyewall-k8s/eyewall/pkg/host/internal/remedy"
)

const (
	releaseSite = "https://dl.k8s.io/release/{version}/bin/linux/{arch}/kubelet"
	// stallTimeout is how long a download may get no byte. One that gets some has no limit.
	stallTimeout = 2 * time.Minute
	// maxBinary is many times a kubelet's size. It keeps a wrong URL from filling the disk.
	maxBinary   = 1 << 30
	maxChecksum = 1024
)

// Ensure is Find, but downloads a kubelet that the host lacks into InstallDir. mirror has {version}
// and {arch}, and is empty for the official release site. The SHA-256 must be at the same URL with
// ".sha256" added. Downloads honour HTTPS_PROXY.
func Ensure(ctx context.Context, root, version, mirror string) (string, error) {
	return EnsureReporting(ctx, root, version, mirror, func(_, _ int64) {})
}

// EnsureReporting is Ensure, and calls progress as a download begins and as its bytes come. total is negative while it is unknown.
func EnsureReporting(ctx context.Context, root, version, mirror string, progress func(got, total int64)) (string, error) {
	path, missing := Find(ctx, root, version)
	if _, lacks := errors.AsType[*remedy.Error](missing); !lacks {
		return path, missing
	}
	source, err := url.Parse(strings.NewReplacer("{version}", version, "{arch}", runtime.GOARCH).Replace(cmp.Or(mirror, releaseSite)))
	if err != nil {
		return "", errors.New("kubelet.downloadURL is not a URL")
	}
	progress(0, -1)
	if err := download(ctx, source, filepath.Join(root, InstallDir, version, "kubelet"), progress); err != nil {
		// The URL may hold a password or a signed query, so only its host and path are shown.
		return "", fmt.Errorf("%w; it could not be downloaded from %s%s either: %w", missing, source.Host, source.Path, err)
	}
	return Find(ctx, root, version)
}

func download(ctx context.Context, source *url.URL, path string, progress func(got, total int64)) error {
	checksumURL := *source
	checksumURL.Path, checksumURL.RawPath = source.Path+".sha256", ""
	var checksum strings.Builder
	if err := fetch(ctx, &checksumURL, &checksum, maxChecksum, func(_, _ int64) {}); err != nil {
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
	if err := fetch(ctx, source, io.MultiWriter(file, sum), maxBinary, progress); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("its SHA-256 checksum is %s, and the .sha256 beside it says %.64q", got, want)
	}
	return file.CloseAtomicallyReplace()
}

func fetch(ctx context.Context, source *url.URL, w io.Writer, limit int64, progress func(got, total int64)) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("timed out after %s with no data", stallTimeout)) })
	defer stall.Stop()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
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
	got, total := int64(0), response.ContentLength
	_, err = io.Copy(io.MultiWriter(w, counter(func(n int) {
		stall.Reset(stallTimeout)
		got += int64(n)
		progress(got, total)
	})), io.LimitReader(response.Body, limit))
	return err
}

// counter is told the size of each write.
type counter func(int)

func (c counter) Write(p []byte) (int, error) {
	c(len(p))
	return len(p), nil
}
