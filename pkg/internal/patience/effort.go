package patience

import (
	"math"
	"time"

	"github.com/prometheus/procfs"
)

// startBudget is the CPU time that a process may spend on starting. An apiserver needs about 5 seconds on a server, and
// emulation is some 30 times slower. One that spins has used it up in time to fail a gate at the default timeout.
const startBudget = 200 * time.Second

const (
	// faultCost is what a page from a slow disk counts as, in CPU time.
	faultCost = 10 * time.Millisecond
	// effortMemory is about how far back the share is averaged, so that the bursts of a process that only waits do not count.
	effortMemory = 30 * time.Second
)

// Effort tells a process that is slow to start from one that is stuck: it works, and has not yet worked for longer
// than any start takes. One Effort follows all the tries of one start. Its zero value is ready for one goroutine.
type Effort struct {
	pid    int
	looked time.Time
	cpu    time.Duration
	faults uint
	spent  time.Duration
	// work and span are the seconds of work and of time that have been seen, the older counting for less.
	work, span float64
}

// Working reports whether, the same process has used a share of a core, or been paged in for as long, both since
// the last call and of late.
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
	elapsed, same := time.Since(e.looked), pid == e.pid
	used := cpu - e.cpu + time.Duration(faults-e.faults)*faultCost //nolint:gosec // It counts only for the same process, whose faults grow.
	e.pid, e.looked, e.cpu, e.faults = pid, time.Now(), cpu, faults
	if !same {
		e.work, e.span = 0, 0
		return false
	}
	kept := math.Exp(-elapsed.Seconds() / effortMemory.Seconds())
	e.work, e.span = e.work*kept+used.Seconds(), e.span*kept+elapsed.Seconds()
	if used.Seconds() < share*elapsed.Seconds() || e.work < share*e.span {
		return false
	}
	e.spent += used
	return e.spent < startBudget
}

// Pause has the next look begin afresh, since the work until then is no part of a start.
func (e *Effort) Pause() { e.pid = 0 }
