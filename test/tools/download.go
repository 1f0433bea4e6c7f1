package tools

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const releaseSite = "https://dl.k8s.io"

// downloadTimeout lets the largest program, about 100 MB, arrive over a 1 Mbit/s link.
const downloadTimeout = 15 * time.Minute

// downloadRelease fetches programs of Kubernetes and checks each against its published SHA-256.
func downloadRelease(ctx context.Context, dir, site, version string, programs ...string) error {
	for _, name := range programs {
		url := fmt.Sprintf("%s/release/%s/bin/linux/%s/%s", site, version, runtime.GOARCH, name)
		progress("downloading %s", url)
		if err := downloadVerified(ctx, url, filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%w; check the version and the network, or put the Kubernetes %s programs on PATH", err, version)
		}
	}
	return nil
}

func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")

	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(download(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has SHA-256 %s, but %.64q is published", url, got, want)
	}
	return nil
}

func download(ctx context.Context, url string, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: downloadTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", url, response.Status)
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}
