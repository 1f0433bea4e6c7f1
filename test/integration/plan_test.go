package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/client"
	"github.com/eyewall-k8s/eyewall/pkg/identity"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
	"github.com/eyewall-k8s/eyewall/test/loopback"
)

func webAddon(spec, image string) string {
	return fmt.Sprintf(`addons: [{name: web, manifest: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default}, `+
		`spec: {%s selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: '%s'}]}}}}"}]`+
		"\n", spec, image)
}

// planCanBeReviewed needs a cluster with an apiserver, whose file is base. It leaves the cluster so.
func planCanBeReviewed(t *testing.T, k *kube, base string) {
	file := func(more string) string { return k.File(t, "plan.yaml", loopback.ClusterFile(base+more)) }
	const budget = `addons: [{name: old, manifest: "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}"}]` + "\n"
	typo := webAddon("replcas: 2,", "web:1")

	t.Run("what Kubernetes would refuse is not stored", func(t *testing.T) {
		same := storesNothing(t, k.Cluster)
		for more, says := range map[string]string{
			typo: "replcas", typo + "apiServer: {extraArgs: [--v=2]}": "replcas", budget: "write it for policy/v1",
		} {
			k.Ctl("plan", "-f", file(more)).Fails(t, says, "--skip-dry-run").Prints(t, "accepts 0 of 1", says)
			k.Ctl("apply", "-f", file(more), "--yes").Fails(t, says, "nothing was changed")
		}
		credentials, err := identity.ReadCredentials(k.Credentials)
		check(t, err)
		sdk, err := client.New(credentials)
		check(t, err)
		defer sdk.Close()
		_, err = sdk.ApplyChange(t.Context(), &pb.ApplyChangeRequest{
			Change: &pb.Change{Kind: &pb.Change_File{File: loopback.ClusterFile(base + typo)}},
		})
		expectIn(t, fmt.Sprint(err), "replcas", "nothing was changed")
		same()
	})

	t.Run("an API that the same change enables is no refusal", func(t *testing.T) {
		k.Ctl("plan", "-f", file(budget+"apiServer: {extraArgs: [--runtime-config=api/all=true]}")).OK(t).
			Prints(t, "unsure of PodDisruptionBudget a", "alters what the apiserver takes")
	})

	t.Run("a viewer's plan asks Kubernetes nothing", func(t *testing.T) {
		viewer := k.File(t, "viewer.yaml", k.Ctl("access", "create", "eve", "--role", "viewer").OK(t).Stdout)
		k.Ctl("plan", "-f", file(typo), "--config", viewer).OK(t).Prints(t, "unchecked: it needs the role operator")
	})

	t.Run("a new image shows, and a refused object does not stop a rollback", func(t *testing.T) {
		k.Ctl("apply", "-f", file(webAddon("replicas: -1,", "web:1")), "--yes", "--skip-dry-run").Fails(t, "spec.replicas")
		k.Ctl("apply", "-f", file(webAddon("replicas: 0,", "web:2")), "--yes").OK(t).
			Says(t, "spec.template.spec.containers[web].image: web:1 -> web:2", "accepts 1 of 1")
		k.Ctl("rollback").Fails(t, "does not stop a rollback", "--yes")
		k.Ctl("apply", "-f", file(""), "--yes").OK(t)
	})
}

func TestAPlanShowsWhatChangesAndEveryDeletion(t *testing.T) {
	t.Parallel()
	var manifest string
	for i := range 91 {
		manifest += configMap(fmt.Sprint("goes-", i), "")
		manifest += fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: stays-%d}}\n", i)
	}
	settings := func(level, flags string) string {
		return `apiServer:
  extraArgs: [--audit-log-maxage=7, --audit-log-maxbackup=3` + flags + `]
  extraFiles: [{name: audit.yaml, content: "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: ` + level + `}]}"}]
`
	}
	c := loopback.New(t)
	c.Found(t, "c1", loopback.ClusterFile(settings("Metadata", "")+fmt.Sprintf("addons: [{name: many, manifest: %q}]", manifest)))
	c.Converge(t, 1)
	next := c.File(t, "next.yaml", loopback.ClusterFile(settings("None", ", --v=2")+webAddon("", "web:1")))

	plan := c.Ctl("plan", "-f", next).OK(t).Prints(t, "rules[0].level: Metadata -> None", "+ --v=2", "91 to delete", "91 Namespace",
		"unchecked: no apiserver is known to answer on c1").Stdout
	if strings.Count(plan, "delete ConfigMap default/goes-") != 91 || strings.Contains(plan, "stays-") || strings.Contains(plan, "maxage") {
		t.Errorf("want every deletion, and nothing that stays:\n%s", plan)
	}
	c.Ctl("plan", "-f", next, "-o", "json").OK(t).Prints(t, `"old": "[--audit-log-maxage=7, --audit-log-maxbackup=3]"`, "Namespace stays-90")

	viewer := c.File(t, "viewer.yaml", c.Ctl("access", "create", "eve", "--role", "viewer").OK(t).Stdout)
	c.Ctl("plan", "-f", next, "--config", viewer).OK(t).Prints(t, "+ --v=2", "Not shown")
	if seen := c.Ctl("plan", "-f", next, "--config", viewer, "-o", "json").OK(t).Stdout; strings.Contains(seen, "Metadata") {
		t.Errorf("a viewer reads a file:\n%s", seen)
	}
}
