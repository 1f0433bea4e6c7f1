// Package live shows the progress of a long command: on a terminal as a view that it redraws, and elsewhere as a line for each step.
package live

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/internal/progress"
)

const (
	// redrawEvery turns the spinner. It also keeps a command that ends at once from drawing at all.
	redrawEvery = 200 * time.Millisecond
	// recheckEvery is how often a pipe looks for what has turned late.
	recheckEvery = time.Second
)

// View is safe for concurrent use. Whatever else is to be printed meanwhile must go through its Write.
//
// Between two drawings the cursor rests on an empty line above the view. So no count of lines goes wrong when the terminal rewraps
// them or echoes a key, and no mode of the terminal is left to restore if the process is suspended or killed.
type View struct {
	w                 io.Writer
	terminal, verbose bool
	style             style
	start             time.Time
	stop              chan struct{}
	ticking           sync.WaitGroup

	mu       sync.Mutex
	tracker  progress.Tracker
	snapshot progress.Snapshot
	frame    progress.Frame
	// drawn is true while the view is on the screen, and midLine while other output has yet to end its line.
	drawn, midLine bool
}

// Start starts the clock. verbose adds a line for each change in the cluster's own words.
func Start(w io.Writer, first progress.Snapshot, verbose bool) *View {
	v := &View{w: w, verbose: verbose, style: styleOf(os.Getenv), start: time.Now(), stop: make(chan struct{})}
	_, _, v.terminal = cli.TerminalSize(w)
	v.Show(first)
	pace := recheckEvery
	if v.terminal {
		pace = redrawEvery
	}
	v.ticking.Go(func() {
		ticker := time.NewTicker(pace)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				v.mu.Lock()
				v.see()
				v.draw()
				v.mu.Unlock()
			case <-v.stop:
				return
			}
		}
	})
	return v
}

// Show replaces what is known.
func (v *View) Show(snapshot progress.Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.snapshot = snapshot
	v.see()
}

// Write prints above the view.
func (v *View) Write(text []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.erase()
	if len(text) > 0 {
		v.midLine = text[len(text)-1] != '\n'
	}
	return v.w.Write(text)
}

// Close takes the view off the screen, and returns the time taken. Call it once.
func (v *View) Close() time.Duration {
	close(v.stop)
	v.ticking.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.erase()
	return time.Since(v.start).Round(100 * time.Millisecond)
}

func (v *View) see() {
	detail := v.frame.Detail
	v.frame = v.tracker.See(time.Now(), v.snapshot)
	var lines []string
	if !v.terminal || v.verbose {
		lines = v.frame.Steps
	}
	if v.verbose && v.frame.Detail != detail && v.frame.Detail != "" {
		lines = append(lines, v.frame.Detail)
	}
	for _, line := range lines {
		v.erase()
		cli.Printf(v.w, "[%3.0fs] %s\n", time.Since(v.start).Seconds(), cli.OneLine(line))
	}
}

// draw writes once, over the last drawing, so nothing flickers. Wrapping is off meanwhile, since terminals disagree on some widths.
func (v *View) draw() {
	width, height, ok := cli.TerminalSize(v.w)
	if !ok || v.midLine {
		return
	}
	// The last column stays free, where erasing the rest of the line would take a character with it.
	lines := v.style.layout(v.frame, time.Since(v.start), width-1, height-1)
	if len(lines) == 0 {
		return
	}
	const wrapOff, wrapOn, up = "\x1b[?7l", "\x1b[?7h", "\x1b[A"
	text := wrapOff + "\r" + eraseRight + "\n" + strings.Join(lines, eraseRight+"\n") + eraseBelow + "\r" + strings.Repeat(up, len(lines))
	_, _ = io.WriteString(v.w, text+wrapOn)
	v.drawn = true
}

const eraseRight, eraseBelow = "\x1b[K", "\x1b[J"

func (v *View) erase() {
	if v.drawn {
		_, _ = io.WriteString(v.w, "\r"+eraseBelow)
		v.drawn = false
	}
}
