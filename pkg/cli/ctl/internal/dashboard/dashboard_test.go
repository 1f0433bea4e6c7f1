package dashboard

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/controlplane"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// controller is not 127.0.0.1, where any outgoing connection could take the port before Run does.
const controller = "127.0.74.44"

// site is a dashboard over one controlplane-d, both in this process, so that the race detector sees them. With no nodelet, its
// first operation never ends.
type site struct {
	*Server
	admin *client.Client
	// browser has the cookie, and home is where the key led.
	browser      *http.Client
	origin, home string
}

func start(t *testing.T) *site {
	t.Parallel()
	dir, free := t.TempDir(), testca.Must(net.Listen("tcp", controller+":0"))
	founder := controlplane.Host{DataDir: dir, Name: "c1", Addresses: []string{controller}, Port: free.Addr().(*net.TCPAddr).AddrPort().Port()}
	err := controlplane.Init(founder, tc.Config(""), nil)
	free.Close()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, layout.AdminFile)
	clusters := []Cluster{{Name: "prod", Path: path}, {Name: "damaged", Path: filepath.Join(dir, "damaged.yaml")}}
	if err := os.WriteFile(clusters[1].Path, []byte("key: [a-secret-in-a-damaged-file"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := &site{admin: testca.Must(client.Open(path)), browser: &http.Client{Jar: testca.Must(cookiejar.New(nil))}}
	s.Server = testca.Must(Listen(t.Context(), "127.0.0.1:0", Options{Home: "prod", Clusters: func() []Cluster { return clusters }}))
	var running sync.WaitGroup
	for _, run := range []func(context.Context) error{s.Serve, func(ctx context.Context) error {
		return controlplane.Run(ctx, controlplane.RunOptions{DataDir: dir, Log: slog.New(slog.DiscardHandler)})
	}} {
		running.Go(func() {
			if err := run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() {
		running.Wait()
		s.admin.Close()
	})
	s.origin, s.home = "http://"+s.listener.Addr().String(), request(t, s.browser, http.MethodGet, s.URL(), "").url
	s.await(t, s.home, nil, "data-live")
	return s
}

type answer struct {
	code      int
	url, body string
	header    http.Header
}

// request makes one request. headers are names and values in turn.
func request(t *testing.T, browser *http.Client, method, address, form string, headers ...string) answer {
	t.Helper()
	r := testca.Must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form)))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	response, err := browser.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Request.URL.String(), string(testca.Must(io.ReadAll(response.Body))), response.Header}
}

func (s *site) post(t *testing.T, address, form string) answer {
	t.Helper()
	return request(t, s.browser, http.MethodPost, address, form, "Origin", s.origin)
}

// await follows a page's stream until it has all the phrases, and returns that message. It calls opened, if any, after the first.
func (s *site) await(t *testing.T, address string, opened func(), phrases ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r := testca.Must(http.NewRequestWithContext(ctx, http.MethodGet, address, nil))
	r.Header.Set("Accept", "text/event-stream")
	response, err := s.browser.Do(r)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadString('\n')
		switch {
		case opened != nil && (err != nil || strings.HasPrefix(line, "data:")):
			opened()
			opened = nil
		case err != nil:
			t.Errorf("%s never had %q: %v", address, phrases, err)
			return ""
		case !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(line, phrase) }):
			return line
		}
	}
}

