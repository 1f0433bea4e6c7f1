package uplink

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestInACrowdANodeCallsNoOtherControllerUntilItHasAStreamAgain(t *testing.T) {
	const outage = time.Minute
	for turn, want := range map[time.Duration]time.Duration{
		crowdedTurn / 2: standbySpread * crowdedTurn / 2,
		time.Second:     outage + crowdedHold + standbySpread*time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			var s standby
			s.turn.Store(int64(turn))
			s.place.Set(place{address: "first", accepted: true})
			began, took := time.Now(), make(chan time.Duration, 1)
			go func() {
				s.awaitTurn(t.Context(), func(at place) bool { return at.accepted }, 0)
				took <- time.Since(began)
			}()
			synctest.Wait()
			s.place.Set(place{})
			time.Sleep(outage)
			s.place.Set(place{address: "second", accepted: true})
			if got := <-took; got != want {
				t.Errorf("with a turn of %s it called after %s, want %s", turn, got, want)
			}
		})
	}
}
