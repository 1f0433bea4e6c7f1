// Package shutdown tells a host that is going away from one that will be back.
package shutdown

import (
	"context"
	"os/exec"
	"strings"
	"time"
)

const (
	// timeout is only for an init system that hangs. One that is shutting a slow host down answers late, and
	// without its answer the host would neither leave nor stop its pods in order.
	timeout = time.Minute
	// outputGrace bounds the wait for a child that has kept the program's output open.
	outputGrace = 3 * time.Second
)

// course is where a host is going.
type course int

const (
	staying course = iota
	rebooting
	poweringOff
)

// PoweringOff reports whether the host is powering off or halting. It is false at a reboot, when
// only this service stops, and in doubt. It answers even if ctx has ended, as it has after SIGTERM.
func PoweringOff(ctx context.Context) bool { return ask(ctx) == poweringOff }

// UnderWay is like PoweringOff, but true at a reboot too.
func UnderWay(ctx context.Context) bool { return ask(ctx) != staying }

func ask(ctx context.Context) course {
	off := false
	// Each line is "ID UNIT TYPE STATE".
	for line := range strings.Lines(output(ctx, "systemctl", "list-jobs", "--no-legend", "--no-pager", "--full")) {
		fields := strings.Fields(line)
		if len(fields) < 3 || fields[2] != "start" {
			continue
		}
		switch fields[1] {
		case "reboot.target", "kexec.target", "soft-reboot.target":
			return rebooting
		case "poweroff.target", "halt.target":
			off = true
		}
	}
	if off {
		return poweringOff
	}
	// It prints the previous level and then the current one.
	if levels := strings.Fields(output(ctx, "runlevel")); len(levels) == 2 {
		return map[string]course{"0": poweringOff, "6": rebooting}[levels[1]]
	}
	return staying
}

// output returns nothing for a program that is missing or fails.
func output(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = outputGrace
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return string(out)
}
