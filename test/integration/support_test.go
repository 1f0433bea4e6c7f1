package integration

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

// secretConfig has a secret, each with the word "hush", in every place where a cluster file can hold one.
const secretConfig = `apiServer:
  extraArgs: [--oidc-client-secret=hush-in-a-flag]
  extraEnv: {CLOUD_KEY: hush-in-a-variable}
  extraFiles: [{name: webhook, content: hush-in-a-file}]
kubelet: {downloadURL: "https://mirror.invalid/{version}/{arch}/kubelet?signature=hush-in-a-url"}
scheduler: {patches: [{spec: {containers: [{name: side, image: "side:1", env: [{name: A, value: hush-in-a-patch}]}]}}]}
components: {coredns: {extraConfig: "tsig {\n secret key. hush-in-a-corefile\n}"}}
registries: [{name: registry.invalid, username: u, password: hush-for-a-registry}]
addons:
- name: app
  manifest: "{apiVersion: v1, kind: Secret, metadata: {name: app, namespace: default}, stringData: {a: hush-in-an-addon}}"
`

// steering would set a terminal's title, clear it, and turn text around.
const steering = "\x1b]0;title\a\u009b2J\u202e\r"

// writePodLog leaves a log where a runtime would.
func writePodLog(t *testing.T, h *loopback.Host, pod string, run int, lines ...string) {
	path := h.Path(fmt.Sprintf("/var/log/pods/kube-system_%s-%s_uid/%[1]s/%[3]d.log", pod, h.Name, run))
	var text string
	for line := range strings.Lines(strings.Join(lines, "\n") + "\n") {
		text += "2026-01-01T00:00:00Z stderr F " + line
	}
	written := time.Now().Add(time.Duration(run) * time.Second)
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, written, written)))
}

func unpack(t *testing.T, path string) map[string]string {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(t, err)
	members := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		data, readErr := io.ReadAll(archive)
		check(t, errors.Join(err, readErr))
		members[header.Name] = string(data)
	}
}

