package leader

import "time"

// tick catches what only time changes: a gate's deadline, a node's silence.
const tick = time.Second

// untilTick returns the time to the next tick. All of a term's loops share their ticks, since on a small host waking up costs
// more than what they then do.
func (t *Term) untilTick() time.Duration { return tick - time.Since(t.since)%tick }
