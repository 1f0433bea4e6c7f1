package loopback

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Patience bounds every wait. It is sized for the race detector on two busy cores, and only a
// failing test spends it.
const Patience = 2 * time.Minute

const (
	// Looks grow rarer, because many of them start a process and compete with what they wait for.
	firstPause = 20 * time.Millisecond
	lastPause  = 400 * time.Millisecond
)

// Eventually waits until look returns nil. After Patience it fails the test with look's last error.
func Eventually(t T, what string, look func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := look()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s until %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// AwaitText waits until a file holds a phrase.
func AwaitText(t T, path, phrase string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s holds %q", path, phrase), func() error {
		data, err := os.ReadFile(path)
		if err == nil && !strings.Contains(string(data), phrase) {
			return fmt.Errorf("it holds %.2000q", data)
		}
		return err
	})
}
