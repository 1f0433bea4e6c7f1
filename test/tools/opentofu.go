package tools

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/tools/files"
)

const openTofuVersion = "1.11.5"

// OpenTofu returns the path of tofu, from conda-forge or else from PATH.
func OpenTofu(ctx context.Context) (string, error) {
	return cachedProgram(ctx, "opentofu-v"+openTofuVersion, "tofu", func(dir string) error {
		err := fromConda(ctx, dir, openTofuVersion, []string{"opentofu"}, []string{"tofu"})
		if !errors.Is(err, errUnavailable) {
			return err
		}
		if path, err := exec.LookPath("tofu"); err == nil {
			if output, _ := interruptible(ctx, path, "version").Output(); strings.HasPrefix(string(output), "OpenTofu v"+openTofuVersion+"\n") {
				return files.Copy(path, filepath.Join(dir, "tofu"))
			}
		}
		return fmt.Errorf("no source has it; put micromamba, conda or tofu %s on PATH", openTofuVersion)
	})
}
