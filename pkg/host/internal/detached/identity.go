package detached

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tick is the unit of the times in /proc, on every architecture that Go supports.
const tick = time.Second / 100

// identity names one process for good. Its ID alone may be a stranger's by now, and its start time may recur after a reboot.
type identity struct {
	PID int `json:"pid"`
	// StartTicks is the time from the boot to its start.
	StartTicks uint64 `json:"startTicks"`
	BootID     string `json:"bootID"`
}

// identify also says whether the process runs. One that has ended keeps its identity until it is reaped.
func identify(pid int) (id identity, running bool, err error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return id, false, fmt.Errorf("read the boot ID: %w", err)
	}
	var stat procfs.ProcStat
	process, err := procfs.NewProc(pid)
	if err == nil {
		stat, err = process.Stat()
	}
	if err != nil {
		return id, false, fmt.Errorf("read the start time of process %d: %w", pid, err)
	}
	// The first thread is a zombie while the others still end, and the ports are held until they have.
	running = stat.State != "Z" && stat.State != "X" || stat.NumThreads > 1
	return identity{PID: pid, StartTicks: stat.Starttime, BootID: strings.TrimSpace(string(boot))}, running, nil
}

func (id identity) running() bool {
	now, running, err := identify(id.PID)
	return err == nil && running && now == id
}

// started does not depend on the wall clock, which may have been set since.
func (id identity) started() time.Time {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Every kernel that runs Go has this clock.
	return time.Now().Add(time.Duration(id.StartTicks)*tick - time.Duration(uptime.Nano()))
}
