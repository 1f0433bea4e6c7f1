// Package shutdown tells a host that is going away from one that will be back.
package shutdown

import (
	"context"
	"os/exec"
	"strings"
	"time"
)

// timeout keeps a busy init system from using up the 30 seconds that a preempted host may have.
const timeout = 3 * time.Second

// PoweringOff reports whether the host is powering off or halting. It is false at a reboot, when
// only this service stops, and in doubt. It answers even if ctx has ended, as it has after SIGTERM.
func PoweringOff(ctx context.Context) bool {
	off := false
	// Each line is "ID UNIT TYPE STATE".
	for line := range strings.Lines(output(ctx, "systemctl", "list-jobs", "--no-legend", "--no-pager", "--full")) {
		fields := strings.Fields(line)
		if len(fields) < 3 || fields[2] != "start" {
			continue
		}
		switch fields[1] {
		case "reboot.target", "kexec.target", "soft-reboot.target":
			return false
		case "poweroff.target", "halt.target":
			off = true
		}
	}
	if off {
		return true
	}
	// It prints the previous level and then the current one.
	levels := strings.Fields(output(ctx, "runlevel"))
	return len(levels) == 2 && levels[1] == "0"
}

// output returns nothing for a program that is missing or fails.
func output(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = timeout
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return string(out)
}
