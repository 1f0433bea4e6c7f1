package patience

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// thrift is how many times its CPU time a turn is followed by rest.
	thrift = 40
	// longestThrift bounds how stale a slow host's report gets.
	longestThrift = 10 * time.Second
)

// A Turn is one pass of a loop that costs enough CPU time to matter on a slow host.
type Turn struct {
	began time.Time
	cpu   time.Duration
}

// Begin starts a Turn.
func Begin() Turn { return Turn{time.Now(), processTime()} }

// Rest is as the function of that name, and also keeps the loop to a small share of a core. It can rest for longer,
// since CPU time, unlike the clock, tells a slow host from a call that has waited out its time-out.
func (t Turn) Rest(least time.Duration) time.Duration {
	return max(Rest(least, time.Since(t.began)), t.Thrift())
}

// Thrift is the part of Rest that CPU time calls for.
func (t Turn) Thrift() time.Duration { return thriftyRest(time.Since(t.began), processTime()-t.cpu) }

func thriftyRest(took, cpu time.Duration) time.Duration {
	// The time is the whole process's, which may have been busy on several cores.
	return min(thrift*min(cpu, took), longestThrift)
}

func processTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // Every kernel has this clock.
	return time.Duration(used.Nano())
}
