package store

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestADeadPeerIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger := newLogger(slog.New(slog.NewTextHandler(&out, nil)))
		for attempt := range 150 {
			logger.Error("failed to heartbeat to", "peer", "c2", "attempt", attempt)
			logger.Error("failed to heartbeat to", "peer", "c3", "attempt", attempt)
			time.Sleep(time.Second)
		}
		if strings.Count(out.String(), "peer=c2") != 3 || strings.Count(out.String(), "peer=c3") != 3 {
			t.Errorf("in two and a half minutes:\n%s", &out)
		}
	})
}