func TestLookingAtAClusterGivesAwayNoSecret(t *testing.T) {
	t.Parallel()
	c := loopback.New(t)
	c1 := c.Found(t, "c1", loopback.ClusterFile(secretConfig))
	c.Worker(t, "w1")
	c.Converge(t, 2)
	admin, err := identity.ReadCredentials(c.Credentials)
	check(t, err)
	join, bootstrap := c.Token(t, "worker"), strings.TrimSpace(c.Ctl("token", "show", "--reveal").OK(t).Stdout)
	writePodLog(t, c1, "kube-apiserver", 0, "the first run")
	writePodLog(t, c1, "kube-apiserver", 1, "key="+admin.Key, "tokens "+join+" "+bootstrap, `FLAG: --a-password="hush-unknown"`,
		"hush-in-a-variable hush-in-a-flag hush-in-a-file hush-for-a-registry hush-in-a-patch", steering, "the last line")
	expectNone := func(t *testing.T, where, text string) {
		t.Helper()
		for _, secret := range []string{"hush", join, bootstrap, "PRIVATE KEY", strings.Split(admin.Key, "\n")[1]} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds %q", where, secret)
			}
		}
	}

	t.Run("logs come with no apiserver", func(t *testing.T) {
		if got := c.Ctl("logs", "c1", "kube-apiserver", "--tail", "1").OK(t).Stdout; got != "the last line\n" {
			t.Errorf("got %q", got)
		}
		c.Ctl("logs", "c1", "kube-apiserver", "--previous").OK(t).Prints(t, "the first run")
		c.Ctl("logs", "w1", "nodelet").OK(t).Prints(t, "connected to the leader")
		c.Ctl("logs", "w1", "../../*").Fails(t, "there is no component", "kubelet, nodelet")
		c.Ctl("logs", "c1", "controlplane-d").OK(t).Prints(t, "msg=leading")
		c.Ctl("logs", "w1", "controlplane-d").Fails(t, "w1 is a worker")
		c.Ctl("logs", "w1", "runtime").Fails(t, "found no log", "/var/log/containerd.log")
		c.Ctl("logs", "c1", "etcd").Fails(t, "no container of it")
	})

	t.Run("text cannot steer a terminal", func(t *testing.T) {
		for _, format := range []string{"table", "json", "yaml"} {
			got := c.Ctl("logs", "c1", "kube-apiserver", "-o", format).OK(t).Prints(t, "title").Stdout
			if strings.ContainsAny(got, "\x1b\a\u009b\u202e\r") {
				t.Errorf("as %s: %q", format, got)
			}
		}
		if got := c.Ctl("status").OK(t).Stdout; strings.Contains(got, "\x1b") {
			t.Errorf("a pipe gets colour: %q", got)
		}
	})

	t.Run("the support bundle", func(t *testing.T) {
		c.Ctl("support-bundle", "support.tar.gz").OK(t)
		c.Ctl("support-bundle", "support.tar.gz").Fails(t, "name a new file")
		members := unpack(t, filepath.Join(c.Dir, "support.tar.gz"))
		for name, phrase := range map[string]string{
			"config.json": "CLOUD_KEY", "nodes.json": "w1", "audit.json": "join token", "missing.txt": "logs/c1/etcd.log",
			"logs/c1/kube-apiserver.log": "the last line", "logs/w1/nodelet.log": "connected", "logs/c1/controlplane-d.log": "leading",
		} {
			if !strings.Contains(members["support/"+name], phrase) {
				t.Errorf("%s lacks %q: %s", name, phrase, members["support/"+name])
			}
		}
		if missing := members["support/missing.txt"]; strings.Contains(missing, "coredns") {
			t.Errorf("CoreDNS need not run on any one node, but missing.txt has %s", missing)
		}
		for name, text := range members {
			expectNone(t, name, text)
		}
	})

	t.Run("a viewer", func(t *testing.T) {
		credentials := c.File(t, "viewer.yaml", c.Ctl("access", "create", "eve", "--role", "viewer").OK(t).Stdout)
		viewer := func(args ...string) loopback.Result { return c.Ctl(append(args, "--config", credentials)...) }
		plain := c.File(t, "plain.yaml", loopback.ClusterFile(""))
		viewer("plan", "-f", plain).OK(t).Prints(t, "apiServer.extraArgs", "addons.app")
		for _, line := range []string{
			"plan -f " + plain, "config get", "status", "node describe c1", "history", "audit", "operation list",
			"token show", "join-token list", "cert list", "access list",
		} {
			r := viewer(append(strings.Fields(line), "-o", "json")...).OK(t)
			expectNone(t, line, r.Stdout+r.Stderr)
		}
		for _, line := range []string{"token show --reveal", "logs c1 kube-apiserver", "apply --yes -f " + plain} {
			viewer(strings.Fields(line)...).Fails(t, "the role viewer may not")
		}
		c.Ctl("config", "set", "apiServer.extraEnv.CLOUD_KEY="+config.Hidden, "--yes").Fails(t, "in place of a secret")
		c.Ctl("access", "revoke", "eve").OK(t)
		viewer("status").Fails(t, "revoked")
	})

	t.Run("completion knows names", func(t *testing.T) {
		c.Ctl("__complete", "node", "describe", "").OK(t).Prints(t, "c1\nw1\n")
		c.Ctl("__complete", "component", "disable", "").OK(t).Prints(t, "coredns\n", "app\n")
		c.Ctl("__complete", "logs", "c1", "kube-a").OK(t).Prints(t, "kube-apiserver\n")
	})

	t.Run("status follows a change", func(t *testing.T) {
		watch := c.Start(t, "watch", loopback.Command{Program: "ctl", Args: []string{"status", "--watch"}})
		watch.AwaitLog(t, "2 enrolled")
		c.Worker(t, "w2")
		watch.AwaitLog(t, "3 enrolled")
		watch.Stop(t)
	})

	t.Run("a stolen admin.yaml is revoked", func(t *testing.T) {
		c.Ctl("access", "revoke", "admin").OK(t)
		c.Ctl("status").Fails(t, "revoked", "admin-config")
		c.Ctl("access", "list", "--config", c.File(t, "new.yaml", c1.RunControlPlane("admin-config").OK(t).Stdout)).OK(t).Prints(t, "admin")
	})
}

func TestASlowJournalIsStillDelivered(t *testing.T) {
	t.Parallel()
	c, bin := loopback.New(t), t.TempDir()
	c1 := c.Found(t, "c1", loopback.ClusterFile(""))
	// That is longer than nodelet takes to give up sending, and shorter than the leader waits.
	check(t, os.WriteFile(filepath.Join(bin, "journalctl"), []byte("#!/bin/sh\n/bin/sleep 5.2\necho at last\n"), 0o700))
	c1.Nodelet.Stop(t)
	run := c1.NodeletCommand("run")
	run.Env = append(run.Env, "PATH="+bin)
	c1.Nodelet = c.Start(t, "c1-slow-journal", run)
	c.Converge(t, 1)
	c.Ctl("logs", "c1", "runtime").OK(t).Prints(t, "at last")
}
