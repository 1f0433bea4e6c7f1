package failover

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// buildNextRelease builds daemons that read one more format of the state than this checkout's.
func (c *cluster) buildNextRelease(t *testing.T) string {
	path, declaration := filepath.Join(checkout(t), "pkg/internal/format/format.go"), "const Newest = "
	before, after, found := strings.Cut(expect.File(t, path), declaration)
	if !found {
		t.Fatalf("%s lacks %q", path, declaration)
	}
	source := c.File(t, "format.go", before+declaration+"1 + "+after)
	overlay := c.File(t, "overlay.json", fmt.Sprintf(`{"Replace": {%q: %q}}`, path, source))
	dir := filepath.Join(c.Dir, "next")
	check(t, loopback.BuildRelease(dir, "-overlay", overlay, "-ldflags=-s -w -X github.com/eyewall-k8s/eyewall/pkg/version.release=next"))
	return dir
}

func TestEyewallItselfIsUpgradedOneHostAtATime(t *testing.T) {
	c := newCluster(t)
	next := c.buildNextRelease(t)
	all := c.three(t)
	w := c.worker(t, "w1", all[0].Server())
	restart := func(h *controller, release string) {
		h.Nodelet.Stop(t)
		h.ControlPlane.Stop(t)
		c.Release = release
		h.StartControlPlane(t)
		h.StartNodelet(t)
		c.settle(t, all...)
	}
	for i, h := range all {
		restart(h, next)
		c.setMaxPods(t, w, 50+i)
		if i == 0 {
			loopback.Eventually(t, "the status shows the mix", func() error {
				if r := c.Ctl("status"); !strings.Contains(r.Stdout, " at next") {
					return fmt.Errorf("%s", r)
				}
				return nil
			})
		}
	}
	// The new release leads now, and this one must still read all that it wrote.
	restart(all[0], "")
	c.setMaxPods(t, w, 60)
	c.Converge(t, 4)

	c.Release = next
	newer := c.Host(t, "newer")
	newer.Init(t, loopback.ClusterFile("")).OK(t)
	c.Release = ""
	newer.RunControlPlane("run").Fails(t, "the data has format", "run the newer release")
}
