package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func (s *site) hostileText(t *testing.T) {
	// A label like this never gets as far as a node, so the node says the same in every field that it has.
	s.Ctl("config", "set", "--yes", "nodePools=[{name: gpu, labels: {note: '"+hostile+"'}}]").Fails(t, "label")
	credentials, err := identity.ReadCredentials(s.Credentials)
	check(t, err)
	token := s.Kubeconfig(t, "kubelet").BearerToken
	log := append(strings.Split(credentials.Key, "\n"), "the token is "+token, hostile)
	s.puppet.say(func(r *pb.Report) {
		r.NodeletVersion, r.Boot = hostile, &pb.BootStatus{Wanted: hostile}
		r.Host = &pb.HostFacts{Os: hostile, Kernel: hostile, Kubelet: hostile, Disks: []*pb.Space{{Path: hostile, TotalBytes: 9}}}
		r.Components = []*pb.ComponentStatus{{Name: "; reboot " + hostile, Message: "run `ctl node remove c1` " + hostile, Log: log}}
		r.Repairs = []*pb.Repair{{Object: "Node w3", Detail: "lost the label " + hostile + "; set again", Time: timestamppb.Now()}}
		r.Certificates = []*pb.CertificateStatus{{Component: hostile, Path: strings.ReplaceAll(hostile, "/", ""), Issuer: hostile, State: 99}}
	})
	s.page.Go(t, s.home)
	s.page.Expect(t, "#problems li", hostile, "ctl node describe w3")
	s.page.Await(t, browser.Select(".command code")+`.every(e => !/reboot|remove/.test(e.innerText))`)
	s.page.Review(t, "hostile")
	s.page.Go(t, s.home+"/nodes/w1")
	s.page.Expect(t, "#versions", hostile)
	s.page.Go(t, s.home+"/nodes/w3?log=kubelet")
	s.page.Expect(t, "#repairs", "lost the label "+hostile)
	s.page.Expect(t, "#lines", hostile, "logging in with (hidden", "TOKEN=(hidden", "reads \ufffdbackwards")
	s.page.Review(t, "hostile-node")

	secrets := []string{password, variable, undone, "a-flag-worth-stealing", token, strings.Split(credentials.Key, "\n")[1], "PRIVATE KEY"}
	escaped := url.QueryEscape(hostile)
	for _, view := range append(views(), "?q="+escaped+"&pool="+escaped+"&state="+escaped, "/nodes/"+url.PathEscape(hostile),
		"/nodes/w3?log="+escaped, "/secrets?q="+escaped, "/history/audit?q="+escaped+"&kind="+escaped) {
		s.page.Go(t, s.home+view)
		// The first message of the stream passes through the script, so that is tried too.
		html := browser.Eval[string](t, s.page, `new Promise(done => {
			const own = new EventSource(location.href);
			own.onmessage = ({data}) => {
				if (/^null|Reading…|Loading/.test(data)) return;
				own.close();
				stream.onmessage({data});
				done(data + document.documentElement.outerHTML);
			};
		})`)
		for _, secret := range secrets {
			if strings.Contains(html, secret) {
				t.Errorf("%q shows the secret %.6s...", view, secret)
			}
		}
		if browser.Eval[bool](t, s.page, `Boolean(window.planted || document.querySelector(".planted"))`) {
			t.Errorf("%q made markup of text", view)
		}
		if complaints := s.page.Complaints(); len(complaints) > 0 {
			t.Errorf("%q: %q", view, complaints)
		}
	}

	// Should escaping ever fail, the policy stands behind it.
	ran := browser.Eval[bool](t, s.page, `(() => {
		try { document.body.appendChild(document.createElement("script")).append("window.planted = 1"); } catch {}
		try { document.body.innerHTML += "<b class=planted></b>"; } catch {}
		return Boolean(window.planted || document.querySelector(".planted"));
	})()`)
	if ran {
		t.Error("the content security policy lets a script or markup be added")
	}
	s.page.Go(t, s.home)
	s.puppet.say(nil)
	s.page.Expect(t, tile("w3", "Not ready"))
	s.page.Complaints()
}

