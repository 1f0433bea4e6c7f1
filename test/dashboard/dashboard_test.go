package dashboard

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// The steps share a cluster and a window, and each leaves the cluster converged but the last.
func TestTheDashboard(t *testing.T) {
	s := newSite(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the overview works with no Kubernetes", s.overview},
		{"a good change is followed, paused and resumed", s.goodChange},
		{"a bad change is followed back", s.badChange},
		{"a change is aborted", s.abort},
		{"the history compares and rolls back", s.history},
		{"a drain and a reboot are begun", s.maintenance},
		{"keys and certificates are on a time line", s.secrets},
		{"hosts are found with the keyboard alone", s.keyboard},
		{"what a node or a user wrote stays text, and no secret is shown", s.hostileText},
		{"another site can neither read nor act", s.otherSites},
		{"a viewer is offered nothing, and every context is listed", s.viewer},
		{"the leader, the quorum and ctl itself are lost", s.losses},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *site) overview(t *testing.T) {
	if strings.Contains(s.home, "key") {
		t.Errorf("the key is still in %s", s.home)
	}
	s.page.Expect(t, "#verdict", "Kubernetes does not answer")
	s.page.Expect(t, "#problems li", "kube-apiserver on c1", "ctl logs c1 kube-apiserver --config "+s.Credentials)
	s.page.Expect(t, "#controller-"+s.Status(t).GetLeader()+" .raft", "Leader")
	s.page.Await(t, browser.Select(".etcd .good")+`.map(e => e.innerText).sort().join() === "Follower,Follower,Leader"`)
	s.page.Expect(t, "#controller-c2 .quota", "of 2.0 GiB, 0%")
	s.page.Expect(t, "#pool-controller", "3 hosts", "c1", "c2", "c3")
	s.page.Expect(t, "#pool-default", "2 hosts", "w1", "w3")
	s.page.Review(t, "overview")

	s.hosts["w2"].Nodelet.Stop(t)
	s.page.Expect(t, "#pool-gpu "+tile("w2", "Absent"))
	s.page.Expect(t, "#problems li", "nodelet on w2", "not connected", "ctl node describe w2")
	s.hosts["w2"].StartNodelet(t)
	s.page.Click(t, tile("w2", "Not ready"))
	s.page.Expect(t, "#versions", "accelerator=large", "gpu=only:NoSchedule")
	s.page.Expect(t, "#certificates", "kubelet-server.pem", "Stored")
	s.page.Click(t, `#logs a[href^="?log=nodelet"]`)
	s.page.Expect(t, "#lines", "level=INFO")
	s.page.Review(t, "node")

	s.page.Go(t, s.home+"/addons")
	s.page.Expect(t, "#no-api")
	s.page.Expect(t, "#addon-coredns", "Enabled")
	s.page.Review(t, "addons")
	for path, says := range map[string]string{
		"/nodes/w9": "w9", "/operations/99": "no operation 99", "/operations/latest": "number", "/plans/ABC": "is gone", "/nothing": "no page",
		"x": "no such context",
	} {
		s.page.Go(t, s.home+path)
		s.page.Expect(t, "#notice", "Not found", says)
	}
	s.page.Review(t, "not-found")
}

func (s *site) goodChange(t *testing.T) {
	s.page.Go(t, s.home)
	browser.Eval[bool](t, s.page, "window.samePage = true")
	s.puppet.stall()
	s.change(t, "kubelet.config.maxPods=41")
	s.page.Expect(t, "#operation-2", "Running", "kubelet.config.maxPods", "nodelet on w3")
	s.page.Expect(t, tile("w3", "Applying"))
	s.page.Await(t, "window.samePage")

	s.page.Click(t, "#operation-2")
	s.page.Expect(t, "#phases [aria-current]", "Hosts", "Running")
	s.page.Expect(t, "#progress", "4 of 6 done, 2 changing")
	s.page.Expect(t, tile("c3", "Done"))
	s.page.Expect(t, tile("w3", "Changing"))
	s.page.Expect(t, "#awaited", "w3", "Downloading the kubelet")
	s.page.Expect(t, "#diff", "kubelet.config.maxPods", "40", "41")
	s.page.Review(t, "operation")

	s.page.Click(t, "#pause")
	s.page.Expect(t, "#plan", "no further host changes", "changing: w2, w3", "ctl operation pause 2")
	s.page.Review(t, "plan")
	if state := s.Status(t).GetOperations()[0].GetState(); state != pb.OperationState_OPERATION_STATE_RUNNING {
		t.Fatalf("the plan alone made it %s", state)
	}
	s.page.Click(t, "#confirm")
	s.page.Expect(t, "#state", "Paused")
	s.puppet.say(nil)
	s.page.Expect(t, "#waiting", "ctl operation resume")
	s.confirm(t, "#resume", "goes on with the next hosts")
	s.page.Expect(t, "#state", "Succeeded")
	s.page.Await(t, browser.Select("#phases li")+`.every(e => e.innerText.includes("Done")) && !document.querySelector("#actions")`)
	loopback.AwaitText(t, s.hosts["w2"].Path(bundle.KubeletConfig), "maxPods: 41")
}

func (s *site) badChange(t *testing.T) {
	before := s.puppet.stall()
	s.page.Go(t, s.home+s.change(t, "kubelet.config.maxPods=42", "apiServer.extraArgs=[--oidc-client-secret=a-flag-worth-stealing]",
		"scheduler.extraArgs=['--note="+hostile+"']", "scheduler.extraEnv.TOKEN="+undone))
	s.page.Expect(t, tile("w3", "Changing"))
	// The kubelet fails, and goes on failing until the test has seen the revert.
	s.puppet.say(func(r *pb.Report) {
		r.Components = []*pb.ComponentStatus{{
			Name: bundle.Kubelet, Message: "exited with status 1", Log: []string{"its first words", "cannot use " + variable, hostile},
		}}
		if r.GetAppliedHash() != before {
			r.FailedHash = r.GetAppliedHash()
		}
	})
	s.page.Expect(t, "#state", "Reverting")
	s.page.Expect(t, "#failure", "kubelet on w3: exited with status 1", "its first words", hostile)
	s.page.Expect(t, tile("w3", "Going back"))
	s.page.Expect(t, tile("c1", "As before"))
	s.page.Expect(t, tile("w1", "Still changed"))
	s.page.Expect(t, "#progress", "3 of 6 as before, 1 going back")
	if s.page.Count(t, "#actions") > 0 {
		t.Error("a revert is offered controls")
	}
	s.page.Review(t, "reverting")
	s.puppet.say(nil)
	s.page.Expect(t, "#state", "Reverted")
	s.page.Expect(t, "#failure", "its first words", "It was undone")
	s.page.Review(t, "reverted")
}

func (s *site) abort(t *testing.T) {
	s.puppet.stall()
	s.page.Go(t, s.home+s.change(t, "kubelet.config.maxPods=43"))
	s.page.Expect(t, tile("w3", "Changing"))
	s.confirm(t, "#abort", "restarts what it has changed", "revision 4 is undone")
	s.page.Expect(t, "#state", "Reverted")
	s.page.Expect(t, "#failure", "aborted by admin")
	s.puppet.say(nil)
	s.page.Click(t, `.tabs a[href$="/operations"]`)
	s.page.Expect(t, "#operation-4", "Reverted", "aborted by")
	s.page.Review(t, "operations")
}

func (s *site) history(t *testing.T) {
	s.page.Go(t, s.home+"/history")
	s.page.Expect(t, "#revision-2", "current", "Succeeded", "by admin")
	s.page.Expect(t, "#revision-3", "Reverted", "exited with status 1")
	s.page.Click(t, "#revision-3 a")
	s.page.Expect(t, "#diff", "apiServer.extraArgs", "--oidc-client-secret=", hostile)
	browser.Eval[bool](t, s.page, `document.querySelector("#from").focus(), true`)
	s.page.Type(t, kb.ArrowDown)
	s.page.Await(t, `location.search === "?from=1&to=3" && `+browser.Shows("#diff del", "40")+" && "+browser.Shows("#diff ins", "42"))
	s.page.Review(t, "history")
	if n := s.page.Count(t, `button[value="rollback"]`); n != 1 {
		t.Errorf("%d revisions can be rolled back to, and only the first ever worked", n)
	}

	// A plan is of one moment.
	s.page.Click(t, "#revision-1 button")
	s.page.Expect(t, "#plan", "kubelet.config.maxPods", "restart kubelet", "ctl rollback 1")
	s.page.Review(t, "rollback")
	s.Ctl("config", "set", "kubelet.config.maxPods=44", "--yes").OK(t)
	s.page.Click(t, "#confirm")
	s.page.Expect(t, "#refusal", "is at revision 5, not 2")

	s.page.Click(t, "#decide a")
	s.confirm(t, "#revision-1 button", "44", "40")
	s.page.Expect(t, "#state", "Succeeded")
	loopback.AwaitText(t, s.hosts["w1"].Path(bundle.KubeletConfig), "maxPods: 40")
	s.page.Go(t, s.home+"/history/audit")
	s.page.Expect(t, "#entries tr", "admin", "pause operation 2")
	s.page.Review(t, "audit")
	s.page.Type(t, "/rollback")
	s.page.Await(t, browser.Select("#entries tbody tr")+`.every(e => e.innerText.includes("rollback"))`)
	s.page.Expect(t, "#entries", "as revision 6")
}

func (s *site) maintenance(t *testing.T) {
	s.page.Go(t, s.home+"/nodes/w3")
	s.page.Click(t, "#reboot")
	s.page.Expect(t, "#refusal", "too old to reboot")
	if s.page.Count(t, "#confirm") > 0 {
		t.Error("a plan that was refused can be confirmed")
	}
	// Neither can get far with no Kubernetes.
	for action, says := range map[string]string{"drain": "stays cordoned", "reboot": "/bin/true"} {
		s.page.Go(t, s.home+"/nodes/w1")
		s.confirm(t, "#"+action, says, "ctl node "+action+" w1")
		s.page.Expect(t, "#waiting", "an answer from Kubernetes about w1")
		s.page.Expect(t, tile("w1", "Changing"))
		s.Ctl("operation", "list").OK(t).Prints(t, action+" w1")
		s.confirm(t, "#abort", "takes no further host")
		s.page.Expect(t, "#state", "Reverted")
	}
}

func (s *site) secrets(t *testing.T) {
	s.page.Go(t, s.home+"/secrets")
	for _, key := range []string{"kubernetes CA", "etcd CA", "aggregation CA", "eyewall CA"} {
		s.page.Expect(t, "#keys tr", key, "generation 1", "In use", "in 9 years")
	}
	s.page.Expect(t, "#keys tr", "service-account key", "when you ask", "never")
	s.page.Expect(t, "#certificates tr", "etcd/peer.pem", "c2", "Served", "months")
	s.Ctl("rotate", "sealing-key", "--yes").OK(t)
	s.page.Expect(t, "#keys tr", "sealing key", "generation 2", "In use")
	s.page.Review(t, "secrets")
	s.page.Type(t, "/w2")
	s.page.Await(t, browser.Select("#certificates tbody tr")+`.every(e => e.innerText.includes("w2"))`)
	s.page.Expect(t, "#certificates tr", "kubelet-server.pem", "w2")
	s.page.Type(t, "x")
	s.page.Expect(t, "#certificates", "No certificate matches")
}

func (s *site) keyboard(t *testing.T) {
	s.page.Go(t, s.home)
	s.page.Type(t, "/w")
	s.page.Await(t, `location.search === "?q=w" && `+browser.Select(".tiles a")+".length === 3")
	// A problem appears above the field, which must keep the focus and its text.
	s.puppet.say(func(r *pb.Report) { r.Components[0].Healthy, r.Components[0].Message = false, "is stuck" })
	s.page.Expect(t, tile("w3", "Unhealthy"))
	s.page.Await(t, `document.activeElement.name === "q" && document.activeElement.value === "w"`)
	s.page.Type(t, kb.Tab+kb.Tab+kb.ArrowRight+kb.ArrowRight)
	s.page.Await(t, `location.search === "?q=w&state=unhealthy" && `+browser.Select(".tiles a")+".length === 1")
	s.page.Go(t, s.page.URL(t))
	if n := s.page.Count(t, ".tiles a"); n != 1 {
		t.Errorf("the filter's URL shows %d hosts", n)
	}
	s.puppet.say(nil)
	s.page.Expect(t, "#tiles", "No host matches")

	s.page.Go(t, s.home+"?pool=default")
	s.page.Type(t, "/"+kb.Tab+kb.Tab+kb.Tab+kb.ArrowRight+kb.Enter)
	s.page.Expect(t, "h1", "w3")
	const dark = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`
	s.page.Click(t, "#theme")
	s.page.Go(t, s.home)
	s.page.Await(t, dark)
	browser.Eval[bool](t, s.page, "localStorage.clear(), true")
}
