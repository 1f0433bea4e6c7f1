//go:build long

package dashboard

import (
	"testing"

	"github.com/eyewall-k8s/eyewall/test/browser"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

func smallSite(t *testing.T, release string) *site {
	s := &site{Cluster: loopback.New(t), browser: browser.Start(t)}
	s.Release = release
	s.hosts = map[string]*loopback.Host{"c1": s.Found(t, "c1", loopback.ClusterFile("")), "w1": s.Worker(t, "w1")}
	s.Converge(t, 2)
	_, url := s.serve(t)
	s.page = s.browser.Open(t, url)
	s.home = s.page.URL(t)
	return s
}

func TestTheDashboardShowsAClusterOfTheLatestRelease(t *testing.T) {
	released, err := tools.Released(t.Context())
	check(t, err)
	s := smallSite(t, released)
	s.page.Expect(t, "#older")
	s.hosts["w1"].Nodelet.Stop(t)
	s.page.Expect(t, tile("w1", "Absent"))
	s.page.Go(t, s.home+s.change(t, "kubelet.config.maxPods=41"))
	s.page.Expect(t, "#state", "Succeeded")
	s.page.Go(t, s.home+"/nodes/c1")
	s.page.Expect(t, "#certificates tr", "etcd/peer.pem")
	s.page.Go(t, s.home+"/secrets")
	s.page.Expect(t, "#notice", "upgrade the controllers")
	s.page.Go(t, s.home+"/history")
	s.page.Expect(t, "#diff", "upgrade the controllers")
	s.confirm(t, "#revision-1 button", "kubelet.config.maxPods")
	s.page.Expect(t, "#state", "Succeeded")

	s.page.Go(t, s.home+"/secrets")
	s.hosts["c1"].ControlPlane.Stop(t)
	s.Release = ""
	s.hosts["c1"].StartControlPlane(t)
	s.page.Expect(t, "#keys", "etcd CA")
}

func TestTheDashboardOutlivesARotationOfEyewallsCA(t *testing.T) {
	s := smallSite(t, "")
	s.page.Go(t, s.home+"/secrets")
	for _, generation := range []string{"generation 2", "generation 3"} {
		s.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
		s.hosts["c1"].ControlPlane.Stop(t)
		s.page.Expect(t, "#alarm")
		s.hosts["c1"].StartControlPlane(t)
		s.page.Expect(t, "#keys tr", "eyewall CA", generation, "In use")
	}
	s.Ctl("status").OK(t)
}
