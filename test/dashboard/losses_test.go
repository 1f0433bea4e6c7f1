package dashboard

import (
	"syscall"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/browser"
)

const isLive = `document.querySelector(".fresh #app[data-live]") && !document.querySelector("#alarm")`

// expectNoGreen waits for a banner, and looks at the colours in the same moment.
func (s *site) expectNoGreen(t *testing.T, banner string, phrases ...string) {
	t.Helper()
	s.page.Await(t, browser.Shows(banner, phrases...)+" && (window.green = "+browser.Green+".map(e => e.outerHTML))")
	if green := browser.Eval[[]string](t, s.page, "window.green"); len(green) > 0 {
		t.Errorf("under %q these are green: %.1000q", phrases, green)
	}
}

// expectLeader waits for a live page, with green on it, whose leader is not the one named.
func (s *site) expectLeader(t *testing.T, other string) (leader string) {
	t.Helper()
	s.page.Await(t, isLive+" && (window.leader = "+browser.Select(".controller")+
		`.find(e => e.querySelector(".raft").innerText.includes("Leader"))?.querySelector("h3").innerText) && window.leader !== "`+other+`" && `+
		browser.Green+".length > 0")
	return browser.Eval[string](t, s.page, "window.leader")
}

func (s *site) losses(t *testing.T) {
	s.page.Go(t, s.home)
	// A leader that freezes closes no connection, so only its silence tells. The others elect one meanwhile.
	frozen := s.expectLeader(t, "")
	browser.Eval[bool](t, s.page, `new MutationObserver(() => window.alarmed ||= Boolean(document.querySelector("#alarm")))
		.observe(document.body, {childList: true, subtree: true}), true`)
	s.hosts[frozen].ControlPlane.Signal(t, syscall.SIGSTOP)
	second := s.expectLeader(t, frozen)
	s.page.Expect(t, "#controller-"+frozen+" .raft", "Unreachable")
	if !browser.Eval[bool](t, s.page, "Boolean(window.alarmed)") {
		t.Error("the page never said that it had lost the stream")
	}

	s.hosts[frozen].ControlPlane.Kill()
	s.hosts[second].ControlPlane.Kill()
	s.expectNoGreen(t, "#alarm")
	s.expectNoGreen(t, "#alarm", "no quorum", "1 of 3 voters answer")
	s.page.Expect(t, "#verdict", "No quorum")
	s.page.Expect(t, tile("w1", "Unknown"))
	s.page.Expect(t, "#problems li", "controlplane-d recover")
	s.page.Review(t, "no-quorum")
	s.page.Click(t, tile("w1", "Unknown"))
	s.page.Expect(t, "#notice", "Nothing to show yet")
	s.hosts[frozen].StartControlPlane(t)
	s.page.Expect(t, "#heading", "w1", "Drain")

	s.page.Go(t, s.home)
	s.expectLeader(t, "")
	s.ctl.Signal(t, syscall.SIGSTOP)
	s.expectNoGreen(t, "#gone", "stopped updating")
	s.ctl.Signal(t, syscall.SIGCONT)
	s.expectLeader(t, "")
	s.ctl.Stop(t)
	s.expectNoGreen(t, "#gone", "stopped updating")
	s.page.Review(t, "stopped")
}
