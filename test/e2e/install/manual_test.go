//go:build lab

package install

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

var installed = flag.String("installed", "", "the directory into which go install put the programs")

// TestTheManualsCluster types the commands of docs/install.md, with the programs from go install.
func TestTheManualsCluster(t *testing.T) {
	if *installed == "" {
		t.Fatal("-installed is missing; run make e2e-install")
	}
	checkout, err := tools.Checkout()
	cluster.Check(t, err)
	_, script, _ := strings.Cut(expect.File(t, filepath.Join(checkout, "docs/install.md")), "```sh\n# On the first controller")
	script, _, _ = strings.Cut(script, "```")

	c := cluster.New(t, cluster.Options{Name: "manual", BinDir: *installed})
	var hosts []*cluster.Node
	for i, name := range []string{"c1", "c2", "c3", "w1", "w2"} {
		hosts = append(hosts, c.AddHost(t, name, 11+i))
	}
	first := hosts[0]
	paragraphs := strings.Split(strings.ReplaceAll("#"+script, "192.0.2.11", first.IPv4.String()), "\n\n")
	where := [][]*cluster.Node{hosts[:1], hosts[1:3], hosts[3:], hosts[:1]}
	if len(paragraphs) != len(where) {
		t.Fatalf("the manual's script has %d paragraphs, want %d", len(paragraphs), len(where))
	}
	for i, paragraph := range paragraphs {
		for _, n := range where[i] {
			for line := range strings.Lines(paragraph) {
				typeLine(t, c, first, n, line)
			}
		}
	}
	c.UseKubeconfig(t, first.ReadFile(t, "/root/kubeconfig"))
	expectServes(t, c)
	first.Must(t, "ctl", "--config", "/root/alice.yaml", "status")
}

// typeLine stands in for systemd, and for the person who copies the tokens.
func typeLine(t *testing.T, c *cluster.Cluster, first, n *cluster.Node, line string) {
	_, token, joins := strings.Cut(strings.TrimSpace(line), "--token-file ")
	switch {
	case strings.HasPrefix(line, "systemctl") && strings.Contains(line, "eyewall-controlplane"):
		n.StartController(t)
		return
	case strings.HasPrefix(line, "systemctl"):
		n.Start(t, cluster.Nodelet)
		return
	case strings.HasPrefix(line, "controlplane-d init"):
		// Preflight has read the manual's file. Hosts that share a kernel need more settings.
		n.WriteFile(t, "/root/cluster.yaml", c.File)
	case joins:
		n.WriteFile(t, "/root/"+token, first.ReadFile(t, "/root/"+token))
	}
	t.Log(n.Name, line, n.Must(t, "bash", "-ec", fmt.Sprint("cd /root; ", line)))
}
