// Package browser drives a headless Chromium for the tests of `ctl dashboard`. The browser can reach nothing but loopback.
package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/eyewall-k8s/eyewall/test/tools"
)

const (
	// patience is sized for two busy cores, and only a failing test spends it.
	patience  = 2 * time.Minute
	maxClicks = 10
	// Rebound is a name that resolves to loopback, as a stranger's may.
	Rebound = "rebound.test"
)

var shots = flag.String("shots", "", "a folder for screenshots of each view: light, dark and at a phone's width")

// Browser is one with a profile of its own.
type Browser struct{ ctx context.Context }

// Start runs a browser until the test ends.
func Start(t testing.TB) *Browser {
	t.Helper()
	program, err := tools.Chromium(t.Context())
	check(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+Rebound+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("font-render-hinting", "none"), chromedp.Flag("hide-scrollbars", true))
	if os.Geteuid() == 0 {
		// It does not start as root otherwise.
		options = append(options, chromedp.NoSandbox)
	}
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(free)
	ctx, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	check(t, chromedp.Do(ctx))
	return &Browser{ctx}
}

// Page is a window. Its methods take the test that should fail, so subtests can share it.
type Page struct {
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// Open returns a new window at a URL, 1280 pixels wide. It is closed when the test ends.
func (b *Browser) Open(t testing.TB, url string) *Page {
	t.Helper()
	ctx, stop := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true))
	p, console := &Page{ctx: ctx}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range console {
			// A page that is refused or a stream that is cut is what some tests are about.
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == chromedp.ConsoleError) {
				p.mu.Lock()
				p.complaints = append(p.complaints, message.String())
				p.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		stop()
		listening.Wait()
	})
	p.Resize(t, 1280, 800, 1)
	p.Go(t, url)
	return p
}

// Complaints returns what the console has had since the last call: exceptions, and whatever the content security policy blocked.
func (p *Page) Complaints() (all []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all, p.complaints = p.complaints, nil
	return all
}

func run[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p *Page) do(t testing.TB, action chromedp.Action[chromedp.Void]) {
	t.Helper()
	_, err := run(p, action)
	check(t, err)
}

// Go loads a URL, as if it had been typed.
func (p *Page) Go(t testing.TB, url string) {
	t.Helper()
	p.do(t, chromedp.Navigate(url))
}

// Resize sets the size of the view, and the pixels to each of its points.
func (p *Page) Resize(t testing.TB, width, height int64, scale float64) {
	t.Helper()
	p.do(t, chromedp.EmulateViewport(width, height, chromedp.EmulateScale(scale)))
}

// Prefer sets the system's colour scheme: light or dark.
func (p *Page) Prefer(t testing.TB, scheme string) {
	t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(t, err)
}

// Eval returns the value of an expression, or of its promise.
func Eval[T any](t testing.TB, p *Page, expression string) T {
	t.Helper()
	value, err := run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	check(t, err)
	return value
}

// URL returns the address in the bar.
func (p *Page) URL(t testing.TB) string {
	t.Helper()
	return Eval[string](t, p, "location.href")
}

// Await waits until an expression is true, across any number of pages.
func (p *Page) Await(t testing.TB, expression string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		// It fails while one page gives way to the next.
		holds, err := run(p, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := run(p, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
			t.Fatalf("waited %s for %s (%v); the page is %.5000s", patience, expression, err, text)
		}
	}
}

// Select is an expression for the elements that a selector finds and that are on show.
func Select(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%s)].filter(e => e.checkVisibility({visibilityProperty: true}))", quote(selector))
}

// Shows is an expression that is true while an element is on show that has all the phrases.
func Shows(selector string, phrases ...string) string {
	list := quote(append([]string{}, phrases...))
	return fmt.Sprintf("%s.some(e => %s.every(phrase => e.innerText.includes(phrase)))", Select(selector), list)
}

// Expect waits until an element is on show that has all the phrases.
func (p *Page) Expect(t testing.TB, selector string, phrases ...string) {
	t.Helper()
	p.Await(t, Shows(selector, phrases...))
}

// Count returns how many elements of a selector are on show.
func (p *Page) Count(t testing.TB, selector string) int {
	t.Helper()
	return Eval[int](t, p, Select(selector)+".length")
}

// Click presses the mouse on an element, once it is on show. If the page has moved under it, it stops that click and tries again.
func (p *Page) Click(t testing.TB, selector string) {
	t.Helper()
	for missed, tries := true, 0; missed; tries++ {
		if tries == maxClicks {
			t.Fatalf("%s cannot be hit", selector)
		}
		p.Await(t, `document.readyState === "complete" && (e => {
			e.scrollIntoView({block: "center"});
			const box = e.getBoundingClientRect();
			window.aim = [box.x + box.width / 2, box.y + box.height / 2];
			window.missed = true;
			window.onclick = event => !(window.missed = !event.target.closest(`+quote(selector)+`));
			return true;
		})(`+Select(selector)+"[0])")
		at := Eval[[2]float64](t, p, "window.aim")
		p.do(t, chromedp.MouseClickXY(at[0], at[1]))
		// This fails, or is false, if the click has led to another page.
		missed, _ = run(p, chromedp.Evaluate[bool]("window.onclick = null, window.missed === true"))
	}
}

// Type presses keys. Package kb of chromedp names those that are no letters.
func (p *Page) Type(t testing.TB, keys string) {
	t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 {
			// The character goes with its key, as from a keyboard, so that a page can keep it from being typed.
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			check(t, err)
		}
	}
}

// Shoot saves the whole page as a PNG file, if -shots asks for that.
func (p *Page) Shoot(t testing.TB, name string) {
	t.Helper()
	if *shots == "" {
		return
	}
	Eval[bool](t, p, "scrollTo(0, 0), true")
	image, err := run(p, chromedp.FullScreenshot(100))
	check(t, err)
	check(t, os.MkdirAll(*shots, 0o755))
	check(t, os.WriteFile(filepath.Join(*shots, name+".png"), image, 0o644))
}

func quote(value any) string {
	text, _ := json.Marshal(value) // It is given only strings.
	return string(text)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
