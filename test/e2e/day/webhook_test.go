//go:build lab

package day

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
	"github.com/eyewall-k8s/eyewall/test/lab"
)

// deadGuard has a fail-closed webhook on all ConfigMaps, and nothing behind its Service.
const deadGuard = `{apiVersion: v1, kind: Service, metadata: {name: guard}, spec: {selector: {app: guard}, ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [
  {name: guard.example.com, clientConfig: {service: {namespace: guard, name: guard}}, sideEffects: None, admissionReviewVersions: [v1],
   timeoutSeconds: 2, rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}]}]}
`

// neverReady keeps a change from ending.
const neverReady = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: unbound},
  spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`

func removeADeadWebhook(t *testing.T, c *cluster.Cluster) {
	with := func(addons ...string) string {
		list := ""
		for i, manifest := range addons {
			if manifest != "" {
				list += fmt.Sprintf("{name: addon%d, namespace: guard, manifest: %s},", i, strconv.Quote(manifest))
			}
		}
		file, err := lab.Fit(c.File, "addons: ["+list+"]")
		cluster.Check(t, err)
		return string(file)
	}
	expectBlocked := func(want bool) {
		t.Helper()
		cluster.Eventually(t, fmt.Sprint("ConfigMaps are blocked: ", want), func() error {
			_, err := c.TryKubectl(t.Context(), "create", "configmap", "trial", "--dry-run=server")
			if !want {
				return err
			}
			if err == nil {
				return errors.New("one was accepted")
			}
			return cluster.Contains(err.Error(), "guard.example.com")
		})
	}
	const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: other}, automountServiceAccountToken: %t}\n---\n"
	c.Apply(t, with(deadGuard, fmt.Sprintf(account, true)))
	expectBlocked(true)

	// Only a change that updates an object can be aborted.
	c.Node(t, "c1").WriteFile(t, "/root/next.yaml", with("", fmt.Sprintf(account, false)+neverReady))
	c.Ctl(t, "apply", "-f", "/root/next.yaml", "--yes", "--no-wait")
	expectBlocked(false)
	c.Ctl(t, "operation", "abort", "--yes")
	c.Wait(t, 2)
	expectBlocked(true)

	c.Change(t, "component", "disable", "addon0")
	expectBlocked(false)
	c.Wait(t, 2)
}
