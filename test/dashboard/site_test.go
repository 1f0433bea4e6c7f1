package dashboard

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func TestMain(m *testing.M) { loopback.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// These are in the cluster file, and must be on no page.
const (
	password = "correct-horse-battery"
	variable = "a-variable-worth-stealing"
	// undone is only in a revision that is reverted.
	undone = "another-variable-to-steal"
)

const clusterFile = `kubelet: {config: {maxPods: 40}}
rollout: {maxUnavailable: 2}
nodePools: [{name: gpu, labels: {accelerator: large}, taints: [{key: gpu, value: only, effect: NoSchedule}]}]
registries: [{name: registry.example.com, username: puller, password: ` + password + `}]
apiServer: {extraEnv: {TOKEN: ` + variable + `}}
maintenance: {rebootCommand: /bin/true}
`

// site is three controllers with etcd and no Kubernetes, three workers, and a window on them with an admin's credentials.
type site struct {
	*loopback.Cluster
	hosts map[string]*loopback.Host
	// puppet is the worker w3.
	puppet  *puppet
	browser *browser.Browser
	ctl     *loopback.Process
	page    *browser.Page
	// home is the URL of the overview.
	home string
}

func newSite(t *testing.T) *site {
	s := &site{Cluster: loopback.New(t), hosts: map[string]*loopback.Host{}}
	for _, name := range []string{"c1", "c2", "c3", "w1", "w2"} {
		h := s.Host(t, name)
		s.hosts[name] = h
		write(t, h.Path("/proc/sys/kernel/random/boot_id"), "the boot of "+name)
		switch name {
		case "c1":
			h.Init(t, loopback.ClusterFile(clusterFile)).OK(t)
		case "c2", "c3":
			h.RunControlPlane(h.JoinArgs(s.hosts["c1"].Server(), s.Token(t, "controller"))...).OK(t)
		default:
			write(t, h.Path("/etc/os-release"), "PRETTY_NAME='Linux "+hostile+"'\n")
			h.Join(s.hosts["c1"].Server(), s.Token(t, "worker", "--pool", map[string]string{"w1": "default", "w2": "gpu"}[name])).OK(t)
		}
		if name[0] == 'c' {
			h.StartControlPlane(t)
			h.StartKubelet(t, bundle.Etcd)
		}
		h.StartNodelet(t)
	}
	s.puppet = startPuppet(t, s.Cluster, s.hosts["c1"].Server())
	s.browser = browser.Start(t)
	s.AwaitStatus(t, "three controllers vote", func(status *pb.Status) bool {
		return status.GetConverged() && status.GetNodes().GetConverged() == 6 && len(status.GetControllers()) == 3
	})
	var url string
	s.ctl, url = s.serve(t)
	s.page = s.browser.Open(t, url)
	s.home = s.page.URL(t)
	return s
}

// serve starts a dashboard, and returns its first line.
func (s *site) serve(t *testing.T) (*loopback.Process, string) {
	t.Helper()
	ctl := s.Start(t, "dashboard", loopback.Command{Program: "ctl", Args: []string{"dashboard", "--no-open"}})
	ctl.AwaitLog(t, "\n")
	url, _, _ := strings.Cut(ctl.Log(), "\n")
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it began with %q", ctl.Log())
	}
	return ctl, url
}

// change starts one, and returns the path of its operation.
func (s *site) change(t *testing.T, assignments ...string) string {
	t.Helper()
	response := &pb.ApplyChangeResponse{}
	s.Ctl(slices.Concat([]string{"config", "set", "--yes", "--no-wait", "-o", "json"}, assignments)...).Decode(t, response)
	return fmt.Sprint("/operations/", response.GetOperation().GetId())
}

// confirm clicks an action, expects its plan to have the phrases, and confirms it.
func (s *site) confirm(t *testing.T, button string, phrases ...string) {
	t.Helper()
	s.page.Click(t, button)
	s.page.Expect(t, "#plan", phrases...)
	s.page.Click(t, "#confirm")
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

// tile is the selector of a host's tile in a state.
func tile(name, state string) string { return fmt.Sprintf(`.tiles a[title="%s: %s"]`, name, state) }

// views are the paths of a cluster's pages, beneath its overview's.
func views() []string {
	return []string{
		"", "/operations", "/operations/2", "/operations/3", "/nodes/c1", "/nodes/w1", "/nodes/w3", "/nodes/w3?log=kubelet",
		"/history", "/history?from=1&to=3", "/history/audit", "/secrets", "/addons",
	}
}
