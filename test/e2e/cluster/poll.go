package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	// Patience bounds waits that take seconds on an idle machine.
	Patience = 3 * time.Minute
	// Polls start close together, so that a quick change is timed well, and back off to spare the CPU.
	firstPause, longestPause = 20 * time.Millisecond, time.Second
)

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually calls try until it succeeds, and fails the test with its last error after Patience.
func Eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	Within(t, Patience, what, try)
}

// Within is Eventually with a limit of its own. It returns how long the wait took.
func Within(t testing.TB, limit time.Duration, what string, try func() error) time.Duration {
	t.Helper()
	begin := time.Now()
	for {
		asked := time.Since(begin)
		err := try()
		if err == nil {
			return time.Since(begin)
		}
		if asked >= limit {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(min(max(firstPause, asked/4), longestPause, limit-time.Since(begin)))
	}
}

// Contains returns an error unless text has every one of wants.
func Contains(text string, wants ...string) error {
	for _, want := range wants {
		if !strings.Contains(text, want) {
			return fmt.Errorf("no %q in:\n%s", want, text)
		}
	}
	return nil
}
