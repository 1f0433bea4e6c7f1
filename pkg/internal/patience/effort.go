package patience

import (
	"time"

	"github.com/prometheus/procfs"
)

// startBudget is the CPU time that a process may spend on starting. An apiserver needs about 5 seconds on a server, and
// emulation is some 30 times slower. One that spins has used it up in time to fail a gate at the default timeout.
const startBudget = 200 * time.Second

// Effort tells a process that is slow to start from one that is stuck: it works, and has not yet worked for longer
// than any start takes. One Effort follows all the tries of one start. Its zero value is ready for one goroutine.
type Effort struct {
	pid    int
	looked time.Time
	cpu    time.Duration
	faults uint
	spent  time.Duration
}

// Working reports whether, since the last call, the same process has used a share of a core or been paged in from disk.
func (e *Effort) Working(pid int, share float64) bool {
	var stat procfs.ProcStat
	process, err := procfs.NewProc(pid)
	if err == nil {
		stat, err = process.Stat()
	}
	if err != nil {
		e.pid = 0
		return false
	}
	return e.record(pid, time.Duration(stat.CPUTime()*float64(time.Second)), stat.MajFlt, share)
}

func (e *Effort) record(pid int, cpu time.Duration, faults uint, share float64) bool {
	elapsed, used := time.Since(e.looked), cpu-e.cpu
	working := pid == e.pid && (used.Seconds() >= share*elapsed.Seconds() || faults > e.faults)
	e.pid, e.looked, e.cpu, e.faults = pid, time.Now(), cpu, faults
	if working {
		// Paging is charged too, or a host that thrashes would be waited for without end.
		e.spent += max(used, elapsed/10)
	}
	return working && e.spent < startBudget
}

// Pause has the next look begin afresh, since the work until then is no part of a start.
func (e *Effort) Pause() { e.pid = 0 }