// The other site is on the same host, which is as near as one gets: browsers count that as the same site, and share cookies with it.
func (s *site) otherSites(t *testing.T) {
	s.page.Go(t, s.home+"/nodes/w2")
	s.page.Click(t, "#drain")
	s.page.Expect(t, "#confirm")
	plan, operations := s.page.URL(t), s.Ctl("operation", "list", "-o", "json").OK(t).Stdout

	var mu sync.Mutex
	var cookies []*http.Cookie
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		cookies = append(cookies, r.Cookies()...)
		fmt.Fprintf(w, `<!doctype html><form method="post" action=%q><button>Win a prize</button></form>`, plan)
	}))
	defer other.Close()
	page := s.browser.Open(t, other.URL)
	got := browser.Eval[[]string](t, page, fmt.Sprintf(`Promise.all([
		fetch(%[1]q, {credentials: "include"}).then(() => "a page", () => ""),
		fetch(%[2]q, {method: "POST", mode: "no-cors", credentials: "include"}).then(() => "", () => ""),
		new Promise(done => Object.assign(new EventSource(%[1]q, {withCredentials: true}), {
			onmessage: () => done("a stream"), onerror: () => done(""),
		})),
	])`, s.home, plan))
	if got = slices.DeleteFunc(got, func(what string) bool { return what == "" }); len(got) > 0 {
		t.Errorf("the other site read %q", got)
	}
	page.Click(t, "button")
	page.Expect(t, "body", "does not answer other sites")
	page.Go(t, strings.Replace(s.home, "127.0.0.1", browser.Rebound, 1))
	page.Expect(t, "body", "only at a loopback address")
	if now := s.Ctl("operation", "list", "-o", "json").OK(t).Stdout; now != operations {
		t.Errorf("the other site has acted: %s", now)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(cookies) > 0 {
		t.Errorf("the other site was sent the cookie %s", cookies[0].Name)
	}
}

func (s *site) viewer(t *testing.T) {
	env := []string{"HOME=" + t.TempDir(), "EYEWALL_CONFIG="}
	credentials := s.Ctl("access", "create", "vera", "--role", "viewer").OK(t).Stdout
	add := func(args ...string) {
		s.Run(loopback.Command{Program: "ctl", Args: append([]string{"context", "add"}, args...), Env: env, Stdin: credentials}).OK(t)
	}
	s.Run(loopback.Command{Program: "ctl", Args: []string{"dashboard", "--no-open", "--context", "prod"}, Env: env}).Fails(t, "prod")
	add("prod", "-")
	// This one is opened as a desktop would.
	desktop := t.TempDir()
	check(t, os.WriteFile(filepath.Join(desktop, "xdg-open"), []byte("#!/bin/sh\necho \"$1\" > \"$0.url\"\n"), 0o755))
	s.Start(t, "dashboard-viewer", loopback.Command{Program: "ctl", Args: []string{"dashboard"}, Env: append(env, "PATH="+desktop)})
	loopback.AwaitText(t, filepath.Join(desktop, "xdg-open.url"), "\n")
	page := s.browser.Open(t, strings.TrimSpace(expect.File(t, filepath.Join(desktop, "xdg-open.url"))))
	home := page.URL(t)
	page.Expect(t, "#holder", "vera (viewer)")
	page.Expect(t, "#problems li", "ctl node describe c1 --context prod")

	s.puppet.stall()
	running := s.change(t, "kubelet.config.maxPods=45")
	for _, view := range append(views(), running) {
		page.Go(t, home+view)
		page.Await(t, `document.querySelector("#app[data-live]") && !document.querySelector("#notice")`)
		if page.Count(t, `form[method="post"], #lines`) > 0 {
			t.Errorf("%q offers an action or a log", view)
		}
		if strings.Contains(browser.Eval[string](t, page, "document.body.innerHTML"), variable) {
			t.Errorf("%q shows a secret", view)
		}
	}
	page.Expect(t, tile("w3", "Changing"))
	answer := browser.Eval[string](t, page, fmt.Sprintf(`fetch(%q, {method: "POST", body: new URLSearchParams("action=drain&node=w1")})
		.then(async r => r.status + await r.text())`, home+"/plans"))
	if !strings.HasPrefix(answer, "403") || !strings.Contains(answer, "needs the role operator") {
		t.Errorf("a viewer's form got %.2000s", answer)
	}

	page.Click(t, "a.brand")
	page.Expect(t, "#cluster-prod", "Kubernetes does not answer", "Running", "kubelet.config.maxPods", "v1.", "never")
	add("staging", "-", "--server", s.Address(201)+":7443")
	page.Expect(t, "#cluster-staging", "Unreachable", "no controller answers")
	page.Review(t, "clusters")
	s.puppet.say(nil)
	page.Expect(t, "#cluster-prod", "none")

	s.Ctl("access", "revoke", "vera").OK(t)
	page.Expect(t, "#cluster-prod", "Error", "revoked")
	// The two dashboards share a browser, and neither has displaced the other.
	s.page.Go(t, s.home)
	s.page.Expect(t, "#holder", "admin")
}
