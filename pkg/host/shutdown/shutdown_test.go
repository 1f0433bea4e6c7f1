package shutdown

import (
	"context"
	"os"
	"testing"
)

func TestPoweringOff(t *testing.T) {
	const stopping = "echo '7 nodelet.service stop running'; "
	for name, tc := range map[string]struct {
		systemctl, runlevel string
		want                bool
	}{
		"power-off":              {stopping + "echo ' 9 poweroff.target start waiting'", "", true},
		"halt":                   {stopping + "echo '9 halt.target start waiting'", "", true},
		"reboot":                 {stopping + "echo '9 reboot.target start waiting'", "echo 5 0", false},
		"a cancelled power-off":  {"echo '9 poweroff.target stop waiting'", "echo N 5", false},
		"service restart":        {stopping, "echo N 5", false},
		"no systemd, halt":       {"exit 1", "echo 3 0", true},
		"no systemd, reboot":     {"", "echo 3 6", false},
		"no systemd, after halt": {"", "echo 0 3", false},
		"nothing to ask":         {"", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			for program, script := range map[string]string{"systemctl": tc.systemctl, "runlevel": tc.runlevel} {
				if script == "" {
					continue
				}
				if err := os.WriteFile(dir+"/"+program, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			if got := PoweringOff(ctx); got != tc.want {
				t.Errorf("got %v", got)
			}
		})
	}
}
