package patience

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"
)

func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestALimitFollowsTheSpeedOfTheAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limit
		expect := func(answer time.Duration, want string) {
			t.Helper()
			if got := fmt.Sprint(l.Do(t.Context(), time.Second, taking(answer))); got != want {
				t.Fatalf("an answer after %s gave %s, want %s", answer, got, want)
			}
		}
		expect(3*time.Second, "timed out after 1s")
		expect(3*time.Second, "timed out after 2s")
		for range 50 {
			expect(3*time.Second, "<nil>")
		}
		if !l.Slow() {
			t.Error("it is not slow")
		}
		expect(time.Hour, "timed out after 6s")
		expect(time.Hour, "timed out after 8s")
		expect(time.Hour, "timed out after 8s")
		for range 20 {
			expect(time.Millisecond, "<nil>")
		}
		if l.Slow() {
			t.Error("it is still slow")
		}
		expect(time.Hour, "timed out after 1s")
	})
}

func TestAConnectionThatIsNotAcceptedEarnsNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limit
		for range 3 {
			err := l.Do(t.Context(), time.Second, func(ctx context.Context) error {
				trace := httptrace.ContextClientTrace(ctx)
				trace.ConnectStart("tcp", "")
				<-ctx.Done()
				trace.ConnectDone("tcp", "", ctx.Err())
				return ctx.Err()
			})
			if fmt.Sprint(err) != "timed out after 1s" || !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
		}
	})
}

func TestTheLimitsOfACallsPartsGrowWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limit
		_ = l.Do(t.Context(), 3*time.Second, taking(time.Hour))
		_ = l.Do(t.Context(), 3*time.Second, func(ctx context.Context) error {
			if got := For(ctx, time.Second); got != 2*time.Second {
				t.Errorf("got %s", got)
			}
			return nil
		})
	})
}

func TestHowLongEffortCounts(t *testing.T) {
	for name, c := range map[string]struct {
		share     float64
		faults    uint
		restarted bool
		// burst is CPU time that it uses at once, every minute.
		burst time.Duration
		want  time.Duration
	}{
		"a process that waits": {share: 0.05},
		"one that spins":       {share: 1, want: startBudget},
		"one that is starved":  {share: 0.2, want: 5 * startBudget},
		"one that thrashes":    {faults: 12, want: startBudget * 100 / 12},
		"one that waits, and now and then collects garbage": {share: 0.02, burst: time.Second},
		"one that waits, and is paged in a little":          {share: 0.02, faults: 1},
		"one that keeps crashing":                           {share: 1, restarted: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var e Effort
			var counted time.Duration
			pid, faults := 1, uint(0)
			for age := time.Duration(0); age < 2*time.Hour; age += time.Second {
				if e.record(pid, time.Duration(c.share*float64(age))+age/time.Minute*c.burst, faults, 0.1) {
					counted = age
				}
				time.Sleep(time.Second)
				if c.restarted {
					pid++
				}
				faults += c.faults
			}
			if (counted - c.want).Abs() > time.Second {
				t.Errorf("%s counted for %s, want %s", name, counted, c.want)
			}
		})
	}
}

func TestEffortReadsARealProcess(t *testing.T) {
	for script, want := range map[string]bool{"while :; do :; done": true, "read line": false} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "echo; "+script)
		_, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		_, _ = out.Read([]byte{0})
		var e Effort
		e.Working(cmd.Process.Pid, 0.02)
		time.Sleep(time.Second)
		if got := e.Working(cmd.Process.Pid, 0.02); got != want {
			t.Errorf("%q works: %t", script, got)
		}
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
}
