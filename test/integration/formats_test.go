package integration

import (
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

var newFixture = flag.String("new-fixture", "", "write what this version stores to this .tar.gz, for later versions to open")

// The stored state names its controller's address. No Cluster reserves a range that begins with 127.0.
const (
	fixtureController = "127.0.88.1"
	fixtureWorker     = "127.0.88.2"
	fixturePassphrase = "a throwaway passphrase\n"
)

func fixtureHosts(t *testing.T, c *loopback.Cluster) (c1, w1 *loopback.Host) {
	loopback.Eventually(t, "no other run of this test holds the addresses", func() error {
		reservation, err := net.Listen("tcp", fixtureController+":7440")
		if err == nil {
			t.Cleanup(func() { _ = reservation.Close() })
		}
		return err
	})
	c1, w1 = c.Host(t, "c1"), c.Host(t, "w1")
	c1.Address, w1.Address = fixtureController, fixtureWorker
	return c1, w1
}

// writeFixture stores a cluster whose keys guard nothing.
func writeFixture(t *testing.T, path string) {
	c := loopback.New(t)
	c1, w1 := fixtureHosts(t, c)
	c1.Init(t, loopback.ClusterFile(secretConfig)).OK(t)
	c1.StartControlPlane(t)
	c1.StartNodelet(t)
	c1.StartKubelet(t, bundle.Etcd)
	w1.Join(c1.Server(), c.Token(t, "worker")).OK(t)
	w1.StartNodelet(t)
	c.Converge(t, 2)
	c.Ctl("config", "set", "kubelet.config.maxPods=42", "--yes").OK(t)
	c.Ctl("config", "set", "addons.app.namespace=apps", "addons.app.dependsOn=[coredns]", "addons.app.ignore=[{fields: [data.b]}]",
		"addons.app.rendered={chart: app, version: 1.0.0, revision: 7}", "--yes").OK(t)
	// Two rotations leave these behind, so that only the record of their key and of the CAs' succession lets them in.
	durable := c.File(t, "durable.yaml", c.Ctl("access", "create", "lasting", "--role", "viewer", "--ttl", "3650d", "--durable").OK(t).Stdout)
	check(t, os.Chmod(durable, 0o400))
	c.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
	c.Ctl("rotate", "ca", "eyewall", "--yes").OK(t)
	c.File(t, "viewer.yaml", c.Ctl("access", "create", "kept", "--role", "viewer", "--ttl", "3650d").OK(t).Stdout)
	loopback.Eventually(t, "a backup has etcd's snapshot", func() error {
		_ = os.Remove(filepath.Join(c.Dir, "backup.age"))
		if r := c.Ctl("backup", "backup.age", "--passphrase-file", c.File(t, "passphrase", fixturePassphrase)); r.Status != 0 ||
			strings.Contains(r.Stderr, "warning") {
			return errors.New(r.String())
		}
		return nil
	})
	for _, daemon := range []*loopback.Process{w1.Nodelet, c1.Nodelet, c1.ControlPlane} {
		daemon.Stop(t)
	}
	runTar(t, "-C", c.Dir, "--owner=0", "--group=0", "--numeric-owner", "-czf", path,
		"admin.yaml", "viewer.yaml", "durable.yaml", "backup.age", "hosts/1-c1/var/lib/eyewall", "hosts/2-w1/var/lib/eyewall")
}

func runTar(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), "tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}
}

func staticPods(t *testing.T, h *loopback.Host) (all string) {
	for _, pod := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		loopback.Eventually(t, h.Name+" has the manifest of "+pod, func() error {
			manifest, err := os.ReadFile(h.Path(bundle.ManifestPath(pod)))
			all += string(manifest)
			return err
		})
	}
	return all
}

func TestWhatEachFormatStoredOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		t.Run("write", func(t *testing.T) { writeFixture(t, *newFixture) })
	}
	fixtures, err := filepath.Glob("testdata/format-*.tar.gz")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("there are no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c := loopback.New(t)
			c1, w1 := fixtureHosts(t, c)
			runTar(t, "-C", c.Dir, "--no-same-owner", "-xzf", fixture)
			expectWhole := func(server string) {
				t.Helper()
				loopback.Eventually(t, "the controller answers", func() error { return c.Ctl("history", "--server", server).Err() })
				c.Ctl("config", "get", "--server", server).OK(t).Prints(t, "maxPods: 42", "hush-in-a-file", "hush-in-an-addon")
				if fixture >= "testdata/format-5" {
					c.Ctl("config", "get", "--server", server).OK(t).Prints(t, "namespace: apps", "- coredns", "- data.b", "revision: 7")
				}
				c.Ctl("node", "list", "--config", "viewer.yaml", "--server", server).OK(t).Prints(t, "w1", fixtureWorker)
				if _, err := os.Stat(filepath.Join(c.Dir, "durable.yaml")); err == nil {
					c.Ctl("access", "list", "--config", "durable.yaml", "--server", server).OK(t).Prints(t, "(durable)")
				}
				c.Ctl("audit", "--server", server).OK(t).Prints(t, "viewer/kept")
			}

			w1.StartNodelet(t)
			loopback.AwaitText(t, w1.Path(bundle.KubeletConfig), "maxPods: 42")
			// etcd's data is not in the fixture, and a controller that has lost it is not healthy.
			check(t, os.MkdirAll(filepath.Join(c1.Path(bundle.EtcdLogDir), "stand-in"), 0o700))
			c1.StartNodelet(t)
			stored := staticPods(t, c1)
			c1.StartControlPlane(t)
			c.Converge(t, 2)
			if staticPods(t, c1) != stored {
				t.Error("this version renders the stored cluster's static pods anew, so upgrading to it would restart every controller's at once")
			}
			expectWhole(c1.Server())
			if fixture == "testdata/format-1.tar.gz" {
				c.Ctl("status").Prints(t, "`ctl upgrade`")
				c.Ctl("config", "set", "rollout.soak=1s", "--yes").Fails(t, "rollout.soak", "`ctl upgrade`")
				c.Ctl("upgrade", "--plan", "--kubernetes-version", "1.34.9").OK(t).
					Prints(t, "release.format: 1 -> 9", "release.renderer: 1 -> ", "-> v1.34.9", "can no longer be downgraded")
				c.Ctl("kubeconfig", "--exec").Fails(t, "format 7", "`ctl upgrade`")
				c.Ctl("access", "create", "jo", "--role", "admin", "--kubernetes-group", "dev").Fails(t, "format 7", "`ctl upgrade`")
				c.Ctl("access", "create", "jo", "--role", "admin", "--durable").Fails(t, "format 9", "`ctl upgrade`")
				c.Ctl("access", "create", "jo", "--role", "admin").OK(t)
				c.Ctl("upgrade").Fails(t, "--yes")
				c.Ctl("status", "-o", "json").Prints(t, `"format": 1`)
				// With no etcd the rollout waits for its snapshot, which leaves time to abort it.
				c.Ctl("upgrade", "--yes", "--no-wait").OK(t)
				c.Ctl("operation", "abort", "--yes").OK(t)
				c.Converge(t, 2)
				c.Ctl("status", "-o", "json").Prints(t, `"format": 9`, `"renderer": 1`)
				c.Ctl("operation", "list", "-o", "json").OK(t).Prints(t, `"bring-up"`, `"change"`, `"upgrade"`, "REVERTED")
				c.Ctl("kubeconfig", "--exec").OK(t)
				c.Ctl("access", "revoke", "jo").OK(t).Prints(t, "(not recorded)", "`ctl rotate ca kubernetes`", "`ctl token rotate")
				expectWhole(c1.Server())
			}
			c1.ControlPlane.Kill()

			restored := c.Host(t, "c2")
			restored.RunControlPlane("restore", "backup.age", "--passphrase-file", c.File(t, "passphrase", fixturePassphrase), "--name", "c2",
				"--address", restored.Address).OK(t)
			if _, err := os.Stat(filepath.Join(restored.DataDir(), layout.AdminFile)); err != nil {
				t.Error(err)
			}
			restored.StartControlPlane(t)
			expectWhole(restored.Server())
		})
	}
}
