package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/test/loopback"
	"github.com/eyewall-k8s/eyewall/test/tools"
)

func TestAKustomizationIsWhatKubectlBuilds(t *testing.T) {
	t.Parallel()
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, text := range map[string]string{
		"cluster.yaml":            loopback.ClusterFile("addons: [{name: apps, kustomize: overlays/prod}]"),
		"base/kustomization.yaml": "resources: [app.yaml]\nconfigMapGenerator: [{name: settings, literals: [mode=plain]}]\n",
		"base/app.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  template:
    spec:
      containers: [{name: main, image: "app:1", envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: base}}
`,
		"extra/kustomization.yaml": "kind: Component\nreplicas: [{name: app, count: 3}]\n",
		"overlays/prod/login.env":  "user=a\n",
		"overlays/prod/kustomization.yaml": `resources: [../../base]
components: [../../extra]
namespace: prod
namePrefix: prod-
labels: [{pairs: {tier: "on"}, includeSelectors: true}]
images: [{name: app, newTag: "2"}]
configMapGenerator: [{name: settings, behavior: merge, literals: [mode=yes]}]
secretGenerator: [{name: login, envs: [login.env]}]
patches: [{target: {kind: Deployment}, patch: '[{"op": "add", "path": "/spec/paused", "value": true}]'}]
`,
	} {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	check(t, os.CopyFS(dir, tree))
	bin, err := tools.Kubernetes(t.Context(), tools.KubernetesVersion())
	check(t, err)
	kubectl := exec.CommandContext(t.Context(), filepath.Join(bin, "kubectl"), "kustomize", filepath.Join(dir, "overlays/prod"))
	kubectl.Env, kubectl.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
	want, err := kubectl.Output()
	check(t, err)

	// What ctl prints must load where there is no kustomize, as on the leader.
	inline := loopback.New(t).Ctl("config", "validate", "-f", filepath.Join(dir, "cluster.yaml"), "-o", "yaml").OK(t).Stdout
	loaded, err := config.Load([]byte(inline), config.Options{})
	check(t, err)
	if got := loaded.Addons[0].Manifest; got != string(want) || strings.Count(got, "\n---\n") != 3 {
		t.Errorf("got:\n%s\nwant four objects:\n%s", got, want)
	}
}
