package patience

import "time"

// Pace keeps one slow turn from putting a loop to sleep. A server that has opened its port holds the first call until it has
// started, and a long rest after that would miss the moment at which it turns ready. A slow host shows in every turn.
// Its zero value is ready for one goroutine.
type Pace struct{ last time.Duration }

// Rest takes the rest that a turn calls for, and returns the shorter of that and what the turn before called for.
func (p *Pace) Rest(due time.Duration) time.Duration {
	rest := due
	if p.last > 0 {
		rest = min(due, p.last)
	}
	p.last = due
	return rest
}
