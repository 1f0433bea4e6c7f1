//go:build lab

package vm

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/expect"
	"github.com/eyewall-k8s/eyewall/test/vm"
)

// waitLog is what the controller's own ctl wait printed while the cluster came up, and then its CPU time.
const waitLog = "ctl-wait.log"

var downloading = regexp.MustCompile(`c1: downloading the kubelet .*\(\d+%\)`)

// setUp starts the servers and makes the secrets. The replacer fills in an example's words in capitals.
func (s *site) setUp(t *testing.T, watched <-chan struct{}) *strings.Replacer {
	cluster.Check(t, vm.StartNetwork(s.dir))
	_, err := s.local(t.Context(), "dpkg-deb", "--extract", s.deb, "package")
	cluster.Check(t, err)
	registry, err := vm.ServeRegistry(s.dir)
	cluster.Check(t, err)
	file := s.writeClusterFile(t, registry)
	sandbox := s.publishImages(t, registry)
	expectGuarded(t, registry)
	s.serveFiles(t, watched)

	s.ctl(t, "secrets", "generate", "--out", "secrets", "--server", s.c1.Address.String())
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return strings.NewReplacer(
		"CLUSTER_FILE_BASE64", encode(file),
		"SECRETS_FILE_BASE64", encode(expect.File(t, s.path("secrets/secrets.yaml"))),
		"WORKER_TOKEN", strings.TrimSpace(expect.File(t, s.path("secrets/worker.token"))),
		"DEB_URL", vm.FilesURL+debPath,
		"DEB_SHA256", checksum(t, s.deb),
		"OTHER_SERVERS", "",
		"SANDBOX_IMAGE", sandbox,
		"SERVERS", s.c1.Address.String(),
	)
}

// bringUp does nothing on a guest but watch: cloud-init makes the cluster.
func (s *site) bringUp(t *testing.T) {
	watched, seen := context.WithCancel(t.Context())
	defer seen()
	fill := s.setUp(t, watched.Done()).Replace
	begin := time.Now()
	reached := func(what string) { t.Logf("%s after %s", what, time.Since(begin).Round(time.Second)) }
	t.Logf("booting; KVM: %t", vm.Accelerated())
	cluster.Check(t, s.w1.Boot(t.Context(), s.disk, 1, fill(s.examples[workerExample])))
	cluster.Check(t, s.c1.Boot(t.Context(), s.disk, 2, fill(s.examples[controllerExample])))
	awaitLogin(t, s.c1)
	reached("c1 answers")
	awaitSetup(t, s.c1, "/etc/eyewall/secrets.yaml")
	reached("c1 is installed")
	s.watchFromController(t, func(said []byte) {
		if downloading.Match(said) {
			seen()
		}
	})
	reached("the cluster is ready")
	awaitSetup(t, s.w1, "/etc/eyewall/worker.token")
	cluster.Check(t, os.WriteFile(s.path("kubeconfig"), []byte(s.ctl(t, "kubeconfig", "admin")), 0o600))
}

// awaitSetup waits for cloud-init, and then for the example's unit, whose last step is to remove its secret.
func awaitSetup(t *testing.T, g *vm.Guest, secret string) {
	t.Helper()
	// "cloud-init status" would take many seconds of an emulated processor.
	const result = "/run/cloud-init/result.json"
	if text := on(t, g, "until [ -s "+result+" ]; do sleep 2; done; cat "+result); !strings.Contains(text, `"errors": []`) {
		t.Fatalf("cloud-init failed on %s: %s\n%s", g.Name, text, on(t, g, "tail -n 30 /var/log/cloud-init-output.log"))
	}
	on(t, g, "while systemctl is-active --quiet eyewall-setup; do sleep 1; done; test ! -e "+secret+" || ! journalctl -u eyewall-setup")
}

// watchFromController runs ctl wait as an operator would, and calls follow with all that it has said so far.
func (s *site) watchFromController(t *testing.T, follow func(said []byte)) {
	log, err := os.Create(s.path(waitLog))
	cluster.Check(t, err)
	defer log.Close()
	var said bytes.Buffer
	var mu sync.Mutex
	output := io.MultiWriter(log, writerFunc(func(data []byte) {
		mu.Lock()
		defer mu.Unlock()
		said.Write(data)
		follow(said.Bytes())
	}))
	script := `TIMEFORMAT='` + cpuMark + ` %U %S'; time ctl wait --nodes 2 --timeout ` + (2 * patience).String()
	if err := s.c1.Stream(t.Context(), script, output, output); err != nil {
		t.Fatalf("%v\n%s", err, expect.File(t, log.Name()))
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func downloadsQuietly(t *testing.T, s *site) {
	said := expect.File(t, s.path(waitLog))
	t.Logf("ctl wait said:\n%s", said)
	if !downloading.MatchString(said) || strings.Contains(said, "put the binary at") {
		t.Error("ctl wait should have shown the kubelet's download with its progress, and given no advice")
	}
	for _, g := range s.guests() {
		// The kubelet's lines, which nodelet passes on, have another form.
		lines := regexp.MustCompile(`(?m)^.* (nodelet|controlplane-d)\[\d+\]: .*\blevel=\w+ .*$`).FindAllString(journal(t, g), -1)
		if len(lines) == 0 {
			t.Errorf("%s has no line of our daemons", g.Path("journal.log"))
		}
		for _, line := range lines {
			if strings.Contains(line, "level=ERROR") {
				t.Errorf("%s logged: %s", g.Name, line)
			}
		}
	}
}
