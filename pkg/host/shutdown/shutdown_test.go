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
		want                course
	}{
		"power-off":              {stopping + "echo ' 9 poweroff.target start waiting'", "", poweringOff},
		"a slow init system":     {"/bin/sleep 3.5; echo '9 poweroff.target start waiting'", "", poweringOff},
		"halt":                   {stopping + "echo '9 halt.target start waiting'", "", poweringOff},
		"reboot":                 {stopping + "echo '9 reboot.target start waiting'", "echo 5 0", rebooting},
		"a cancelled power-off":  {"echo '9 poweroff.target stop waiting'", "echo N 5", staying},
		"service restart":        {stopping, "echo N 5", staying},
		"no systemd, halt":       {"exit 1", "echo 3 0", poweringOff},
		"no systemd, reboot":     {"", "echo 3 6", rebooting},
		"no systemd, after halt": {"", "echo 0 3", staying},
		"nothing to ask":         {"", "", staying},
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
			if got := PoweringOff(ctx); got != (tc.want == poweringOff) {
				t.Errorf("PoweringOff is %v", got)
			}
			if got := UnderWay(ctx); got != (tc.want != staying) {
				t.Errorf("UnderWay is %v", got)
			}
		})
	}
}
