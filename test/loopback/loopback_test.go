package loopback

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
)

func TestMain(m *testing.M) { Main(m) }

func TestKubeletFollowsAManifest(t *testing.T) {
	c := New(t)
	h := c.Found(t, "c1", ClusterFile(""))
	c.Converge(t, 1)
	h.Nodelet.Stop(t)
	k := h.StartKubelet(t, bundle.Etcd)
	started := func(n int) *Process {
		t.Helper()
		Eventually(t, "etcd starts", func() error {
			if k.Starts(bundle.Etcd) < n {
				return errors.New("it has not")
			}
			return nil
		})
		k.Process(bundle.Etcd).AwaitLog(t, "ready to serve client requests")
		return k.Process(bundle.Etcd)
	}

	started(1).Kill()
	second := started(2)
	path := h.Path(bundle.ManifestPath(bundle.Etcd))
	manifest, err := os.ReadFile(path)
	check(t, err)
	check(t, os.Rename(c.File(t, "changed.yaml", string(manifest)+"# changed\n"), path))
	third := started(3)
	if second.Running() {
		t.Error("the process of the old manifest still runs")
	}
	check(t, os.Remove(path))
	third.Wait(t)
}

func TestPathsStayBeneathTheRoot(t *testing.T) {
	root, scratch := t.TempDir(), t.TempDir()
	check(t, os.Mkdir(filepath.Join(root, "host"), 0o700))
	check(t, os.WriteFile(filepath.Join(root, "host", "config"), []byte("kubeconfig: /pod/kubeconfig\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(root, "host", "kubeconfig"), []byte("ca: /pod/ca.crt\nserver: https://pod/x\n"), 0o600))
	args, env, err := translate([]byte(`
spec:
  volumes: [{name: v, hostPath: {path: /host}}]
  containers:
  - command: [program, --config=/pod/config, --ca=/pod/ca.crt, --log=/podless/log, --v=2]
    env: [{name: A, value: b}]
    volumeMounts: [{name: v, mountPath: /pod}]
`), root, scratch)
	check(t, err)
	want := []string{"--config=" + scratch + "/pod/config", "--ca=" + root + "/host/ca.crt", "--log=" + scratch + "/podless/log", "--v=2"}
	if !slices.Equal(args, want) || !slices.Contains(env, "A=b") {
		t.Errorf("got %q with %q, want %q with A=b", args, env, want)
	}
	for name, want := range map[string]string{
		"config":     "kubeconfig: " + scratch + "/pod/kubeconfig\n",
		"kubeconfig": "ca: " + root + "/host/ca.crt\nserver: https://pod/x\n",
	} {
		if got, _ := os.ReadFile(filepath.Join(scratch, "pod", name)); string(got) != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
