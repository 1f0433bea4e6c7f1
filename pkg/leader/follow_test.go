package leader

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAFollowerRestsOnlyOnceItHasUsedItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const look = 50 * time.Millisecond
		var budget followBudget
		for range 2 {
			began, worked := time.Now(), time.Duration(0)
			for time.Since(began) < 10*time.Minute {
				time.Sleep(look)
				worked += look
				rest := budget.restAfter(look)
				if rest > 0 && worked <= followCredit/followShare {
					t.Fatalf("it rests for %s after %s of work", rest, worked)
				}
				time.Sleep(rest)
			}
			if most := (time.Since(began)+followCredit)/followShare + look; worked > most {
				t.Errorf("it worked for %s, want %s at most", worked, most)
			}
			time.Sleep(time.Hour)
		}
		if rest := budget.restAfter(time.Minute); rest != maxFollowRest {
			t.Errorf("a look that was held up is followed by %s", rest)
		}
	})
}