func TestOnlyTheFirstBrowserAndItsOwnPagesGetIn(t *testing.T) {
	s := start(t)
	port := s.listener.Addr().String()[len("127.0.0.1"):]
	stranger := &http.Client{Jar: testca.Must(cookiejar.New(nil))}
	const get, post = http.MethodGet, http.MethodPost
	for _, c := range []struct {
		name            string
		browser         *http.Client
		method, address string
		headers         []string
		says            string
	}{
		{"the cookie", s.browser, get, s.home, nil, ""},
		{"the same link again", s.browser, get, s.URL(), nil, ""},
		{"a port that ssh forwards", s.browser, get, s.home, []string{"Host", "localhost:1", "Cookie", cookieName + "=" + s.guard.session}, ""},
		{"its own form", s.browser, post, s.home + "/plans", []string{"Origin", s.origin, "Sec-Fetch-Site", "same-origin"}, ""},
		{"no cookie", stranger, get, s.home, nil, "has no key"},
		{"no cookie, at the root", stranger, get, s.origin, nil, "has no key"},
		{"no cookie, for a stream", stranger, get, s.home, []string{"Accept", "text/event-stream"}, "has no key"},
		{"no cookie, for a form", stranger, post, s.home + "/plans", []string{"Origin", s.origin}, "has no key"},
		{"no cookie, past the static files", stranger, get, s.origin + "/static/../templates/frame.html", nil, "has no key"},
		{"no cookie, in the guise of a static file", stranger, get, s.origin + "/static%2F..%2Ftemplates/frame.html", nil, "has no key"},
		{"the launcher's key again", stranger, get, s.LaunchURL(), nil, "has been used"},
		{"the key as a cookie", stranger, get, s.home, []string{"Cookie", cookieName + "=" + s.guard.key}, "has no key"},
		{"a wrong key", stranger, get, s.home + "?key=AAAA", nil, "has no key"},
		{"the key again", stranger, get, s.URL(), nil, "has been used"},
		{"a stranger's name", s.browser, get, s.home, []string{"Host", "evil.example" + port}, "only at a loopback"},
		{"a name that begins well", s.browser, get, s.home, []string{"Host", "127.0.0.1.evil.example" + port}, "only at a loopback"},
		{"another origin", s.browser, get, s.home, []string{"Origin", "http://127.0.0.1:1"}, "other sites"},
		{"a link on another port", s.browser, get, s.home, []string{"Sec-Fetch-Site", "same-site"}, "other sites"},
		{"a form with no origin", s.browser, post, s.home + "/plans", nil, "other sites"},
		{"a form in a sandbox", s.browser, post, s.home + "/plans", []string{"Origin", "null"}, "other sites"},
	} {
		got := request(t, c.browser, c.method, c.address, "action=pause&operation=1", c.headers...)
		if want := map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[c.says == ""]; got.code != want {
			t.Errorf("%s: got %d, want %d", c.name, got.code, want)
		}
		if !strings.Contains(got.body, c.says) || c.says != "" && strings.Contains(got.body, s.base) {
			t.Errorf("%s: got %s", c.name, got.body)
		}
		if !strings.HasPrefix(got.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: the policy is %q", c.name, got.header.Get("Content-Security-Policy"))
		}
	}
}

func TestAStaticPathTellsAStrangerNothing(t *testing.T) {
	s := start(t)
	for path, code := range map[string]int{"/static/style.css": http.StatusOK, "/static%2Fx": http.StatusNotFound} {
		if got := request(t, &http.Client{}, http.MethodGet, s.origin+path, ""); got.code != code || strings.Contains(got.body, s.base) {
			t.Errorf("%s: got %d %.500s", path, got.code, got.body)
		}
	}
}

func TestAContextThatIsReplacedShowsItsNewCredentials(t *testing.T) {
	s := start(t)
	planned := s.post(t, s.home+"/plans", "action=pause&operation=1")
	credentials, _, err := s.admin.NewCredentials(t.Context(), &pb.CreateAccessRequest{Name: "olga", Role: pb.AccessRole_ACCESS_ROLE_OPERATOR})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(s.clusters()[1].Path, credentials.Marshal(), 0o600); err != nil {
		t.Fatal(err)
	}
	s.await(t, s.home, nil, "data-live", "olga (operator)")
	if got := s.post(t, planned.url, ""); !strings.Contains(got.body, "credentials have changed") {
		t.Errorf("got %s", got.body)
	}
}

func TestAPlanThatNoLongerHoldsIsShownAgain(t *testing.T) {
	s := start(t)
	planned := s.post(t, s.home+"/plans", "action=drain&node=c1")
	s.plans.mu.Lock()
	s.plans.kept[0].basis = "that of another moment"
	s.plans.mu.Unlock()
	if got := s.post(t, planned.url, ""); !strings.Contains(got.body, "This is the plan now") ||
		len(testca.Must(s.admin.Operations(t.Context()))) != 1 {
		t.Fatalf("got %s", got.body)
	}
	if got := s.post(t, planned.url, ""); got.url != s.home+"/operations/2" {
		t.Errorf("got %s", got.body)
	}
}

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	taken := testca.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for address, says := range map[string]string{
		":0": "ssh -L", "0.0.0.0:0": "ssh -L", "[::]:0": "ssh -L", "192.0.2.1:80": "ssh -L", "example.com:80": "ssh -L",
		"8440": "HOST:PORT", taken.Addr().String(): "another port",
	} {
		if _, err := Listen(t.Context(), address, Options{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", address, err, says)
		}
	}
}

