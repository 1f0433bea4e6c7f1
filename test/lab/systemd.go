package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// With Options.Systemd, a host's process 1 is the machine's own systemd. It shares the machine's
// kernel, so it gets none of the machine's units or generators, and no device that matters.

const (
	systemdProgram = "/usr/lib/systemd/systemd"
	unitDir        = "usr/lib/systemd/system/"
)

func checkSystemd() error {
	if _, err := os.Stat(systemdProgram); err != nil {
		return fmt.Errorf("%w; install systemd", err)
	}
	if _, err := os.Readlink("/lib"); err != nil {
		return errors.New("/lib is not a link into /usr, so hosts would run the machine's units; use a distribution with a merged /usr")
	}
	return nil
}

// installSystemd gives a new disk the few units that containerd and Eyewall need.
func (h *Host) installSystemd() error {
	var errs []error
	for _, dir := range []string{"etc/systemd", "usr/local/lib/systemd", unitDir, "usr/lib/systemd/system-generators",
		"usr/lib/systemd/system-environment-generators", "usr/lib/systemd/system.conf.d"} {
		errs = append(errs, h.hide(dir))
	}
	// These two stop every service and go no further: systemd's last stage would unmount filesystems.
	const ending = "[Unit]\nDefaultDependencies=no\nRequires=shutdown.target\nAfter=shutdown.target\n"
	for name, text := range map[string]string{
		"etc/systemd/system.conf":      "[Manager]\nDefaultEnvironment=" + strings.Join(h.environment(), " ") + "\n",
		unitDir + "service.d/log.conf": "[Service]\nStandardOutput=append:/var/log/%N.log\n",
		unitDir + "sysinit.target":     "[Unit]\n",
		unitDir + "basic.target":       "[Unit]\n",
		unitDir + "multi-user.target":  "[Unit]\nAllowIsolate=yes\nWants=basic.target containerd.service\n",
		unitDir + "shutdown.target":    "[Unit]\nDefaultDependencies=no\n",
		unitDir + "poweroff.target":    ending,
		unitDir + "reboot.target":      ending,
		unitDir + "containerd.service": `[Service]
Type=notify
ExecStart=/usr/bin/env containerd
Restart=always
Delegate=yes
KillMode=process
TasksMax=infinity
`,
	} {
		path := filepath.Join(h.Disk(), name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
	}
	return errors.Join(errs...)
}

// ownDevices makes a /dev without the machine's console, disks and watchdog.
func (t *tree) ownDevices() {
	t.mount("tmpfs", "/dev", "tmpfs", 0, "mode=755")
	for _, name := range []string{"full", "kmsg", "null", "random", "urandom", "zero"} {
		t.try(func() error { return os.WriteFile(t.root+"/dev/"+name, nil, fs.ModePerm) })
		t.mount("/dev/"+name, "/dev/"+name, "", unix.MS_BIND, "")
	}
}

// becomeSystemd replaces process 1. It returns only on failure.
func becomeSystemd(ready *os.File) error {
	for _, capability := range []uintptr{unix.CAP_SYS_BOOT, unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop a capability: %w", err)
		}
	}
	if _, err := ready.Write([]byte{1}); err != nil {
		return err
	}
	args := []string{systemdProgram, "--unit=multi-user.target", "--log-target=null"}
	return unix.Exec(systemdProgram, args, []string{"container=eyewall-lab"})
}

// awaitContainerd waits for systemd to have started it.
func (h *Host) awaitContainerd(ctx context.Context) error {
	for {
		_, err := h.Run(ctx, "systemctl", "is-active", "containerd")
		if err == nil || ctx.Err() != nil || errors.Is(err, errPoweredOff) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
