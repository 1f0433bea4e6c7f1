package kube

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/kube"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func (c *cluster) dryRunAt(url string, before, after []string) *pb.DryRun {
	client := must(kube.Dial(url, c.server.ca.pem, must(os.ReadFile(c.server.path("admin.pem")))))
	defer client.Close()
	return client.DryRun(c.Context(), []*pb.Addon{c.addon("a", before...)}, []*pb.Addon{c.addon("a", after...)})
}

// dryRun returns the outcome on one line.
func (c *cluster) dryRun(before []string, after ...string) string {
	run := c.dryRunAt(c.server.url(), before, after)
	text := fmt.Sprint(run.GetSkipped(), "accepted ", run.GetAccepted())
	for _, finding := range run.GetUnsure() {
		text += "; unsure: " + finding.GetReason()
	}
	for _, finding := range run.GetRefused() {
		text += "; certain: " + finding.GetReason()
	}
	return text
}

func TestADryRunRefusesOnlyWhatIsCertainAndStoresNothing(t *testing.T) {
	c := clusterOn(t, shared)
	const (
		budget  = `{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {namespace: $NS, name: a}}`
		secret  = `{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: a}, data: {a: 987654}}`
		service = `{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s},
  spec: {type: NodePort, ports: [{port: 1, nodePort: 30077}]}}`
	)
	typo, negative := workload("Deployment", "a", "a", "replcas: 2,"), workload("Deployment", "a", "a", "replicas: -1,")
	elsewhere := func(manifest string) string { return strings.ReplaceAll(manifest, "$NS", "$NS-new") }
	c.create(deployment("live"), fmt.Sprintf(service, "old"))
	defer c.delete(fmt.Sprintf(service, "old"))
	for name, test := range map[string]struct {
		before, after []string
		want          string
	}{
		"sound objects":       {nil, []string{deployment("a"), configMap("a", "b")}, "accepted 2"},
		"an update":           {nil, []string{workload("Deployment", "live", "live", "replicas: 3,")}, "accepted 1"},
		"an unknown field":    {nil, []string{typo}, "accepted 0; certain: .spec.replcas: field not declared…"},
		"a bad value":         {nil, []string{negative}, "accepted 0; certain: …spec.replicas: Invalid value…"},
		"a removed version":   {nil, []string{budget, deployment("a")}, "accepted 1; certain: …in policy/v1beta1; write it for policy/v1"},
		"an unknown kind":     {nil, []string{widget}, "accepted 0; certain: …install its CustomResourceDefinition"},
		"a missing namespace": {nil, []string{elsewhere(deployment("a"))}, "accepted 0; certain: namespace $NS-new does not exist…"},
		"a bad Secret":        {nil, []string{secret}, "accepted 0; certain: refused as invalid…"},
		"a quoted variable": {nil, []string{strings.Replace(deployment("a"), "resources: {}", "env: [{name: A, value: 987654}]", 1)},
			"accepted 0; certain: …expected string…(hidden)…"},
		"a port that is taken": {nil, []string{fmt.Sprintf(service, "new")}, "accepted 0; certain: …already allocated"},

		"what was broken before": {[]string{typo}, []string{typo, configMap("a", "b")}, "accepted 1"},
		"a kind and its CRD":     {nil, []string{widget, widgetCRD}, "accepted 1; unsure: …defined by the same change"},
		"a kind and an operator": {nil, []string{widget, deployment("a")}, "accepted 1; unsure: …unless an addon installs…"},
		"a new namespace":        {nil, []string{namespace("$NS-new"), elsewhere(deployment("a"))}, "accepted 1; unsure: only its fields…"},
		"a typo in a new one":    {nil, []string{namespace("$NS-new"), elsewhere(typo)}, "accepted 1; certain: …replcas…"},
		"a bad value in one":     {nil, []string{namespace("$NS-new"), elsewhere(negative)}, "accepted 1; certain: …spec.replicas…"},
		"an immutable field": {nil, []string{workload("Deployment", "live", "other", "")},
			"accepted 0; unsure: an immutable…(spec.selector)…"},
		"a port that is freed": {[]string{fmt.Sprintf(service, "old")}, []string{fmt.Sprintf(service, "new")},
			"accepted 0; unsure: …may free…"},
	} {
		if got := c.dryRun(test.before, test.after...); !matches(got, c.expand(test.want)) || strings.Contains(got, "987654") {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
	c.wantExists(false, deployment("a"), configMap("a", "b"), namespace("$NS-new"), widgetCRD,
		strings.ReplaceAll(deployment("a"), "$NS", "default"))
	c.wantField("2", deployment("live"), "spec", "replicas")

	if run := c.dryRunAt("https://"+freeAddress(), nil, []string{typo}); !strings.Contains(run.GetSkipped(), "does not answer") {
		t.Errorf("with no apiserver: %v", run)
	}
}

// matches takes "…" in want for any text.
func matches(got, want string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$").MatchString(got)
}

func TestAWebhookOrAPolicyNeverMakesADryRunCertain(t *testing.T) {
	c := clusterOn(t, shared)
	rule := func(resource string) string {
		return `[{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [` + resource + `]}]`
	}
	const (
		head = `{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: $NS}, kind: `
		ours = `namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}`
	)
	for _, obstacle := range []string{
		head + `ValidatingWebhookConfiguration, webhooks: [{name: dead.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {url: "https://` + freeAddress() + `"}, ` + ours + `, rules: ` + rule("configmaps") + `}]}`,
		head + `ValidatingAdmissionPolicy, spec: {validations: [{expression: "false"}],
  matchConstraints: {` + ours + `, resourceRules: ` + rule("serviceaccounts") + `}}}`,
		head + `ValidatingAdmissionPolicyBinding, spec: {policyName: $NS, validationActions: [Deny]}}`,
	} {
		c.create(obstacle)
		defer c.delete(obstacle)
	}
	var got string
	c.eventually("both are in force", func() bool {
		got = c.dryRun(nil, configMap("a", "b"), `{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $NS, name: a}}`)
		return strings.HasPrefix(got, "accepted 0")
	})
	const want = "accepted 0; unsure: could not be tried: …failed calling webhook…; unsure: refused now…ValidatingAdmissionPolicy…"
	if !matches(got, want) {
		t.Errorf("got %s", got)
	}
}
