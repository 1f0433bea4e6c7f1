package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
)

// kubeletRoot lays out the credentials of the Node $NS as its kubelet would.
func (c *cluster) kubeletRoot() string {
	root := c.TempDir()
	caFile, dated := bundle.PKIDir+"/ca.crt", bundle.KubeletDir+"/pki/kubelet-client-2030.pem"
	writeFile(filepath.Join(root, caFile), c.server.ca.pem)
	writeFile(filepath.Join(root, dated), c.server.ca.issue("system:node:"+c.ns, "system:nodes"))
	c.ok(os.Symlink(dated, filepath.Join(root, bundle.KubeletClientCertificate)))
	writeFile(filepath.Join(root, bundle.KubeletKubeconfig), kubeconfig(c.server.url(), caFile, bundle.KubeletClientCertificate))
	return root
}

func pod(name, nodeName, metadata string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: $NS, name: %s, %s},
  spec: {nodeName: %s, containers: [{name: main, image: app}]}}`,
		name, metadata, nodeName)
}

func TestDrainEvictsAllButDaemonAndMirrorPods(t *testing.T) {
	c := newCluster(t)
	spared := []string{
		pod("daemon", "$NS", `ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: d, controller: true}]`),
		pod("mirror", "$NS", `annotations: {kubernetes.io/config.mirror: x}`),
		pod("elsewhere", "$NS-other", ""),
	}
	plain, guarded := pod("plain", "$NS", ""), pod("guarded", "$NS", "labels: {app: db}")
	latecomer := pod("tolerant", "$NS", "")
	budget := `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: $NS, name: db},
  spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}`
	c.create(append(spared, node("$NS"), plain, guarded, budget)...)
	c.patch(guarded, `{status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, "status")
	c.patch(budget, `{status: {observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1}}`, "status")
	root := c.kubeletRoot()

	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	err := kube.Drain(ctx, root, c.ns, func(line string) {
		if strings.HasPrefix(line, "waiting") {
			cancel()
		}
	})
	want := c.expand("pod $NS/guarded (The disruption budget db")
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), want) {
		t.Fatalf("a drain that was cut short returned %v, want it to name %s", err, want)
	}
	c.wantField("true", node("$NS"), "spec", "unschedulable")
	c.wantField("", guarded, "metadata", "deletionTimestamp")

	// The test plays the disruption controller, and the kubelet that ends evicted pods.
	ctx, cancel = context.WithTimeout(t.Context(), timeout)
	defer cancel()
	c.ok(kube.Drain(ctx, root, c.ns, func(line string) {
		t.Log(line)
		if strings.HasPrefix(line, c.expand("cannot evict pod $NS/guarded")) {
			c.patch(budget, `{status: {disruptionsAllowed: 1}}`, "status")
		}
		if line == c.expand("evicted pod $NS/guarded") {
			c.delete(guarded)
		}
		if line == c.expand("waiting for pod $NS/plain") {
			c.delete(plain)
			c.create(latecomer)
		}
	}))
	spared = append(spared, latecomer)
	c.wantExists(false, plain, guarded)
	c.wantExists(true, spared...)
	for _, manifest := range spared {
		c.wantField("", manifest, "metadata", "deletionTimestamp")
	}
}

func TestAKubeletDeletesItsOwnNodeOnly(t *testing.T) {
	c := newCluster(t)
	c.create(node("$NS"), node("$NS-other"))
	root := c.kubeletRoot()
	if err := kube.DeleteNode(t.Context(), root, c.ns); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "kubectl delete node") {
		t.Errorf("without the role, DeleteNode returned %v", err)
	}
	c.create(
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  rules: [{apiGroups: [""], resources: [nodes], verbs: [delete]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: "system:node:$NS"}]}`)
	c.eventually("the role in force", func() bool { return kube.DeleteNode(t.Context(), root, c.ns) == nil })
	c.wantExists(false, node("$NS"))
	if err := kube.DeleteNode(t.Context(), root, c.ns+"-other"); !apierrors.IsForbidden(err) {
		t.Errorf("deleting another Node returned %v", err)
	}

	// A missing Node is success.
	c.ok(kube.Drain(t.Context(), root, c.ns, nil))
	c.ok(kube.DeleteNode(t.Context(), root, c.ns))
}
