package store

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatPause thins raft's log, which has several lines a second for as long as a peer is down.
const repeatPause = time.Minute

func newLogger(log *slog.Logger) hclog.Logger {
	return hclog.FromStandardLogger(slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		&hclog.LoggerOptions{Name: "raft", Level: hclog.Warn, Exclude: (&repeats{}).exclude})
}

// repeats holds what has been logged since a time.
type repeats struct {
	mu    sync.Mutex
	since time.Time
	seen  map[string]bool
}

// exclude tells lines apart by their message and their first field, which is the peer if there is one.
func (r *repeats) exclude(_ hclog.Level, message string, fields ...any) bool {
	key := fmt.Sprint(message, fields[:min(2, len(fields))])
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= repeatPause {
		r.since, r.seen = time.Now(), map[string]bool{}
	}
	repeated := r.seen[key]
	r.seen[key] = true
	return repeated
}
