package takeover

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"
)

// systemctlTimeout outlasts the 90 seconds that systemd gives a unit to stop, twice.
const systemctlTimeout = 200 * time.Second

// Systemd is the host's own.
type Systemd struct{}

func systemctl(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, systemctlTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, "systemctl", slices.Concat([]string{"--no-ask-password"}, args)...).CombinedOutput()
	text := strings.Join(strings.Fields(string(output)), " ")
	if err != nil {
		return text, fmt.Errorf("`systemctl %s` failed (%w): %.300s", strings.Join(args, " "), err, text)
	}
	return text, nil
}

// Active reports whether a unit runs.
func (Systemd) Active(ctx context.Context, unit string) bool {
	_, err := systemctl(ctx, "is-active", "--quiet", unit)
	return err == nil
}

// StopUnits returns once they have stopped, one after another.
func (Systemd) StopUnits(ctx context.Context, units ...string) error {
	if _, err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	for _, unit := range units {
		// One whose package has been removed cannot be stopped, and need not be.
		if output, err := systemctl(ctx, "stop", unit); err != nil && !strings.Contains(output, "not loaded") {
			return err
		}
		// A container's client exits with its container's code, which would show the host as degraded.
		_, _ = systemctl(ctx, "reset-failed", unit)
	}
	return nil
}

// StartUnits does not wait: at boot they may be ordered after what waits for nodelet. The report shows one that fails.
func (Systemd) StartUnits(ctx context.Context, units ...string) error {
	_, err := systemctl(ctx, "daemon-reload")
	if err == nil {
		_, err = systemctl(ctx, slices.Concat([]string{"start", "--no-block"}, units)...)
	}
	return err
}

// disabledOwnUnit returns the unit that runs this process, if that would not start at boot.
func disabledOwnUnit(ctx context.Context) string {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		if unit := path.Base(strings.TrimSpace(line)); strings.HasSuffix(unit, ".service") && strings.Contains(unit, "nodelet") {
			if state, _ := systemctl(ctx, "is-enabled", unit); state == "disabled" {
				return unit
			}
			break
		}
	}
	return ""
}
