package operation

import "time"

const (
	// stallPart is the part of its time limit for which a host must have made no progress. So one that
	// gets stuck in the first two thirds fails just when the limit is up.
	stallPart = 3
	// mostLimits bounds the wait for a host that shows progress and never arrives.
	mostLimits = 12
)

// Stalled reports whether a host has run out of time: the limit has passed since it began, and it has made no progress lately.
func Stalled(limit time.Duration, began, progressed, now time.Time) bool {
	spent := now.Sub(began)
	return spent > limit && (now.Sub(progressed) > limit/stallPart || spent > mostLimits*limit)
}

// waveBegan is no earlier than this leader could see it.
func (e engine) waveBegan() time.Time {
	if began := e.op.GetWaveTime().AsTime(); began.After(e.view.Since) {
		return began
	}
	return e.view.Since
}

// overdue reports whether the wave's timeout has passed.
func (e engine) overdue() bool { return e.stalled(time.Time{}) }

// stalled reports whether the wave's time is up for something that last made progress then.
func (e engine) stalled(progressed time.Time) bool {
	return e.phase.GetTimeout() != nil && Stalled(e.phase.GetTimeout().AsDuration(), e.waveBegan(), progressed, e.view.Now)
}

// anyProgress returns when any node last made progress. The addons' pods may be on all of them.
// The start of a host that has joined since the wave began is none of the addons' progress.
func (e engine) anyProgress() (last time.Time) {
	for _, node := range e.view.Nodes {
		if node.Progressed.After(last) && !e.state.Node(node.Name).GetJoinTime().AsTime().After(e.waveBegan()) {
			last = node.Progressed
		}
	}
	return last
}

// waited returns how long a wave that has timed out was given.
func (e engine) waited(v verdict) time.Duration {
	limit := e.phase.GetTimeout().AsDuration()
	given := v.progressed.Add(limit / stallPart).Sub(e.waveBegan()).Round(time.Second)
	return min(max(given, limit), mostLimits*limit)
}
