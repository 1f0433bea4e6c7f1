package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/eyewall-k8s/eyewall/test/lab"
)

// A transcript runs commands on hosts and shows them as a person would type them.
// After the first failure, which cancels its context with the cause, it does nothing.
type transcript struct {
	ctx  context.Context
	fail context.CancelCauseFunc
	// token is the join token, once there is one. It is shown as $TOKEN.
	token string
}

func (t *transcript) ok() bool { return t.ctx.Err() == nil }

func (t *transcript) check(err error) {
	if err != nil {
		t.fail(err)
	}
}

func (t *transcript) heading(text string) {
	if t.ok() {
		fmt.Printf("\n# %s\n", text)
	}
}

func (t *transcript) show(h *lab.Host, line string) {
	if t.ok() {
		fmt.Printf("%s$ %s\n", h.Name, line)
	}
}

// words splits a command line, which has no quoting, and fills in the token.
func (t *transcript) words(line string) (name string, args []string) {
	words := strings.Fields(strings.ReplaceAll(line, "$TOKEN", t.token))
	return words[0], words[1:]
}

// run shows a command and its output.
func (t *transcript) run(h *lab.Host, line string) {
	if !t.ok() {
		return
	}
	t.show(h, line)
	name, args := t.words(line)
	cmd := h.Command(t.ctx, name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.fail(fmt.Errorf("%s on %s: %w", line, h.Name, err))
	}
}

// capture returns a command's output and shows none of it. format says how a shell would keep it.
func (t *transcript) capture(h *lab.Host, format, line string) string {
	if !t.ok() {
		return ""
	}
	t.show(h, fmt.Sprintf(format, line))
	name, args := t.words(line)
	output, err := h.Run(t.ctx, name, args...)
	t.check(err)
	return output
}

// start starts a daemon, whose end is a failure.
func (t *transcript) start(h *lab.Host, line string) {
	if !t.ok() {
		return
	}
	name, args := t.words(line)
	t.show(h, fmt.Sprintf("%s >>/var/log/%s.log 2>&1 &", line, name))
	daemon, err := h.Start(name, name, args...)
	if err != nil {
		t.fail(err)
		return
	}
	go func() {
		select {
		case <-daemon.Done():
			t.check(daemon.Wait())
			t.fail(fmt.Errorf("%s on %s ended", name, h.Name))
		case <-t.ctx.Done():
		}
	}()
}

func (t *transcript) write(h *lab.Host, path, text string) {
	if t.ok() {
		t.check(os.WriteFile(h.Path(path), []byte(text), 0o600))
	}
}