func TestOnlyAPlanActsAndOnlyOnce(t *testing.T) {
	s := start(t)
	pauses := func() (n int) {
		for _, entry := range testca.Must(s.admin.Audit(t.Context())) {
			if entry.GetAction() == "pause operation 1" {
				n++
			}
		}
		return n
	}
	planned, forgotten := s.post(t, s.home+"/plans", "action=pause&operation=1"), s.post(t, s.home+"/plans", "action=pause&operation=1")
	s.plans.mu.Lock()
	s.plans.kept[1].made = time.Now().Add(-planLife)
	s.plans.mu.Unlock()
	for _, address := range []string{s.home + "/plans/GUESSED", forgotten.url, s.home + "/plans"} {
		if got := s.post(t, address, "action=remove&node=c1"); got.code != http.StatusNotFound {
			t.Errorf("%s: got %d", address, got.code)
		}
	}
	if s.post(t, strings.Replace(planned.url, "/prod/", "/damaged/", 1), ""); pauses() != 0 {
		t.Fatal("something has acted but a plan's confirmation")
	}
	var clicks sync.WaitGroup
	for range 2 {
		clicks.Go(func() {
			if got := s.post(t, planned.url, ""); got.url != s.home+"/operations/1" {
				t.Errorf("a click led to %s", got.body)
			}
		})
	}
	if clicks.Wait(); pauses() != 1 || !strings.Contains(request(t, s.browser, http.MethodGet, planned.url, "").body, "This was done") {
		t.Fatalf("there are %d pauses, or the plan does not say that it was carried out", pauses())
	}
	if got := s.post(t, s.home+"/plans", "action=pause&operation=1"); !strings.Contains(got.body, "nothing to pause") {
		t.Errorf("got %s", got.body)
	}
}

func TestARollbacksPlanShowsNothingFromInsideAFile(t *testing.T) {
	s := start(t)
	for _, word := range []string{"first", "second"} {
		// Each is too short to be blanked wherever it appears.
		testca.Must(s.admin.ApplyChange(t.Context(), &pb.ApplyChangeRequest{Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{
			Assignments: []string{`apiServer.extraFiles=[{name: users, content: "a: b\nc: ` + word[:3] + `!"}]`},
		}}}}))
	}
	history := answer{body: s.await(t, s.home+"/history", nil, `class=\"field`)}
	for _, got := range []answer{s.post(t, s.home+"/plans", "action=rollback&revision=2"), history} {
		if !strings.Contains(got.body, "apiServer.extraFiles") || strings.Contains(got.body, "fir!") || strings.Contains(got.body, "sec!") {
			t.Errorf("got %s", got.body)
		}
	}
}

func TestEveryOpenPageFollowsAChange(t *testing.T) {
	s := start(t)
	var pages sync.WaitGroup
	for address, phrase := range map[string]string{
		s.home: "Operation 2", s.home + "/operations": "maxPods", s.home + "/operations/2": "maxPods", s.home + "/history": "Revision 2",
		s.home + "/history/audit": "as revision 2", s.home + "/nodes/c1": `count\">2<`, s.home + "/secrets": `count\">2<`,
		s.home + "/addons": `count\">2<`, s.origin + s.base + "/": "maxPods",
	} {
		opened := make(chan struct{})
		pages.Go(func() { s.await(t, address, func() { close(opened) }, phrase) })
		<-opened
	}
	testca.Must(s.admin.ApplyChange(t.Context(), &pb.ApplyChangeRequest{Change: &pb.Change{Kind: &pb.Change_Set{Set: &pb.Assignments{
		Assignments: []string{"kubelet.config.maxPods=41"},
	}}}}))
	pages.Wait()
	if page := s.await(t, s.origin+s.base+"/clusters/damaged", nil, "cannot be read"); strings.Contains(page, "a-secret") {
		t.Errorf("got %s", page)
	}
	for _, query := range []string{"/nodes/%ff", "/nodes/c1?log=%ff", "/secrets?q=%ff", "/history?from=1", "/history?from=1&to=99"} {
		got := request(t, s.browser, http.MethodGet, s.home+query, "")
		if got.code >= http.StatusInternalServerError || strings.Contains(got.body, "marshal") {
			t.Errorf("%s: got %d %s", query, got.code, got.body)
		}
	}
}
