package robustness

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"
)

const (
	// shortestFault outlasts an election, so a victim that led is deposed before it returns.
	shortestFault = 2 * time.Second
	longestFault  = 4 * time.Second

	killAll = "kill all"
	// killAllRounds spaces that fault out, because raft takes no snapshot in a daemon's first 30 to 60 seconds.
	killAllRounds = 4
)

// fault is one entry of the schedule.
type fault struct {
	faultKind
	// offset counts the victim from the leader, which is 0.
	offset int
	// least is how long it lasts, if the clients have done their work by then.
	least time.Duration
	lossy bool
}

type faultKind struct {
	name   string
	inject func(c *cluster, victim int, lossy bool) injection
}

// injection is a fault in force.
type injection struct {
	// felt reports whether the fault has had an effect. It is nil for one that cannot fail to.
	felt func() bool
	heal func()
}

func (f fault) String() string {
	return fmt.Sprintf("%s (victim leader+%d, lossy %t, at least %s)", f.name, f.offset, f.lossy, f.least)
}

// Each kind leaves a majority that can work.
func faultKinds() []faultKind {
	return []faultKind{
		{"kill", func(c *cluster, victim int, _ bool) injection {
			c.daemons[victim].kill()
			return injection{heal: c.daemons[victim].start}
		}},
		{killAll, func(c *cluster, _ int, _ bool) injection {
			c.powerCycle()
			return injection{heal: func() {}}
		}},
		{"partition", func(c *cluster, victim int, lossy bool) injection {
			return c.network.sever(lossy, func(from, to int) bool { return from == victim || to == victim })
		}},
		{"one-way partition, outbound", func(c *cluster, victim int, lossy bool) injection {
			return c.network.sever(lossy, func(from, _ int) bool { return from == victim })
		}},
		{"one-way partition, inbound", func(c *cluster, victim int, lossy bool) injection {
			return c.network.sever(lossy, func(_, to int) bool { return to == victim })
		}},
		{"pause", func(c *cluster, victim int, _ bool) injection {
			c.daemons[victim].signal(syscall.SIGSTOP)
			return injection{heal: func() { c.daemons[victim].signal(syscall.SIGCONT) }}
		}},
		{"full disk", func(c *cluster, victim int, _ bool) injection {
			daemon := c.daemons[victim]
			from := daemon.logSize()
			daemon.fillDisk(true)
			return injection{
				felt: func() bool { return strings.Contains(daemon.logFrom(from), diskFullError) },
				heal: func() { daemon.fillDisk(false) },
			}
		}},
	}
}

// schedule yields rounds of faults without end. The first has every kind and always strikes the
// leader, which is the harder case, since a short run has no second.
func schedule(seed uint64) iter.Seq2[int, fault] {
	return func(yield func(int, fault) bool) {
		random, kinds := rand.New(rand.NewPCG(seed, 0)), faultKinds()
		for round := 0; ; round++ {
			for _, i := range random.Perm(len(kinds)) {
				if kinds[i].name == killAll && round%killAllRounds != 0 {
					continue
				}
				f := fault{faultKind: kinds[i], lossy: random.IntN(2) == 0}
				f.least = (shortestFault + time.Duration(random.Int64N(int64(longestFault-shortestFault)))).Truncate(time.Millisecond)
				if round > 0 && random.IntN(2) == 0 {
					f.offset = 1 + random.IntN(controllers-1)
				}
				if !yield(round, f) {
					return
				}
			}
		}
	}
}
