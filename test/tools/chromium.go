package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Chromium returns the path of a browser: one on PATH, or else the distribution's package, which is unpacked and not installed.
func Chromium(ctx context.Context) (string, error) {
	for _, name := range []string{"chromium", "google-chrome", "chromium-browser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	root, err := unpacked(ctx, "chromium", "fonts-inter")
	if err != nil {
		return "", fmt.Errorf("install chromium: %w", err)
	}
	return cachedProgram(ctx, "chromium-"+filepath.Base(root), "chromium", func(dir string) error {
		machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-linux-gnu"
		// The machine's own libraries come first, since its loader fits only its own libc.
		script := fmt.Sprintf(`#!/bin/sh
root='%s'
libraries=/usr/lib/%[2]s:/lib/%[2]s:$root/usr/lib/%[2]s:$root/lib/%[2]s:$root/usr/lib/%[2]s/pulseaudio
FONTCONFIG_FILE=$(dirname "$0")/fonts.conf LD_LIBRARY_PATH=$libraries exec "$root/usr/lib/chromium/chromium" "$@"
`, root, machine)
		fonts := `<fontconfig><dir>` + root + `/usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir>` +
			`<include>` + root + `/etc/fonts/conf.d</include></fontconfig>`
		if err := os.WriteFile(filepath.Join(dir, "fonts.conf"), []byte(fonts), 0o644); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "chromium"), []byte(script), 0o755)
	})
}
