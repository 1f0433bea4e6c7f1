package addons

import (
	"testing"
	"time"
)

func TestAFightsPausesGrowAndItsEndFollowsTheOthersPace(t *testing.T) {
	for _, c := range []struct{ pace, peace time.Duration }{
		{time.Millisecond, shortestPeace}, {time.Minute, 3 * time.Minute}, {10 * time.Minute, longestPeace},
	} {
		var s fieldState
		now, contested := time.Unix(0, 0), loss{left: [32]byte{1}}
		for round, seconds := range []time.Duration{0, 0, 0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
			repaired := now
			now = now.Add(c.pace)
			if paused := s.lose(now, contested); paused != (seconds*time.Second > c.pace) {
				t.Fatalf("at a pace of %s, paused is %t in round %d", c.pace, paused, round)
			} else if paused {
				now = repaired.Add(seconds * time.Second)
				if s.forget(now); s.resumes(now.Add(-time.Millisecond), false) || !s.resumes(now, false) || s.lose(now, contested) {
					t.Fatalf("at a pace of %s, the pause of round %d is not %d seconds", c.pace, round, seconds)
				}
			}
			s.repaired(now, nil, "")
			s.settle()
		}
		if s.lose(now, loss{deleted: true}) {
			t.Error("other drift waits for the fight")
		}
		s.settle()
		if s.forget(now.Add(c.peace)); s.bouts[contested] == nil {
			t.Errorf("at a pace of %s, the fight ended before %s", c.pace, c.peace)
		}
		if s.forget(now.Add(c.peace + time.Second)); s.bouts[contested] != nil {
			t.Errorf("at a pace of %s, the fight outlasted %s", c.pace, c.peace)
		}
	}
}
