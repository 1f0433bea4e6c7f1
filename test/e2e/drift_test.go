//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

// The times within which drift is promised to be repaired.
const (
	fileRepair  = 2 * time.Second
	addonRepair = 5 * time.Second
)

func fileDrift(t *testing.T, c *cluster.Cluster) {
	w1 := c.Node(t, "w1")
	for path, damage := range map[string]func(string) error{
		bundle.KubeletConfig:       func(path string) error { return os.WriteFile(path, []byte("maxPods: 1\n"), 0o600) },
		bundle.BootstrapKubeconfig: os.Remove,
	} {
		want := w1.ReadFile(t, path)
		cluster.Check(t, damage(w1.Path(path)))
		took := cluster.Within(t, fileRepair, "the repair of "+path, func() error {
			if got, err := os.ReadFile(w1.Path(path)); string(got) != want {
				return errors.Join(errors.New("it differs"), err)
			}
			return nil
		})
		t.Logf("%s was repaired after %s", path, took)
		expectInStatus(t, c, path)
	}
}

func addonDrift(t *testing.T, c *cluster.Cluster) {
	maps := c.Kube.CoreV1().ConfigMaps(system)
	before, err := maps.Get(t.Context(), "coredns", metav1.GetOptions{})
	cluster.Check(t, err)
	patch := []byte(`{"data": {"Corefile": ".:53 {}", "theirs": "kept"}}`)
	_, err = maps.Patch(t.Context(), "coredns", types.MergePatchType, patch, metav1.PatchOptions{})
	cluster.Check(t, err)
	took := cluster.Within(t, addonRepair, "the repair of the Corefile", func() error {
		after, err := maps.Get(t.Context(), "coredns", metav1.GetOptions{})
		if err == nil && (after.Data["Corefile"] != before.Data["Corefile"] || after.Data["theirs"] != "kept") {
			err = fmt.Errorf("it has %v", after.Data)
		}
		return err
	})
	t.Logf("the edit was repaired after %s", took)
	expectInStatus(t, c, "ConfigMap kube-system/coredns")

	cluster.Check(t, maps.Delete(t.Context(), "kube-proxy", metav1.DeleteOptions{}))
	took = cluster.Within(t, addonRepair, "the return of kube-proxy's settings", func() error {
		_, err := maps.Get(t.Context(), "kube-proxy", metav1.GetOptions{})
		return err
	})
	t.Logf("the deletion was repaired after %s", took)
	expectInStatus(t, c, "ConfigMap kube-system/kube-proxy")
}

func strayManifest(t *testing.T, c *cluster.Cluster) {
	const name = "/kube-apiserver.yaml.bak"
	c1 := c.Node(t, "c1")
	manifest := c1.ReadFile(t, bundle.ManifestPath(bundle.APIServer))
	c1.WriteFile(t, bundle.ManifestDir+name, manifest)
	cluster.Eventually(t, "the copy to be moved", func() error { return noFile(c1, bundle.ManifestDir+name) })
	if c1.ReadFile(t, files.SetAsideDir+name) != manifest {
		t.Error("the copy was changed")
	}
	expectInStatus(t, c, bundle.ManifestDir+name, files.SetAsideDir)
	c.Wait(t, 3)
}
