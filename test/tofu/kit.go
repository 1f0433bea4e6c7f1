// Package tofu runs the real OpenTofu with this checkout's provider, on this machine or on a lab host.
//
// The provider comes from a filesystem mirror, and no other source is configured, so no registry is
// ever asked. No run sees the machine's own environment, CLI config or credentials.
package tofu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/eyewall-k8s/eyewall/test/tools"
	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

// Version is the provider's version in a kit's mirror.
const Version = "0.0.1"

// Requirement is the block with which a configuration names the provider.
const Requirement = `terraform {
  required_providers {
    eyewall = { source = "eyewall-k8s/eyewall" }
  }
}
`

// Install makes dir a kit: it holds tofu, and a mirror with the provider built from this checkout.
// A kit has no links to the outside, so it can lie on a lab host's disk.
func Install(ctx context.Context, dir string) error {
	program, err := tools.OpenTofu(ctx)
	if err != nil {
		return err
	}
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	platform := filepath.Join(dir, "mirror/registry.opentofu.org/eyewall-k8s/eyewall", Version, runtime.GOOS+"_"+runtime.GOARCH)
	if err := os.MkdirAll(platform, 0o755); err != nil {
		return err
	}
	if target := filepath.Join(dir, "tofu"); os.Link(program, target) != nil {
		if err := files.Copy(program, target); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-o", filepath.Join(platform, "terraform-provider-eyewall_v"+Version), ".")
	cmd.Dir, cmd.Env = filepath.Join(checkout, "cmd", "terraform-provider-eyewall"), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the provider: %w\n%s", err, output)
	}
	return nil
}
